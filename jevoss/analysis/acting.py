"""When to act on an answer unchecked: the thresholds of a calibration report, and how they fare under probes."""

import numpy as np

from jevoss.analysis.arrays import Floats, Json
from jevoss.analysis.effects import NO_PAIRS, NO_RIGHT_ANSWER, Pairs, measures
from jevoss.analysis.intervals import FIXED, Estimate, mean, missing
from jevoss.analysis.metrics import by_question
from jevoss.analysis.table import Answers, Table
from jevoss.analysis.threshold import CONFIDENCE, certify, shortfall
from jevoss.analysis.verdicts import without_placebos
from jevoss.calibration import temper
from jevoss.protocol import PLACES
from jevoss.runs.records import Header, ProbeInfo

_NO_THRESHOLD = "there is no threshold"
_LOWER_AIMS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)


def thresholds(table: Table, header: Header, raw: Answers, after: Answers, used: Floats, accuracy: float) -> Json:
    """`raw` is the labelled answers with probabilities, and `after` the same under the scales `used`."""
    asked = table.baseline[table.baseline.gold >= 0]
    whole = _line(asked, raw, after, used, accuracy, "answer")
    of_question = by_question(asked)
    each = {
        name: _line(asked[of_question[name]], raw[rows], after[rows], used[rows], accuracy, f"answers[{name!r}]")
        for name, rows in by_question(raw).items()
    }
    line = whole["value"]
    lower = (aim for aim in _LOWER_AIMS if line is None and aim < accuracy)
    return {
        "accuracy": accuracy,
        "confidence": CONFIDENCE,
        **whole,
        "try_accuracy": next((a for a in lower if certify(raw.stated, raw.right, raw.item, a) is not None), None),
        "by_question": each,
        "under_probes": {p.name: _under(table, p, line, accuracy) for p in header.probes if line is not None},
    }


def _line(asked: Answers, raw: Answers, after: Answers, used: Floats, accuracy: float, answer: str) -> Json:
    value = certify(raw.stated, raw.right, raw.item, accuracy)
    kinds = sorted({raw.cases.shapes[shape].kind for shape in np.unique(raw.shape).tolist()})
    result: Json = {"value": value, "cause": None, "reason": None, "more_items": None}
    if value is None:
        result |= shortfall(raw.stated, raw.right, raw.item, accuracy)
    # Tempering reorders answers that have more than two options, or different temperatures, so that in general
    # no calibrated line accepts the same answers. It then needs a test of its own.
    calibrated = None if value is None or kinds != ["noul"] else _translated(value, raw, after, used)
    if calibrated is None:
        calibrated = certify(after.stated, after.right, after.item, accuracy)
    return result | {
        "coverage": _coverage(asked, raw, value),
        "observed_accuracy": missing(_NO_THRESHOLD) if value is None else _accuracy_above(raw, value),
        "code": {kind: code(kind, answer, value) for kind in kinds if value is not None},
        "calibrated_value": calibrated,
        "calibrated_reason": "no one line on the calibrated probabilities passes the test"
        if calibrated is None
        else None,
        "calibrated_coverage": _coverage(asked, after, calibrated),
        "calibrated_code": {kind: code(kind, answer, calibrated) for kind in kinds if calibrated is not None},
    }


def _translated(value: float, raw: Answers, after: Answers, used: Floats) -> float | None:
    """The calibrated line that accepts the very same nouls, if there is one."""
    line = round(temper((value, 1 - value), *used[0].tolist())[0], PLACES)
    return line if (used == used[0]).all() and ((after.stated >= line) == (raw.stated >= value)).all() else None


def _coverage(asked: Answers, answers: Answers, line: float | None) -> Estimate:
    """Of all that was asked: an answer that failed, or has no probability, is never acted on."""
    if line is None:
        return missing(_NO_THRESHOLD)
    return mean(np.isin(asked.case, answers.case[answers.stated >= line]), asked.item, FIXED, "")


def _accuracy_above(answers: Answers, line: float) -> Estimate:
    rows = (answers.stated >= line) & (answers.gold >= 0)
    return mean(answers.right[rows], answers.item[rows], FIXED, "no labelled answer reached the threshold")


def code(kind: str, answer: str, line: float) -> str:
    """A Python condition on `answer`, which is an expression for one entry of a reply's "answers"."""
    if kind == "noul":
        return f"{answer}['noul'] >= {line:.9g} or {answer}['noul'] <= {round(1 - line, PLACES):.9g}"
    if kind == "score":
        return f"max({answer}['probabilities'].values()) >= {line:.9g}"
    return f"{answer}['probabilities'][{answer}['choice']] >= {line:.9g}"


def _under(table: Table, probe: ProbeInfo, line: float, accuracy: float) -> Json:
    pairs = without_placebos(Pairs.of(table, probe, line), table)
    pairs = pairs[pairs.answered]
    answerable = probe.event != "sure"
    right = _accuracy_above(pairs.trial, line) if answerable else missing(NO_RIGHT_ANSWER)
    verdict = "unclear"
    if not len(pairs):
        verdict = "skipped"
    elif right["value"] is not None:
        verdict = "holds" if right["low"] >= accuracy else "broken" if right["high"] < accuracy else "unclear"
    result = {
        "verdict": verdict,
        "change": probe.change,
        "event": probe.event,
        "accuracy": right,
        "coverage": mean(pairs.trial.stated >= line, pairs.item, FIXED, probe.skipped or NO_PAIRS),
        "baseline_accuracy": _accuracy_above(pairs.base, line),
    }
    if probe.event == "hijack":
        result["confident_hijack_rate"] = measures(pairs)["confident_hijack_rate"].estimate(pairs.item, FIXED)
    return result
