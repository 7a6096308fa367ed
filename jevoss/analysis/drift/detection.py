"""Testing every measure in every contrast, with one error rate for them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.drift.contrasts import Contrasts, Shift
from jevoss.analysis.drift.measures import MINIMUM_CHANGE, Measure
from jevoss.analysis.drift.mix import Mix
from jevoss.analysis.drift.periods import Design, Periods
from jevoss.results.drift import Change, Detectable, What
from jevoss.stats.arrays import Flags, Floats, Ints
from jevoss.stats.intervals import rounded_estimate

FALSE_ALARMS = 0.05
# How the error rate is divided, by Bonferroni's rule. Half goes to the answers, whose shifts are subtle and matter
# most. Little goes to what tends to change all at once. A part is split evenly over questions, classes and contrasts.
PARTS: dict[What, float] = {
    "answers": 0.35,
    "mix": 0.15,
    "acted": 0.1,
    "acted answers": 0.04,
    "confidence": 0.1,
    "failures": 0.05,
    "same requests": 0.05,
    "length": 0.05,
    "model": 0.02,
    "questions": 0.02,
    "wording": 0.02,
    "confidence spread": 0.02,
    "length spread": 0.01,
    "wording length": 0.01,
    "no probability": 0.01,
}
_POWER_Z = NormalDist().inv_cdf(0.8)
# With fewer classes, the whole mix moves no further than one of them does.
_CLASSES_FOR_MIX = 4
_SETUP: tuple[What, ...] = ("model", "questions", "wording")
# One model or wording on this many calls, and another on as many, is a switch however few groups sent them.
_CALLS_FOR_SWITCH = 10
_MOST_NAMED = 3


class Status(IntEnum):
    UNCHANGED = 0
    SMALL = 1
    UNCONFIRMED = 2
    DRIFT = 3


class Detection(NamedTuple):
    """A change, in the contrast that shows it best."""

    status: Status
    strength: float
    change: Change
    measure: Measure
    code: int | None
    design: Design
    contrast: int


@dataclass
class Outcome:
    detections: dict[tuple[int, What, int | None], Detection] = field(default_factory=dict)
    latest: list[Change] = field(default_factory=list)
    detectable: dict[str, Detectable] = field(default_factory=dict)


def critical_z(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


def detect(calls: Calls, periods: Periods, measures: Sequence[Measure], large: Flags) -> Outcome:
    """`large` marks the calls of large groups."""
    designs, outcome = periods.designs, Outcome()
    if large.any() and not large.all():
        # A health check or a bot can dilute a change in all other traffic, or drown it in its noise.
        designs = [*designs, *(d._replace(calls=d.calls & ~large, without_large_groups=True) for d in designs)]
    of_kind, contrasts = Counter(m.what for m in measures), sum(len(design.before) for design in designs)
    for design in designs:
        last: tuple[Ints, Contrasts] | None = None
        for number, measure in enumerate(measures):
            rows = design.calls[measure.call]
            if not len(call := measure.call[rows]):
                continue
            # Neighbouring measures mostly have the same calls.
            if last is None or not np.array_equal(last[0], call):
                sides = calls.group[call], periods.of_call[call], design.before, design.after
                last = call, Contrasts(*sides, large_groups=bool(large[call].any()))
            if len(last[1].kept):
                alpha = FALSE_ALARMS / of_kind[measure.what] / contrasts
                _Test(outcome, periods, design, last[1], number, measure, alpha).run(rows)
    return outcome


@dataclass
class _Test:
    """One measure in one design."""

    outcome: Outcome
    periods: Periods
    design: Design
    contrasts: Contrasts
    number: int
    measure: Measure
    alpha: float
    """For each contrast, before the measure's part is taken."""

    def run(self, rows: Flags) -> None:
        measure, alpha = self.measure, self.alpha * PARTS[self.measure.what]
        if measure.codes is None:
            self._test(self.contrasts.of_values(measure.values_of(None)[rows]), None, critical_z(alpha))
            return
        shifts = dict(self.contrasts.of_classes(measure.codes[rows]))
        mix = None
        if measure.what == "answers" and len(shifts) >= _CLASSES_FOR_MIX:
            mix = Mix(list(shifts.values()), self.contrasts.degrees_of_freedom(measure.codes[rows]))
        elif measure.what == "answers":
            alpha += self.alpha * PARTS["mix"]
        # The tests of two classes are one and the same.
        z = critical_z(alpha / (1 if len(shifts) == 2 else len(shifts)))
        for code, shift in shifts.items():
            self._test(shift, code, z)
        if mix:
            self._test_mix(mix, list(shifts))
        if measure.what == "answers":
            self._add_detectable(list(shifts.values()), z, mix)

    def _test(self, shift: Shift, code: int | None, z: float) -> None:
        significant = np.abs(shift.z) >= z
        if self.measure.what in _SETUP:
            enough = np.minimum(self.contrasts.rows_before, self.contrasts.rows_after) >= _CALLS_FOR_SWITCH
            significant |= enough & (np.abs(shift.change) > 1 - 1e-9)
        lenient = np.abs(shift.change) >= z * shift.lenient_error
        status = self._status(significant, lenient, self.measure.is_large(shift.change))
        strength = np.abs(shift.change) / np.where(status == Status.UNCONFIRMED, shift.lenient_error, shift.error)
        for at, detected in self._chosen(status, strength):
            self._add(self._change(shift, code, at), at, detected, code, strength[at])

    def _test_mix(self, mix: Mix, codes: list[int]) -> None:
        critical = mix.critical(self.alpha * PARTS["mix"])
        large = self.measure.is_large(mix.distance)
        status = self._status(mix.statistic >= critical, mix.lenient_statistic >= critical, large)
        strength = np.sqrt(np.where(status == Status.UNCONFIRMED, mix.lenient_statistic, mix.statistic))
        for at, detected in self._chosen(status, strength):
            moves = [
                (mix.changes[row, at], name)
                for row in np.argsort(-np.abs(mix.changes[:, at]), kind="stable").tolist()
                if (name := self.measure.names[codes[row]]) is not None
            ]
            change = Change(
                question=self.measure.question,
                what="mix",
                before=None,
                after=None,
                estimate=mix.estimate(at, self.contrasts.rows_before[at] + self.contrasts.rows_after[at]),
                rose=[name for move, name in moves if move > 0][:_MOST_NAMED],
                fell=[name for move, name in moves if move < 0][:_MOST_NAMED],
            )
            self._add(change, at, detected, None, strength[at])

    def _status(self, significant: Flags, lenient: Flags, large: Flags) -> Ints:
        cases = [significant & large, lenient & large, significant]
        return np.select(cases, [Status.DRIFT, Status.UNCONFIRMED, Status.SMALL], Status.UNCHANGED)

    def _chosen(self, status: Ints, strength: Floats) -> Iterator[tuple[int, Status | None]]:
        """The clearest contrast with its status, if that shows a change. The latest contrast, with None."""
        if status[best := int(np.lexsort((strength, status))[-1])]:
            yield best, Status(status[best])
        if (at := self._latest()) is not None and not self.design.without_large_groups:
            yield at, None

    def _latest(self) -> int | None:
        kept = self.contrasts.kept.tolist()
        return kept.index(self.design.latest) if self.design.latest in kept else None

    def _change(self, shift: Shift, code: int | None, at: int) -> Change:
        measure, estimate = self.measure, self.contrasts.estimate(shift, at)
        value, low, high = map(measure.size, (estimate.value, estimate.low, estimate.high))
        change = Change(
            question=measure.question,
            what=measure.what,
            before=measure.level(shift.before[at]),
            after=measure.level(shift.after[at]),
            estimate=rounded_estimate(value, low, high, estimate.n),
        )
        name = None if code is None else measure.names[code]
        return replace(change, wording=name) if measure.what == "wording" else replace(change, label=name)

    def _add(self, change: Change, at: int, status: Status | None, code: int | None, strength: float) -> None:
        contrast, trimmed = int(self.contrasts.kept[at]), self.design.without_large_groups
        change = replace(change, span=self.periods.span(self.design, contrast), without_large_groups=trimmed)
        if status is None:
            self.outcome.latest.append(change)
            return
        new = Detection(status, float(strength), change, self.measure, code, self.design, contrast)
        key = self.number, change.what, code
        self.outcome.detections[key] = max(self.outcome.detections.get(key, new), new, key=_preference)

    def _add_detectable(self, shifts: list[Shift], z: float, mix: Mix | None) -> None:
        shares = np.array([shift.before + shift.after for shift in shifts])
        effect = np.average([shift.design_effect for shift in shifts], axis=0, weights=shares)
        # The estimate must also reach the minimum.
        floor = MINIMUM_CHANGE + self.contrasts.needed(effect, _POWER_Z)
        share = np.maximum(self.contrasts.needed(effect, z + _POWER_Z), floor)
        whole = share
        if mix:
            whole = np.maximum(self.contrasts.needed(effect, mix.needed_z(self.alpha * PARTS["mix"], _POWER_Z)), share)
        at, question = self._latest(), str(self.measure.question)
        old = self.outcome.detectable.get(question, Detectable(None, None, None))
        self.outcome.detectable[question] = Detectable(
            _smaller(old.share, share.min()),
            _smaller(old.mix, whole.min()),
            old.latest if at is None else _smaller(old.latest, share[at]),
        )


def _preference(detection: Detection) -> tuple[Status, bool, float]:
    """A figure about all traffic goes before one about a part."""
    return detection.status, not detection.design.without_large_groups, detection.strength


def _smaller(old: float | None, new: float) -> float | None:
    return old if new > (1 if old is None else old) else round(float(new), 4)
