"""What limits a verdict on drift."""

from collections.abc import Iterator, Sequence

import numpy as np

from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.drift.measures import MOST_QUESTIONS, Measure
from jevoss.analysis.drift.periods import Periods
from jevoss.results.drift import Change, DriftWarning
from jevoss.results.messages import Message
from jevoss.stats.arrays import Flags, Floats

_MANY_FAILURES = 0.05
_OVERLAP = 0.1
# A rare model is new only if a steady share would have shown it this often before.
_EXPECTED_EARLIER = 5


def warnings_of(
    calls: Calls, periods: Periods, measures: Sequence[Measure], changes: list[Change], large: Flags
) -> Iterator[Message]:
    yield from periods.warnings
    if periods.every is None:
        yield from _about_order(calls.time[periods.of_call == 0], calls.time[periods.of_call == 1], periods.names)
    if large.any():
        count = len(np.unique(calls.group[large]))
        groups = "one group" if count == 1 else f"{count} groups"
        share = float((np.bincount(periods.of_call + 1, large)[1:] / np.bincount(periods.of_call + 1)[1:]).max())
        yield Message(DriftWarning.LARGE_GROUPS, share=share, window=periods.every or "log", groups=groups)
    if (asked := np.count_nonzero(np.bincount(calls.question))) > MOST_QUESTIONS:
        yield Message(DriftWarning.MANY_QUESTIONS, most=MOST_QUESTIONS, questions=asked)
    if varying := [measure.question for measure in measures if measure.what == "wording length"]:
        yield Message(DriftWarning.VARYING_WORDING, questions=varying)
    changed = {change.what for change in changes}
    if "failures" not in changed and (share := float(calls.failed.mean())) > _MANY_FAILURES:
        yield Message(DriftWarning.MANY_FAILURES, share=share)
    if "model" not in changed:
        yield from _new_model(calls, periods)


def _about_order(first: Floats, second: Floats, names: Sequence[str]) -> Iterator[Message]:
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if not (len(first) and len(second)):
        return
    if max(((a > b.min()) & (a < b.max())).mean() for a, b in ((first, second), (second, first))) > _OVERLAP:
        yield Message(DriftWarning.OVERLAP)
    elif np.median(second) < np.median(first):
        yield Message(DriftWarning.WRONG_ORDER, first=names[0], second=names[1])


def _new_model(calls: Calls, periods: Periods) -> Iterator[Message]:
    known = (calls.model >= 0) & (periods.of_call >= 0)
    model, period = calls.model[known], periods.of_call[known]
    earlier = np.append(0, np.cumsum(np.bincount(period)))
    first = np.full(len(calls.models), len(earlier) - 1)
    np.minimum.at(first, model, period)
    counts, since = np.bincount(model, minlength=len(first)), len(model) - earlier[first]
    new = counts * earlier[first] >= _EXPECTED_EARLIER * np.maximum(since, 1)
    if new.any():
        at = int(np.argmax(counts * new))
        yield Message(DriftWarning.NEW_MODEL, model=calls.models[at], calls=int(counts[at]), total=int(since[at]))
