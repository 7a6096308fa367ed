"""Requests that were sent more than once. If their answers change, the traffic is not the cause."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.drift.detection import FALSE_ALARMS, PARTS, Detection, critical_z
from jevoss.analysis.drift.measures import MINIMUM_CHANGE, Measure
from jevoss.analysis.drift.periods import Periods
from jevoss.results.drift import Change, DriftWarning, Span
from jevoss.results.estimate import Estimate
from jevoss.results.messages import Message
from jevoss.stats.arrays import Clusters, Flags, Ints, rows_by_key, segment_starts
from jevoss.stats.intervals import Level, difference, mean, rounded_estimate

_FEW_REPEATS = 30


class Resent(NamedTuple):
    """A row for each request in each period that it comes back in."""

    period: Ints
    group: Ints
    changed: Flags
    """Whether its answer differs from that in the earlier period."""
    has_repeat: Flags
    noise: Flags
    """Whether a repeat on one side of that boundary got another answer."""


def resent(calls: Calls, periods: Periods, answers: Measure) -> Resent:
    call, answer = answers.call, np.asarray(answers.codes)
    request, period = calls.request[call], periods.of_call[call]
    rows = np.flatnonzero((request != 0) & (period >= 0))
    requests = Clusters(request[rows])
    rows = rows[requests.sizes[requests.index] > 1]
    rows = rows[np.lexsort((calls.time[call[rows]], period[rows], request[rows]))]
    request, period, answer = request[rows], period[rows], answer[rows]
    starts = np.union1d(segment_starts(request), segment_starts(period))
    later = np.flatnonzero(request[starts[1:]] == request[starts[:-1]]) + 1
    # The first call of the earlier period and the last of the later one lie on both sides of any change between.
    first, start, last = starts[later - 1], starts[later], np.append(starts, len(rows))[later + 1] - 1
    has_earlier = (first > 0) & (request[first - 1] == request[first])
    # Which repeat is used depends only on the numbers of calls, so it is exchangeable with the call across.
    cases = [start - first > 1, has_earlier, last > start]
    anchor, repeat = (
        np.select(cases, [first, first, last], first),
        np.select(cases, [first + 1, first - 1, last - 1], first),
    )
    group = calls.group[call[rows[first]]]
    return Resent(
        period[start], group, answer[first] != answer[last], anchor != repeat, answer[anchor] != answer[repeat]
    )


def changed_answers(pairs: Resent, periods: Periods, question: str | None, questions: int) -> Change | None:
    """The clearest period in which answers changed more often than those of repeats do."""
    critical = critical_z(2 * FALSE_ALARMS * PARTS["same requests"] / questions / (len(periods.names) - 1))
    tested, best = np.flatnonzero(pairs.has_repeat), None
    for period, at in rows_by_key(pairs.period[tested]):
        changed, noise, group = pairs.changed[tested[at]], pairs.noise[tested[at]], pairs.group[tested[at]]
        excess = Clusters(group).sums(changed.astype(np.float64) - noise)
        z = excess.sum() / max(np.sqrt(np.square(excess).sum()), 1)
        if z >= critical and excess.sum() >= MINIMUM_CHANGE * len(at):
            names, critical = periods.names, z
            best = Change(
                question=question,
                what="same requests",
                before=round(float(noise.mean()), 10),
                after=round(float(changed.mean()), 10),
                estimate=difference(changed, noise, group),
                span=periods.every and Span(names[period], names[period], names[0], names[period - 1]),
            )
    return best


def unexplained(pairs: Resent, question: str | None) -> Iterator[Message]:
    changed, requests = int(pairs.changed.sum()), len(pairs.changed)
    if changed and pairs.has_repeat.sum() < _FEW_REPEATS and mean(pairs.changed, pairs.group).low >= MINIMUM_CHANGE:
        yield Message(DriftWarning.OTHER_ANSWERS, changed=changed, requests=requests, question=question)


def paired_change(calls: Calls, periods: Periods, detection: Detection, level: Level) -> Estimate | None:
    """The same change, among only the requests that lie on both of its sides."""
    measure, design, sides = detection.measure, detection.design, []
    known = design.calls[measure.call] & (calls.request[measure.call] != 0)
    for side in (design.before, design.after):
        sides.append(np.flatnonzero(known & side[detection.contrast][periods.of_call[measure.call]]))
    earlier, later = (calls.request[measure.call[rows]] for rows in sides)
    _, first, second = np.intersect1d(earlier, later, return_indices=True)
    if not len(first):
        return None
    before, after = sides[0][first], sides[1][second]
    group = calls.group[measure.call[before]]
    if detection.change.what == "mix":
        # A mix moves no further than the share of answers that changed, and may not move at all.
        codes = np.asarray(measure.codes)
        changed = mean(codes[before] != codes[after], group, level)
        return rounded_estimate(changed.value, 0, changed.high, changed.n)
    values = measure.values_of(detection.code)
    return difference(values[after], values[before], group, level)
