"""Cutting calls into periods, and choosing which periods to set against which."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import NONE
from jevoss.errors import InputError
from jevoss.results.drift import DriftWarning, Every, Span
from jevoss.results.messages import Message
from jevoss.stats.arrays import Flags, Floats, Ints

MOST_PERIODS = 200
UNITS: dict[Every, str] = {"hour": "h", "day": "D", "week": "D", "month": "M"}
# 1 January 1970 was a Thursday.
_DAYS_SINCE_MONDAY = 3
# A period is partial when the part that the log misses holds over this share of the other periods' calls.
_MISSED_SHARE = 0.05
# Matching is given up when it leaves either side less than this share of the partial period's number of calls.
_LEAST_MATCHED = 0.1


class Design(NamedTuple):
    """Some calls, and the contrasts between their periods. `before` and `after` have a row a contrast."""

    calls: Flags
    before: Flags
    after: Flags
    latest: int | None = None
    """The contrast of the last period with all before it."""
    without_large_groups: bool = False


@dataclass(frozen=True)
class Periods:
    every: Every | None
    """None for two logs."""
    names: list[str]
    of_call: Ints
    """An index into `names`, or `NONE` for a call without a time."""
    partial: Sequence[int]
    designs: list[Design]
    warnings: Sequence[Message] = ()

    def span(self, design: Design, contrast: int) -> Span | None:
        if self.every is None:
            return None
        after, before = np.flatnonzero(design.after[contrast]), np.flatnonzero(design.before[contrast])
        return Span(*(self.names[at] for at in (after[0], after[-1], before[0], before[-1])))


def two_windows(names: list[str], first: int, second: int) -> Periods:
    """For `first` calls followed by `second` calls."""
    design = _design(np.ones(first + second, bool), 2, [([0], [1])])
    return Periods(None, names, np.repeat([0, 1], [first, second]), (), [design])


def cut(time: Floats, every: Every, source: str) -> Periods:
    """In UTC. A week begins on Monday, and periods without calls are left out."""
    timed = ~np.isnan(time)
    if not timed.any():
        raise InputError(
            f"No call in {source} has a time, which --every needs. For a log, name the field that holds it with --time."
        )
    seconds = time[timed].astype(np.int64)
    starts, index = np.unique(_starts(seconds, every), return_inverse=True)
    _check_number(len(starts), seconds, every, source)
    period, phase = np.full(len(time), NONE), np.full(len(time), np.nan)
    period[timed], phase[timed] = index, seconds - starts.astype("datetime64[s]").astype(np.int64)[index]
    count, warnings = len(starts), []
    if not timed.all():
        warnings.append(Message(DriftWarning.NO_TIME, calls=int((~timed).sum()), total=len(time)))
    if (spanned := int((starts[-1] - starts[0]).astype(np.int64)) // (7 if every == "week" else 1) + 1) > count:
        warnings.append(Message(DriftWarning.EMPTY_PERIODS, empty=spanned - count, periods=spanned, every=every))
    # Traffic has daily and weekly cycles, so a partial period is set against the same part of the others.
    covered = {0: phase >= phase[period == 0].min(), count - 1: phase <= phase[period == count - 1].max()}
    partial = {at: part for at, part in covered.items() if (~part[timed & (period != at)]).mean() > _MISSED_SHARE}
    matched = {at: calls for at in partial if (calls := _matched(period, at, partial)) is not None}
    if len(matched) < len(partial):
        warnings.append(Message(DriftWarning.UNMATCHED_PARTS, every=every))
    designs = _designs(period, count, matched)
    names = np.datetime_as_string(starts, "m" if every == "hour" else None).tolist()
    return Periods(every, names, period, list(partial), designs, warnings)


def _starts(seconds: Ints, every: Every) -> np.ndarray:
    starts = seconds.astype("datetime64[s]").astype(f"datetime64[{UNITS[every]}]")
    return starts - (starts.astype(np.int64) + _DAYS_SINCE_MONDAY) % 7 if every == "week" else starts


def _check_number(count: int, seconds: Ints, every: Every, source: str) -> None:
    if 2 <= count <= MOST_PERIODS:
        return
    fitting = [unit for unit in UNITS if 2 <= len(np.unique(_starts(seconds, unit))) <= MOST_PERIODS]
    advice = f"Use --every {fitting[-1 if count < 2 else 0]}." if fitting else "Cut it into two logs, and give both."
    if count < 2:
        raise InputError(f"All calls in {source} lie in one {every}, so there is nothing to compare. {advice}")
    raise InputError(f"{source} has calls in {count:,} {every}s, and the limit is {MOST_PERIODS}. {advice}")


def _matched(period: Ints, at: int, partial: dict[int, Flags]) -> Flags | None:
    """The calls of a partial period, and those in the same part of the whole ones. None if those are too few."""
    whole = (period >= 0) & ~np.isin(period, list(partial))
    # Two partial periods can only be compared in the part that both cover.
    calls = partial[at] & (whole | (period == at)) if whole.any() else partial[0] & partial[1]
    inside = np.count_nonzero(period[calls] == at)
    return calls if min(inside, calls.sum() - inside) >= _LEAST_MATCHED * (period == at).sum() else None


def _designs(period: Ints, count: int, matched: dict[int, Flags]) -> list[Design]:
    whole = [at for at in range(count) if at not in matched]
    designs = [_design(np.isin(period, whole), count, list(_contrasts(whole)))] if len(whole) > 1 else []
    for at, calls in matched.items():
        others = np.setdiff1d(period[calls], at).tolist()
        if whole or at:
            designs.append(_design(calls, count, [(others, [at]) if at else ([at], others)]))
    return designs


def _contrasts(periods: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The last period against the rest comes first."""
    count = len(periods)
    # A lasting change, from any period on.
    for at in range(count - 1, 0, -1):
        yield periods[:at], periods[at:]
    width = 1
    while 2 * width <= count:
        # Slow drift shows its whole size only between the two ends.
        if 2 * width < count:
            yield periods[:width], periods[-width:]
        # A change that passed.
        for at in range(1, count - width, max(width // 2, 1)):
            yield periods[:at] + periods[at + width :], periods[at : at + width]
        width *= 2


def _design(calls: Flags, count: int, contrasts: Sequence[tuple[list[int], list[int]]]) -> Design:
    before, after = np.zeros((2, len(contrasts), count), bool)
    for at, (baseline, later) in enumerate(contrasts):
        before[at, baseline] = after[at, later] = True
    return Design(calls, before, after, 0 if contrasts[0][1] == [count - 1] else None)
