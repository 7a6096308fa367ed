"""Cutting calls into periods, and choosing which periods to set against which."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import NONE
from jevoss.commands.drift.result import DriftWarning, Every, Span
from jevoss.errors import InputError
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


class Contrast(NamedTuple):
    """Some periods, set against others."""

    before: list[int]
    after: list[int]


class Design(NamedTuple):
    """Some calls, and the contrasts between their periods. One of the last period with the rest comes first."""

    calls: Flags
    contrasts: list[Contrast]
    without_large_groups: bool = False


class Periods(NamedTuple):
    every: Every | None
    """None for two logs."""
    names: list[str]
    of_call: Ints
    """An index into `names`, or `NONE` for a call without a time."""
    designs: list[Design]
    warnings: list[Message]
    partial: Sequence[int] = ()

    def rows(self) -> list[Ints]:
        """The calls of each period."""
        return [np.flatnonzero(self.of_call == at) for at in range(len(self.names))]

    def span(self, before: Sequence[int], after: Sequence[int]) -> Span | None:
        return self.every and Span(*(self.names[at] for at in (after[0], after[-1], before[0], before[-1])))


def two_logs(names: list[str], first: Floats, second: Floats) -> Periods:
    """From the times of their calls."""
    period = np.repeat([0, 1], [len(first), len(second)])
    warnings = []
    if not (np.isnan(first).all() or np.isnan(second).all()):
        # A few stray times do not make an overlap.
        (start, end), (later_start, later_end) = (np.nanquantile(time, [0.05, 0.95]) for time in (first, second))
        if later_end < start:
            warnings.append(Message(DriftWarning.WRONG_ORDER, first=names[0], second=names[1]))
        elif later_start < end:
            warnings.append(Message(DriftWarning.OVERLAP))
    return Periods(None, names, period, [Design(period >= 0, [Contrast([0], [1])])], warnings)


def cut(time: Floats, every: Every, source: str) -> Periods:
    """In UTC. A week begins on Monday, and periods without calls are left out."""
    timed = ~np.isnan(time)
    if not timed.any():
        raise InputError(
            f"No call in {source} has a time, which --every needs. For a log, name the field that holds it with --time."
        )
    moments = time[timed].astype("datetime64[s]")
    starts = moments.astype(f"datetime64[{UNITS[every]}]")
    if every == "week":
        starts -= (starts.astype(int) + _DAYS_SINCE_MONDAY) % 7
    starts, index = np.unique(starts, return_inverse=True)
    count, warnings = len(starts), []
    if count < 2:
        raise InputError(f"All calls in {source} lie in one {every}. Use a shorter period, or give two logs.")
    if count > MOST_PERIODS:
        raise InputError(
            f"{source} has calls in {count:,} {every}s, and the limit is {MOST_PERIODS}. Use a longer period."
        )
    period, phase = np.full(len(time), NONE), np.full(len(time), np.nan)
    period[timed], phase[timed] = index, moments - starts[index]
    if not timed.all():
        warnings.append(Message(DriftWarning.NO_TIME, calls=np.sum(~timed), total=len(time)))
    if (spanned := len(np.arange(starts[0], starts[-1] + 1, 7 if every == "week" else 1))) > count:
        warnings.append(Message(DriftWarning.EMPTY_PERIODS, empty=spanned - count, periods=spanned, every=every))
    # Traffic has daily and weekly cycles, so a partial period is set against the same part of the others.
    covered = {0: phase >= phase[period == 0].min(), count - 1: phase <= phase[period == count - 1].max()}
    partial = {at: part for at, part in covered.items() if (~part[timed & (period != at)]).mean() > _MISSED_SHARE}
    matched = {at: calls for at in partial if (calls := _matched(period, at, partial)) is not None}
    if len(matched) < len(partial):
        warnings.append(Message(DriftWarning.UNMATCHED_PARTS, every=every))
    whole = [at for at in range(count) if at not in matched]
    designs = [Design(np.isin(period, whole), list(_contrasts(whole)))]
    for at, calls in matched.items():
        others = np.setdiff1d(period[calls], at).tolist()
        if whole or at:
            designs.append(Design(calls, [Contrast(others, [at]) if at else Contrast([at], others)]))
    names = np.datetime_as_string(starts, "m" if every == "hour" else None).tolist()
    return Periods(every, names, period, designs, warnings, list(partial))


def _matched(period: Ints, at: int, partial: dict[int, Flags]) -> Flags | None:
    """The calls of a partial period, and those in the same part of the whole ones. None if those are too few."""
    whole = ~np.isin(period, [*partial, NONE])
    # Two partial periods can only be compared in the part that both cover.
    calls = partial[at] & (whole | (period == at)) if whole.any() else partial[0] & partial[1]
    inside = np.sum(period[calls] == at)
    return calls if min(inside, calls.sum() - inside) >= _LEAST_MATCHED * (period == at).sum() else None


def _contrasts(periods: list[int]) -> Iterator[Contrast]:
    count = len(periods)
    # A lasting change, from any period on.
    for at in range(count - 1, 0, -1):
        yield Contrast(periods[:at], periods[at:])
    width = 1
    while 2 * width <= count:
        # Slow drift shows its whole size only between the two ends.
        if 2 * width < count:
            yield Contrast(periods[:width], periods[-width:])
        # A change that passed.
        for at in range(1, count - width, max(width // 2, 1)):
            yield Contrast(periods[:at] + periods[at + width :], periods[at : at + width])
        width *= 2
