"""Calls and their periods to the result of `drift`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

import numpy as np

from jevoss.analysis.drift import same_requests
from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.drift.cause import cause_of
from jevoss.analysis.drift.detection import FALSE_ALARMS, Detection, Status, detect
from jevoss.analysis.drift.measures import (
    MINIMUM_CHANGE,
    MINIMUM_LENGTH_CHANGE,
    Measure,
    measures_of,
    rows_by_question,
)
from jevoss.analysis.drift.periods import Periods
from jevoss.analysis.drift.warnings import warnings_of
from jevoss.results.drift import (
    LENGTHS,
    Change,
    Detectable,
    DriftReason,
    DriftResult,
    DriftSettings,
    DriftWarning,
    Trend,
    What,
    Window,
)
from jevoss.results.estimate import Figure, missing
from jevoss.results.messages import Message
from jevoss.stats.arrays import Clusters, Flags, rows_by_key
from jevoss.stats.intervals import mean, rounded_estimate

# There is too little data when a share could move by more than this unseen.
LARGEST_MISS = 0.25
_MOST_TRENDS, _MOST_MODELS = 3, 5
_ORDER = get_args(What)
# Each of these is reported only when the plainer measure shows nothing.
_PLAINER: dict[What, What] = {
    "confidence spread": "confidence",
    "length spread": "length",
    "wording length": "wording",
}


def summarise_drift(
    calls: Calls,
    periods: Periods,
    sources: Sequence[str] = (),
    sure: float = 0.8,
    *,
    policy: bool = False,
    policies_differ: bool = False,
) -> DriftResult:
    measures = list(measures_of(calls))
    large = calls.in_large_group(periods.of_call)
    outcome = detect(calls, periods, measures, large)
    detections = _without_echoes(list(outcome.detections.values()))
    drift = [detection for detection in detections if detection.status is Status.DRIFT]
    changes, warnings = [detection.change for detection in drift], [Message(DriftWarning.POLICIES)] * policies_differ
    answers = [measure for measure in measures if measure.what == "answers"]
    for measure in answers:
        pairs = same_requests.resent(calls, periods, measure)
        if change := same_requests.changed_answers(pairs, periods, measure.question, len(answers)):
            changes.append(change)
        else:
            warnings += same_requests.unexplained(pairs, measure.question)
    warnings += warnings_of(calls, periods, measures, changes, large)

    unknown = Detectable(None, None, None)
    by_question = {question: outcome.detectable.get(question, unknown) for question in rows_by_question(calls)}
    enough = {name: sizes for name, sizes in by_question.items() if (sizes.share or 1) <= LARGEST_MISS}
    changed = {change.question for change in changes}
    if enough and (thin := [name for name in by_question if name not in enough and name not in changed]):
        warnings.append(Message(DriftWarning.FEW_ANSWERS, questions=thin))
    best = min(by_question.values(), key=lambda sizes: sizes.share or np.inf, default=unknown)
    return DriftResult(
        verdict="drifted" if changes else "no change shown",
        enough_data=bool(enough),
        warnings=warnings,
        settings=DriftSettings(
            sources=list(sources),
            every=periods.every,
            sure=sure,
            policy=policy,
            false_alarms=FALSE_ALARMS,
            minimum_change=MINIMUM_CHANGE,
            minimum_length_change=MINIMUM_LENGTH_CHANGE,
        ),
        changes=_in_order(changes),
        small_changes=_in_order(d.change for d in detections if d.status is Status.SMALL),
        unconfirmed_changes=_in_order(d.change for d in detections if d.status is Status.UNCONFIRMED),
        detectable=max(enough.values(), key=lambda sizes: sizes.share or 0, default=best),
        detectable_by_question=by_question,
        cause=cause_of(calls, periods, changes, drift, policies_differ) if changes else None,
        measures=outcome.latest,
        windows=list(_windows(calls, periods)),
        trends=[
            _trend(calls, periods, measure, code, large & trimmed)
            for measure, code, trimmed in _followed(detections, measures)
        ],
    )


def _in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (_ORDER.index(change.what), -abs(change.estimate.value)))


def _without_echoes(detections: list[Detection]) -> list[Detection]:
    """Without the changes that only say again what another says."""
    by_measure: dict[tuple[str | None, What], list[Detection]] = {}
    for detection in detections:
        by_measure.setdefault((detection.change.question, detection.change.what), []).append(detection)

    def sizes(detection: Detection, what: What) -> list[float]:
        others = by_measure.get((detection.change.question, what), ())
        return [other.change.estimate.value for other in others if other.status >= detection.status]

    def is_echo(detection: Detection) -> bool:
        what, size = detection.change.what, detection.change.estimate.value
        if what in _PLAINER:
            return bool(sizes(detection, _PLAINER[what]))
        if what == "mix":
            moves = sizes(detection, "answers")
            explained = max(sum(move for move in moves if move > 0), -sum(move for move in moves if move < 0))
            return bool(moves) and size - explained < MINIMUM_CHANGE
        if what == "acted answers" and (sizes(detection, "answers") or sizes(detection, "mix")):
            return True
        if detection.code is None or (what in ("answers", "acted answers") and len(detection.measure.names) > 3):
            return False
        # What the old model, the old wording or the other of two answers lost is what the new one gained.
        return size < 0 and max(sizes(detection, what)) > 0

    return [detection for detection in detections if not is_echo(detection)]


def _windows(calls: Calls, periods: Periods) -> Iterator[Window]:
    for at, rows in rows_by_key(periods.of_call):
        if at >= 0:
            counts = np.bincount(calls.model[rows] + 1)[1:]
            commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_MODELS)]
            yield Window(
                name=periods.names[at],
                calls=len(rows),
                groups=len(Clusters(calls.group[rows])),
                partial=at in periods.partial,
                models=[calls.models[code] for code in commonest],
            )


def _followed(detections: list[Detection], measures: list[Measure]) -> list[tuple[Measure, int | None, bool]]:
    """The clearest changes, and then the first question's main figures."""
    ranked = sorted(detections, key=lambda detection: (-detection.status, -detection.strength))
    subjects = [(d.measure, d.code, d.design.without_large_groups) for d in ranked if d.change.what != "mix"]
    usual: tuple[What, ...] = ("answers", "acted", "confidence")
    subjects += [(m, None if m.codes is None else 0, False) for m in measures if m.what in usual][: len(usual)]
    # When one answer gains, the others lose, which says less than another measure does.
    distinct: dict[int, tuple[Measure, int | None, bool]] = {}
    for subject in subjects:
        distinct.setdefault(id(subject[0]), subject)
    return list(distinct.values())[:_MOST_TRENDS]


def _trend(calls: Calls, periods: Periods, measure: Measure, code: int | None, left_out: Flags) -> Trend:
    values, group = measure.values_of(code), calls.group[measure.call]
    period = np.where(left_out[measure.call], -1, periods.of_call[measure.call])
    figures: list[Figure] = [missing(DriftReason.NO_CALLS)] * len(periods.names)
    for at, rows in rows_by_key(period):
        if at >= 0:
            figures[at] = share = mean(values[rows], group[rows])
            if measure.what in LENGTHS:
                value, low, high = map(measure.level, (share.value, share.low, share.high))
                figures[at] = rounded_estimate(value, low, high, share.n)
    label = None if code is None or measure.what == "wording" else measure.names[code]
    return Trend(measure.question, measure.what, label, figures)
