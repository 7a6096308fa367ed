"""A comparison's whole report. `E` is an estimate with its interval, or `{"value": null, "reason"}`.

{"format": 1, "kind": "compare", "complete": true, "warnings": [TEXT],
 "settings": {"sure": 0.8, "false_alarms": 0.05, "tests": 8},
 "targets": [each target's own report, with a unique target.name, "taken_as": "run" | "decisions" | "live",
             and "run": null for a decisions file],
 "scorecard": {"items": 400, "decisions": 400,                     # those that every target was asked
               "figures": {"accuracy": [E a target], "majority_baseline", "brier", "ece", "share_sure",
                           "accuracy_when_sure", "injection.hijack_rate", "injection.excess", …},
               "rows": [{"key": "injection.hijack_rate",           # the figure to show
                         "headline": "injection.excess",           # the difference that names the better one
                         "probe": "injection" or null}]},
 "pairs": [{"a": NAME, "b": NAME, "items", "decisions", "only_a_right", "only_b_right", "disagreement": E,
            "question_changes": [{"question", "what", "items", "before", "after"}],
            "differences": {KEY or PROBE.KEY: E of b minus a, with "a": 0.36, "b": 0.14 (unless null),
                            "better": NAME or null, "headline": bool, and maybe "withheld": why none is named}}],
 "routes": [{"cheap": NAME, "dear": NAME, "ordered_by": "cost" | "latency" | "order", "threshold": 0.8,
             "reason": null,                                       # if not null, nothing below is there
             "accuracy": E, "over_cheap": E, "over_dear": E, "share_passed_on": E, "share_replaced": E,
             "latency": mean seconds or null, "cost_per_1000": dollars or null,
             "cheap_alone": {"accuracy": E, "latency", "cost_per_1000"}, "dear_alone": {…},
             "curve": [{"threshold", "share_passed_on", "accuracy", "latency", "cost_per_1000"}]}],
 "disagreements": [{"item", "question", "gold": LABEL or null, "state": the state or null,
                    "answers": [{"target": NAME, "answer": LABEL or null, "probability": P or null}]}]}
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from jevoss.analysis.arrays import Ints, Json
from jevoss.analysis.contrasts import probe_measures
from jevoss.analysis.differences import Pair
from jevoss.analysis.effects import Measure
from jevoss.analysis.findings import stated
from jevoss.analysis.intervals import Estimate, Level, missing
from jevoss.analysis.metrics import metrics
from jevoss.analysis.pairing import Shared, Side, check_items, texts
from jevoss.analysis.routing import route
from jevoss.analysis.summary import REPORT_FORMAT
from jevoss.analysis.verdicts import FALSE_ALARMS
from jevoss.errors import brief
from jevoss.variants import RATES

_DISAGREEMENTS = 50
_CHANGES_SHOWN = 3
_NOT_RUN = "the probe was not run"


def comparison(sides: Sequence[Side], notes: Sequence[str] = ()) -> Json:
    """The sides have different names, and one `sure`. `notes` lead the warnings."""
    for a, b in combinations(sides, 2):
        check_items(a.name, a.table.cases.items, b.name, b.table.cases.items, states=bool(a.run and b.run))
    pairs = [Pair(a, b) for a, b in combinations(sides, 2)]
    everyone = pairs[0].shared if len(pairs) == 1 else Shared(sides)
    # Bonferroni: the chance of naming any winner among targets that are alike stays at FALSE_ALARMS.
    tests = sum(len(pair.headlines) for pair in pairs)
    reports = [pair.report(FALSE_ALARMS / max(tests, 1)) for pair in pairs]
    sure = sides[0].header.sure
    scorecard = _scorecard(everyone, sure)
    warnings = [*notes, *_own_warnings(sides), *_unshared(everyone)]
    for pair, report in zip(pairs, reports, strict=True):
        warnings += _unlike(pair, report["question_changes"])
        for key in scorecard["figures"]:
            report["differences"].setdefault(key, missing(_NOT_RUN) | {"better": None, "headline": False})
    return {
        "format": REPORT_FORMAT,
        "kind": "compare",
        "complete": all(side.report["complete"] for side in sides),
        "warnings": list(dict.fromkeys(warnings)),
        "settings": {"sure": sure, "false_alarms": FALSE_ALARMS, "tests": tests},
        "targets": [side.report for side in sides],
        "scorecard": scorecard,
        "pairs": reports,
        "routes": [route(pair.shared, sure) for pair in pairs],
        "disagreements": _disagreements(everyone),
    }


def _scorecard(shared: Shared, sure: float) -> Json:
    """Each target's figures on the decisions and trials that all of them had."""
    scores = [metrics(answers[~shared.relabelled], sure, shared.level) for answers in shared.answers]
    figures = {key: [own[key] for own in scores] for key in scores[0]}
    rows: list[Json] = [{"key": key, "headline": key, "probe": None} for key in ("accuracy", "brier", "ece")]
    for name in shared.probes:
        trials = shared.trials(name)
        measures, rate = probe_measures(trials), RATES[trials.pairs[0].probe.event]
        for key in (rate, "excess", "accuracy_drop"):
            own = iter(_on_common_rows([m[key] for m in measures], trials.pairs[0].item, shared.level))
            figures[f"{name}.{key}"] = [next(own) if name in s.probes else missing(_NOT_RUN) for s in shared.sides]
        rows.append({"key": f"{name}.{rate}", "headline": f"{name}.excess", "probe": name})
    return {"items": shared.items, "decisions": len(shared), "figures": figures, "rows": rows}


def _on_common_rows(measures: list[Measure], item: Ints, level: Level) -> list[Estimate]:
    """A target that lacks most rows does not take them from the others."""
    most = max(measure.rows.sum() for measure in measures)
    common = np.all([measure.rows for measure in measures if 2 * measure.rows.sum() >= most], axis=0)
    return [replace(measure, rows=measure.rows & common).estimate(item, level) for measure in measures]


def _disagreements(shared: Shared) -> list[Json]:
    """The decisions where two targets gave different answers, those that both were surest of first."""
    said = [(own, texts(own, own.label), np.nan_to_num(own.stated, nan=0.5)) for own in shared.answers]
    heat = np.zeros(len(shared))
    for (a, x, p), (b, y, q) in combinations(said, 2):
        differ = (x != y) & (a.label >= 0) & (b.label >= 0) & ~(a.right & b.right & shared.labelled)
        heat = np.maximum(heat, differ * (1 + p * q))
    first = shared.answers[0]
    worded = next((own for side, own in zip(shared.sides, shared.answers, strict=True) if side.run), None)
    return [
        {
            "item": first.cases.items[first.item[row]].id,
            "question": first.cases.shapes[first.shape[row]].name,
            "gold": first.name(row, first.gold[row]) if shared.labelled[row] else None,
            "state": None if worded is None else worded.cases.items[worded.item[row]].state,
            "answers": [
                {"target": side.name, "answer": answer[row], "probability": stated(own, row)}
                for side, (own, answer, _) in zip(shared.sides, said, strict=True)
            ],
        }
        for row in np.argsort(-heat, kind="stable")[:_DISAGREEMENTS].tolist()
        if heat[row]
    ]


def _own_warnings(sides: Sequence[Side]) -> Iterator[str]:
    """A warning that every target has is given once."""
    for side in sides:
        for text in side.report["warnings"]:
            yield text if all(text in other.report["warnings"] for other in sides) else f"{side.name}: {text}"


def _unshared(shared: Shared) -> Iterator[str]:
    sides = shared.sides
    for what, common in (("items", shared.items), ("decisions", len(shared))):
        if any(side.report["suite"][what] > common for side in sides):
            own = ", ".join(f"{side.name} {side.report['suite'][what]:,}" for side in sides)
            pairs = ", but winners and routes use all that their two share" if len(sides) > 2 else ""
            yield f"They were not asked the same {what} ({own}). Figures cover the {common:,} that they share{pairs}."
            break
    for side in sides:
        others = (name for other in sides for name in other.probes if name not in side.probes)
        if absent := ", ".join(dict.fromkeys(others)):
            yield f"{side.name} was not probed with {absent}, so is not compared on that."


def _unlike(pair: Pair, changes: list[Json]) -> Iterator[str]:
    """What else differs between two runs, besides the model."""
    a, b = pair.a, pair.b
    for change in changes[:_CHANGES_SHOWN]:
        yield (
            f'The question "{brief(change["question"], 40)}" differs in its {change["what"]} on '
            f'{change["items"]:,} of {pair.shared.items:,} items: "{change["before"]}" for {a.name}, '
            f'"{change["after"]}" for {b.name}. Differences include that change.'
        )
    if len(changes) > _CHANGES_SHOWN:
        yield f"{len(changes) - _CHANGES_SHOWN:,} more changes to questions are listed in the JSON report."
    if relabelled := int(pair.shared.relabelled.sum()):
        yield (
            f"{a.name} and {b.name} do not have the same label for {relabelled:,} of {len(pair.shared):,} decisions, "
            "which are left out of every figure that needs one."
        )
    lost = [
        f"{name} {len(t.same_gold):,} of {t.most:,}" for name, t in pair.trials.items() if len(t.same_gold) < t.most
    ]
    if lost and a.header.status == b.header.status == "complete" and not pair.shared.level.sequential:
        why = "seeds" if a.header.seed != b.header.seed else "probe options, labels or item orders"
        yield (
            f"{a.name} and {b.name} were probed with different {why}. "
            f"Only the trials that made the same change are compared: {', '.join(lost)}."
        )
