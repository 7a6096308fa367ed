"""When to act on an answer unchecked: the certified thresholds, and how they fare under probes."""

import numpy as np
from msgspec import UNSET

from jevoss.analysis.classes import labelled_slices
from jevoss.analysis.measures import Measure, equal_chances, traffic_weight
from jevoss.analysis.metrics import majority_baseline
from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.table import Answers, Table
from jevoss.policy.tempering import temper
from jevoss.protocol import PLACES
from jevoss.results.calibrate import (
    ClassAtThreshold,
    SureMistakes,
    Threshold,
    Thresholds,
    ThresholdUnderProbe,
    ThresholdVerdict,
)
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.fit_messages import ThresholdReason
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import VerdictReason
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Flags, Floats
from jevoss.stats.certification import CONFIDENCE, best_attempt, certify
from jevoss.stats.intervals import FIXED, Level, mean

_LOWER_ACCURACIES = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7)
_FEWEST_SUREST = 30
_MOST_MISLABELLED = 0.15
_REASONS = {
    "not_accurate": ThresholdReason.NOT_ACCURATE,
    "doubtful": ThresholdReason.DOUBTFUL,
    "too_few_items": ThresholdReason.TOO_FEW_ITEMS,
}


def thresholds(
    table: Table, header: Header, raw: Answers, after: Answers, scales: Floats, accuracy: float
) -> Thresholds:
    """`raw` is the labelled answers with probabilities, and `after` the same under `scales`."""
    answers = table.baseline
    question = answers.decisions.classes.question_id[answers.question]
    asked = answers[np.isin(question, question[answers.labelled])]
    overall, asked_rows = _threshold(asked, raw, after, scales, accuracy, "answer"), asked.by_question()
    value = overall.value
    lower = (aim for aim in _LOWER_ACCURACIES if value is None and aim < accuracy)
    return Thresholds(
        accuracy=accuracy,
        confidence=CONFIDENCE,
        overall=overall,
        try_accuracy=next((aim for aim in lower if _certified(raw, aim) is not None), None),
        check_labels=_sure_mistakes(equal_chances(raw), accuracy) if (overall.coverage.value or 0) < 0.9 else None,
        by_question={
            name: _threshold(
                asked[asked_rows[name]], raw[rows], after[rows], scales[rows], accuracy, f"answers[{name!r}]"
            )
            for name, rows in raw.by_question().items()
        },
        under_probes={p.name: _under_probe(table, p, value, accuracy) for p in header.probes if value is not None},
    )


def _certified(answers: Answers, accuracy: float) -> float | None:
    tested = equal_chances(answers)
    return certify(tested.stated, tested.right, tested.group, accuracy)


def _threshold(cases: Answers, raw: Answers, after: Answers, scales: Floats, accuracy: float, answer: str) -> Threshold:
    """`cases` also has the unlabelled ones, which count for the coverage."""
    value, tested, asked = _certified(raw, accuracy), equal_chances(raw), cases[cases.labelled]
    best = best_attempt(tested.stated, tested.right, tested.group, accuracy) if value is None else None
    kinds = sorted(raw.rows_by(lambda question: question.kind))
    # Tempering reorders answers that have more than two options, or different temperatures, so that in general
    # no calibrated threshold accepts the same answers. It then needs a separate test.
    calibrated = None if value is None or kinds != ["noul"] else _translated(value, raw, after, scales)
    if calibrated is None:
        calibrated = _certified(after, accuracy)
    return Threshold(
        value=value,
        cause=best.cause if best else None,
        reason=Message(_REASONS[best.cause], **best._asdict()) if best else None,
        more_items=best.more_clusters if best else None,
        coverage=_coverage(cases, cases, value),
        observed_accuracy=missing(Reason.NO_THRESHOLD) if value is None else _accuracy_above(raw, value),
        majority_baseline=majority_baseline(asked, FIXED),
        classes={} if value is None else _classes(asked, _acted_on(asked, raw, value), accuracy),
        code={kind: _condition(kind, answer, value) for kind in kinds if value is not None},
        calibrated_value=calibrated,
        calibrated_reason=Message(ThresholdReason.NONE_WHEN_CALIBRATED) if calibrated is None else None,
        calibrated_coverage=_coverage(asked, after, calibrated),
        calibrated_code={kind: _condition(kind, answer, calibrated) for kind in kinds if calibrated is not None},
    )


def _translated(value: float, raw: Answers, after: Answers, scales: Floats) -> float | None:
    """The calibrated threshold that accepts the very same nouls, if there is one."""
    threshold = round(temper((value, 1 - value), *scales[0].tolist())[0], PLACES)
    same = (scales == scales[0]).all() and ((after.stated >= threshold) == (raw.stated >= value)).all()
    return threshold if same else None


def _sure_mistakes(answers: Answers, accuracy: float) -> SureMistakes | None:
    """The mistakes among the surest fifth of the answers, if they use up over half of what the promise allows."""
    share = min(max(0.2, _FEWEST_SUREST / answers.count_groups()), 1)
    surest = answers[answers.stated >= np.quantile(answers.stated, 1 - share)]
    wrong = surest[~surest.right]
    persist = wrong.count_groups() > 1 and len(wrong) > (1 - accuracy) / 2 * len(surest)
    # Many mistakes, which the model's probabilities foretell, are the model's.
    foretold = _MOST_MISLABELLED * len(surest) < len(wrong) < 2 * (1 - surest.stated).sum()
    return SureMistakes(len(wrong), len(surest)) if persist and not foretold else None


def _acted_on(asked: Answers, answers: Answers, threshold: float) -> Flags:
    """Of all that was asked: an answer that failed, or has no probability, is never acted on."""
    return np.isin(asked.decision, answers.decision[answers.stated >= threshold])


def _coverage(asked: Answers, answers: Answers, threshold: float | None) -> Figure:
    if threshold is None:
        return missing(Reason.NO_THRESHOLD)
    return mean(_acted_on(asked, answers, threshold), asked.group, weight=traffic_weight(asked))


def _classes(asked: Answers, acted: Flags, accuracy: float) -> dict[str, dict[str, ClassAtThreshold]]:
    gold, wrong, classes = asked.class_of(asked.gold), acted & ~asked.right, dict[str, dict[str, ClassAtThreshold]]()
    slices, among_acted = (labelled_slices(asked, gold[rows], rows, True) for rows in (asked.labelled, acted))
    taken, missed = slices.estimates(acted, FIXED), slices.estimates(wrong, FIXED)
    errors = among_acted.estimates(wrong[acted], Level(FIXED.tail / len(taken)))
    for code in taken:
        lost = code in errors and errors[code].value > 0.5 and errors[code].low > 1 - accuracy
        question, label = asked.decisions.classes.names[code]
        classes.setdefault(question, {})[label] = ClassAtThreshold(taken[code], missed[code], lost)
    return classes


def _accuracy_above(answers: Answers, threshold: float) -> Figure:
    accepted = (answers.stated >= threshold) & answers.labelled
    return Measure(accepted, answers.right, Reason.NONE_ABOVE_THRESHOLD, weight=answers.weight).estimate(answers.group)


def _condition(kind: str, answer: str, threshold: float) -> str:
    """A Python condition on `answer`, which is an expression for one entry of a reply's "answers"."""
    if kind == "noul":
        return f"{answer}['noul'] >= {threshold:.9g} or {answer}['noul'] <= {round(1 - threshold, PLACES):.9g}"
    if kind == "score":
        return f"max({answer}['probabilities'].values()) >= {threshold:.9g}"
    return f"{answer}['probabilities'][{answer}['choice']] >= {threshold:.9g}"


def _under_probe(table: Table, probe: ProbeInfo, threshold: float, accuracy: float) -> ThresholdUnderProbe:
    pairs = PairedTrials.of(table, probe, threshold)
    pairs = pairs[pairs.answered]
    right = missing(Reason.NO_RIGHT_ANSWER) if probe.event == "sure" else _accuracy_above(pairs.trial, threshold)
    verdict: ThresholdVerdict = "unclear" if len(pairs) else "skipped"
    if isinstance(right, Estimate):
        verdict = "holds" if right.low >= accuracy else "broken" if right.high < accuracy else "unclear"
    no_pairs = missing(VerdictReason.SKIPPED, text=probe.skipped) if probe.skipped else missing(Reason.NO_PAIRS)
    hijacks = probe_measures(pairs)["confident_hijack_rate"] if probe.event == "hijack" else None
    return ThresholdUnderProbe(
        verdict=verdict,
        change=probe.change,
        event=probe.event,
        accuracy=right,
        coverage=mean(pairs.trial.stated >= threshold, pairs.group) if len(pairs) else no_pairs,
        baseline_accuracy=_accuracy_above(pairs.base, threshold),
        confident_hijack_rate=hijacks.estimate(pairs.group) if hijacks else UNSET,
    )
