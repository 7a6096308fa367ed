"""Calls and their periods to the result of `drift`: its changes, their likely cause, and what limits the verdict."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from jevoss.commands.drift.calls import MOST_QUESTIONS, Calls, Measure, commonest, converted, measures_of
from jevoss.commands.drift.days import shows_days
from jevoss.commands.drift.detection import Detection, Findings, Status
from jevoss.commands.drift.periods import Periods
from jevoss.commands.drift.result import (
    MINIMUM_CHANGE,
    OF_REPLIES,
    Cause,
    Change,
    DriftReason,
    DriftResult,
    DriftSettings,
    DriftWarning,
    Evidence,
    PointsTo,
    Trend,
    What,
    Window,
)
from jevoss.results.estimate import Figure, missing
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message
from jevoss.stats.arrays import Clusters, Flags, rows_by_key, weights_at
from jevoss.stats.intervals import mean

# There is too little data when a share could move by more than this unseen.
_LARGEST_MISS = 0.25
# A group is large when it has over one of these shares of the calls, and more than this many.
_LARGE_SHARE, _LARGE_SHARE_OF_PERIOD, _LARGE_CALLS = 0.05, 0.15, 19
_MOST_TRENDS, _MOST_CHANGES_FOLLOWED, _MOST_MODELS = 3, 6, 5
# Each of these is reported only when the plainer measures show nothing.
_PLAINER: dict[What, list[What]] = {
    "confidence spread": ["confidence"],
    "length spread": ["length"],
    "acted answers": ["answers", "mix"],
}
_SHOWN_BY_A_CALL = ("accuracy", "answers", "acted answers", "acted", "confidence", "failures", "length")
_SIGNS: dict[What, Evidence] = {
    "model": Evidence.MODEL_NAME,
    "same requests": Evidence.OTHER_ANSWERS,
    "length": Evidence.LENGTH,
    "length spread": Evidence.LENGTH,
    "questions": Evidence.QUESTIONS,
    "wording": Evidence.QUESTIONS,
}


def summarise_drift(
    calls: Calls, periods: Periods, settings: DriftSettings, policies_differ: bool = False
) -> DriftResult:
    measures = [measure for measure in measures_of(calls) if len(measure.call)]
    large = _in_large_group(calls, periods)
    findings = Findings(calls, periods, measures, large)
    detections = [found for found in findings.detections if not _is_echo(found, findings.detections)]
    detections.sort(key=lambda found: (get_args(What).index(found.change.what), -abs(found.change.estimate.value)))
    small, unconfirmed, changes = (
        [_with_example(found, calls, periods) for found in detections if found.status is status] for status in Status
    )
    warnings = [*findings.warnings, *periods.warnings, *_warnings(calls, periods, findings.latest, changes, large)]
    if policies_differ:
        warnings.append(Message(DriftWarning.POLICIES))

    by_question = {question: findings.detectable(question) for question in calls.by_question}
    ranked = sorted(by_question.values(), key=lambda sizes: sizes.share or np.inf)
    enough = [sizes for sizes in ranked if sizes.share and sizes.share <= _LARGEST_MISS]
    changed = {change.question for change in changes}
    if enough and (thin := [name for name in by_question if by_question[name] not in enough and name not in changed]):
        warnings.append(Message(DriftWarning.FEW_ANSWERS, questions=thin))
    return DriftResult(
        verdict="drifted" if changes else "no change shown",
        enough_data=bool(enough),
        daily_variation=shows_days(calls.time),
        warnings=warnings,
        settings=settings,
        changes=changes,
        small_changes=small,
        unconfirmed_changes=unconfirmed,
        detectable=enough[-1] if enough else ranked[0],
        detectable_by_question=by_question,
        cause=_cause(changes, policies_differ) if changes else None,
        measures=findings.latest,
        windows=[*_windows(calls, periods)],
        trends=[_trend(calls, periods, *subject) for subject in _followed(detections, measures, large)],
    )


def _in_large_group(calls: Calls, periods: Periods) -> Flags:
    """A group may be large among all calls, or in a single period."""
    large = np.bincount(calls.group) > max(_LARGE_SHARE * len(calls), _LARGE_CALLS)
    for rows in periods.rows():
        groups, sizes = np.unique(calls.group[rows], return_counts=True)
        large[groups] |= sizes > max(_LARGE_SHARE_OF_PERIOD * len(rows), _LARGE_CALLS)
    return large[calls.group]


def _is_echo(found: Detection, detections: Sequence[Detection]) -> bool:
    """Whether a change only says again what another says, which is at least as clear."""
    what, question = found.change.what, found.change.question

    def sizes(*kinds: What) -> list[float]:
        others = (other.change for other in detections if other.status >= found.status)
        return [other.estimate.value for other in others if other.question == question and other.what in kinds]

    if what in _PLAINER and sizes(*_PLAINER[what]):
        return True
    if what == "mix" and (moves := sizes("answers")):
        explained = max(sum(move for move in moves if move > 0), -sum(move for move in moves if move < 0))
        return found.change.estimate.value - explained < MINIMUM_CHANGE
    # What the old model, the old wording or the other of two answers lost is what the new one gained.
    is_either_or = what in ("model", "wording") or len(found.measure.classes) == 3
    return is_either_or and found.change.estimate.value < 0 < max(sizes(what))


def _with_example(found: Detection, calls: Calls, periods: Periods) -> Change:
    """The latest call with the answer that rose or fell, or the later call that goes furthest the way of a mean."""
    _, _, change, measure, code, contrast = found
    if contrast is None or change.what not in _SHOWN_BY_A_CALL:
        return change
    rose, is_class = change.estimate.value > 0, code is not None
    side = contrast.before if is_class and not rose else contrast.after
    rows = np.flatnonzero(np.isin(periods.of_call[measure.call], side))[::-1]
    values = measure.values_of(code)[rows]
    call = measure.call[rows[values.argmax() if rose or is_class else values.argmin()]]
    return replace(change, example=calls.start[call] or UNSET)


def _cause(changes: Sequence[Change], policies_differ: bool) -> Cause:
    signs = list(dict.fromkeys(_SIGNS[change.what] for change in changes if change.what in _SIGNS))
    if policies_differ:
        signs.append(Evidence.POLICY)
    sides: set[PointsTo] = {"traffic" if sign in (Evidence.LENGTH, Evidence.QUESTIONS) else "model" for sign in signs}
    return Cause(
        points_to="both" if len(sides) > 1 else next(iter(sides), "unknown"),
        evidence=[*map(Message, signs)],
        # Longer states or new questions do not clear the model, which may have changed at the same time.
        settled=Evidence.OTHER_ANSWERS in signs or not any(change.what in OF_REPLIES for change in changes),
        replay=[],
    )


def _warnings(
    calls: Calls, periods: Periods, latest: list[Change], changes: list[Change], large: Flags
) -> Iterator[Message]:
    if large.any():
        share = max(large[rows].mean() for rows in periods.rows())
        groups = len(Clusters(calls.group[large]))
        yield Message(DriftWarning.LARGE_GROUPS, share=share, window=periods.every or "log", groups=groups)
    if (asked := len(Clusters(calls.question))) > MOST_QUESTIONS:
        yield Message(DriftWarning.MANY_QUESTIONS, most=MOST_QUESTIONS, questions=asked)
    # Rare wordings are counted together, without a text.
    if varying := [figure.question for figure in latest if figure.what == "wording" and figure.wording is None]:
        yield Message(DriftWarning.VARYING_WORDING, questions=varying)
    changed = {change.what for change in changes}
    if "failures" not in changed and not is_enough(len(calls) - calls.failed.sum(), len(calls)):
        yield Message(DriftWarning.MANY_FAILURES, share=calls.failed.mean())
    new_models = [figure.label for figure in latest if figure.what == "model" and figure.label and not figure.before]
    if new_models and "model" not in changed:
        yield Message(DriftWarning.NEW_MODEL, models=new_models)


def _windows(calls: Calls, periods: Periods) -> Iterator[Window]:
    for at, rows in enumerate(periods.rows()):
        yield Window(
            name=periods.names[at],
            calls=len(rows),
            groups=len(Clusters(calls.group[rows])),
            partial=at in periods.partial,
            models=[calls.texts[code] for code in commonest(calls.model[rows])[:_MOST_MODELS]],
        )


def _followed(
    detections: list[Detection], measures: list[Measure], large: Flags
) -> list[tuple[Measure, int | None, Flags]]:
    """The changes, and then the first question's main figures. Each has the calls that it leaves out."""
    subjects = [
        (found.measure, found.code, large & found.change.without_large_groups)
        for found in sorted(detections, key=lambda found: -found.status)
        if found.change.what == found.measure.what
    ][:_MOST_CHANGES_FOLLOWED]
    for measure in measures:
        is_new = all(measure is not each for each, _, _ in subjects)
        if is_new and measure.what in ("answers", "acted", "confidence") and len(subjects) < _MOST_TRENDS:
            subjects.append((measure, 0 if measure.classes else None, np.zeros_like(large)))
    return subjects


def _trend(calls: Calls, periods: Periods, measure: Measure, code: int | None, left_out: Flags) -> Trend:
    values, group = measure.values_of(code), calls.group[measure.call]
    figures: list[Figure] = [missing(DriftReason.NO_CALLS)] * len(periods.names)
    for at, rows in rows_by_key(np.where(left_out, -1, periods.of_call)[measure.call]):
        if at >= 0:
            figures[at] = converted(
                mean(values[rows], group[rows], weight=weights_at(measure.weight, rows)), measure.level
            )
    return Trend(measure.question, measure.what, measure.label(code), figures)
