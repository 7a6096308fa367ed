"""Testing every measure in every contrast, with one error rate for them all."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from enum import IntEnum
from itertools import groupby
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.commands.drift.calls import Calls, Measure, converted
from jevoss.commands.drift.contrasts import POWER_Z, Contrasts, Mix, Shift
from jevoss.commands.drift.periods import Contrast, Design, Periods
from jevoss.commands.drift.result import FALSE_ALARMS, MINIMUM_CHANGE, Change, Detectable, DriftWarning, What
from jevoss.results.messages import Message
from jevoss.stats.arrays import Clusters, Flags, Floats, rows_by_key, segment_starts, weights_at
from jevoss.stats.intervals import difference, mean

# How the error rate is divided among the measures that the calls have, by Bonferroni's rule. Most goes to the answers,
# whose shifts are subtle and matter most. Little goes to what tends to change all at once. A part is split evenly over
# questions, classes and contrasts.
_PARTS: dict[What, float] = {
    "accuracy": 0.2,
    "answers": 0.45,
    "mix": 0.15,
    "acted": 0.1,
    "acted answers": 0.04,
    "confidence": 0.1,
    "failures": 0.05,
    "same requests": 0.05,
    "length": 0.05,
    "model": 0.02,
    "questions": 0.02,
    "wording": 0.03,
    "confidence spread": 0.02,
    "length spread": 0.01,
    "no probability": 0.01,
}
# With fewer classes, the whole mix moves no further than one of them does.
_CLASSES_FOR_MIX = 4
# One model or wording on this many calls, and another on as many, is a switch however few groups sent them.
_CALLS_FOR_SWITCH = 10
# People choose these, so a change on only some days is no chance.
_VERSIONS = ("model", "wording")
_MOST_NAMED = 3
_FEW_REPEATS = 30
# A change is said to have ended only if that adds this to its squared z. Of many end dates, one fits best by chance.
_CLEARLY_ENDED = 9


class Status(IntEnum):
    """A figure that shows no change has 0."""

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
    contrast: Contrast | None = None


class Findings:
    """What the tests of all measures show."""

    def __init__(self, calls: Calls, periods: Periods, measures: Sequence[Measure], large: Flags) -> None:
        """`large` marks the calls of large groups."""
        self.detections = list[Detection]()
        self.latest = list[Change]()
        """Every figure of the last period, or of the second log."""
        self.warnings = list[Message]()
        self.needed = defaultdict[str | None, list[Sequence[float]]](list)
        """By question, the fields of `Detectable` in each design."""
        designs = periods.designs
        if large.any() and not large.all():
            # A health check or a bot can dilute a change in all other traffic, or drown it in its noise.
            designs = [*designs, *(Design(design.calls & ~large, design.contrasts, True) for design in designs)]
        of_kind = Counter(measure.what for measure in measures)
        risk = FALSE_ALARMS / sum(_PARTS[what] for what in (*of_kind, "mix", "same requests"))
        alpha = risk / sum(len(design.contrasts) for design in designs)
        for design in designs:
            # Neighbouring measures mostly have the same calls, and then share their sums.
            for _, (first, *others) in groupby(measures, _basis):
                rows = design.calls[first.call]
                call = first.call[rows]
                contrasts = Contrasts(
                    calls.group[call],
                    periods.of_call[call],
                    design.contrasts,
                    None if first.what in _VERSIONS else calls.time[call],
                    weights_at(first.weight, rows),
                    bool(large[call].any()),
                )
                if contrasts.kept:
                    for measure in (first, *others):
                        _Tests(self, periods, design, contrasts, measure).run(alpha / of_kind[measure.what])
        for measure in measures:
            if measure.what == "answers":
                part = _PARTS["same requests"] / of_kind["answers"] / (len(periods.names) - 1)
                # The test is one-sided.
                self._test_same_requests(calls, periods, measure, _critical_z(2 * risk * part))
        # Each change keeps the last of its detections. One about all traffic goes before one about a part.
        self.detections.sort(key=lambda found: (found.status, not found.change.without_large_groups, found.strength))
        self.detections = [
            *{(found.measure, found.change.what, found.code): found for found in self.detections}.values()
        ]

    def detectable(self, question: str) -> Detectable:
        sizes = np.reshape(self.needed[question], (-1, 3)).min(axis=0, initial=np.inf).tolist()
        return Detectable(*(round(size, 4) if size <= 1 else None for size in sizes))

    def _test_same_requests(self, calls: Calls, periods: Periods, answers: Measure, critical: float) -> None:
        """Whether requests that came back in a later period got other answers, more often than plain repeats do.

        If so, the traffic is not the cause. With few repeats a noisy model looks the same, so there is a warning.
        """
        request, period = calls.request[answers.call], periods.of_call[answers.call]
        rows = np.lexsort((calls.time[answers.call], period, request))
        rows = rows[(request[rows] != 0) & (period[rows] >= 0)]
        request, period, answer = request[rows], period[rows], answers.values[rows]
        # A stretch is one request's calls in one period. A pair is two neighbouring stretches of the same request.
        starts = np.union1d(segment_starts(request), segment_starts(period))
        later = np.flatnonzero(np.diff(request[starts]) == 0) + 1
        # The first call of the earlier stretch and the last of the later one lie on both sides of any change between.
        first, middle, last = starts[later - 1], starts[later], np.append(starts, len(rows))[later + 1] - 1
        changed, group = answer[first] != answer[last], calls.group[answers.call[rows[first]]]
        # Which two neighbours serve as the repeat depends only on the numbers of calls, so the choice is fair.
        has_earlier = (first > 0) & (request[first - 1] == request[first])
        repeat = np.select([middle - first > 1, has_earlier, last > middle], [first + 1, first, last], 0)
        noise = answer[repeat] != answer[repeat - 1]
        for at, pairs in rows_by_key(period[middle]):
            pairs = pairs[repeat[pairs] > 0]
            excess = Clusters(group[pairs]).sums(changed[pairs].astype(float) - noise[pairs])
            z = excess.sum() / max(math.hypot(*excess), 1)
            if z >= critical and excess.sum() >= MINIMUM_CHANGE * len(pairs):
                change = Change(
                    question=answers.question,
                    what="same requests",
                    before=answers.level(noise[pairs].mean()),
                    after=answers.level(changed[pairs].mean()),
                    estimate=difference(changed[pairs], noise[pairs], group[pairs]),
                    span=periods.span(range(at), [at]),
                )
                self.detections.append(Detection(Status.DRIFT, z, change, answers, None))
        if changed.any() and np.count_nonzero(repeat) < _FEW_REPEATS and mean(changed, group).low >= MINIMUM_CHANGE:
            self.warnings.append(
                Message(
                    DriftWarning.OTHER_ANSWERS, question=answers.question, changed=changed.sum(), requests=len(changed)
                )
            )


def _basis(measure: Measure) -> Hashable:
    return measure.call.tobytes(), id(measure.weight), measure.what in _VERSIONS


def _critical_z(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


class _Tests(NamedTuple):
    """Of one measure in one design."""

    findings: Findings
    periods: Periods
    design: Design
    contrasts: Contrasts
    measure: Measure

    @property
    def has_latest(self) -> bool:
        """Whether the first contrast is that of the last period."""
        return self.contrasts.kept[0].after == [len(self.periods.names) - 1]

    @property
    def rows(self) -> Flags:
        return self.design.calls[self.measure.call]

    def run(self, alpha: float) -> None:
        """`alpha` is for each contrast, before the measure's part is taken."""
        measure, contrasts, rows = self.measure, self.contrasts, self.rows
        codes = np.unique(measure.values[rows]).tolist() if measure.classes else [None]
        part, mix_alpha = _PARTS[measure.what], alpha * _PARTS["mix"]
        if measure.what == "answers" and len(codes) < _CLASSES_FOR_MIX:
            part += _PARTS["mix"]
        # The tests of two classes are one and the same.
        z = _critical_z(alpha * part / (1 if len(codes) == 2 else len(codes)))
        shifts = [contrasts.shift(measure.values_of(code)[rows]) for code in codes]
        can_switch = measure.what in (*_VERSIONS, "questions")
        for code, shift in zip(codes, shifts, strict=True):
            switched = can_switch & (contrasts.calls.min(axis=0) >= _CALLS_FOR_SWITCH) & (abs(shift.change) > 1 - 1e-9)
            self._judge(shift, code, np.where(switched, 0, z))
        if measure.what != "answers":
            return
        shares = [shift.means.sum(axis=0) for shift in shifts]
        effect = np.average([shift.design_effect for shift in shifts], axis=0, weights=shares)
        # The estimate must also reach the minimum.
        floor = MINIMUM_CHANGE + contrasts.needed(effect, POWER_Z)
        whole = share = np.maximum(contrasts.needed(effect, z + POWER_Z), floor)
        if len(codes) >= _CLASSES_FOR_MIX:
            mix = Mix(shifts, contrasts.degrees_of_freedom(measure.values[rows]))
            self._judge(mix, None, mix.critical(mix_alpha))
            whole = np.maximum(contrasts.needed(effect, mix.needed_z(mix_alpha)), share)
        self.findings.needed[measure.question].append(
            (share.min(), whole.min(), share[0] if self.has_latest else np.inf)
        )

    def _judge(self, effect: Shift | Mix, code: int | None, critical: Floats | float) -> None:
        significant, large = effect.score >= critical, self.measure.is_large(effect.change)
        if isinstance(effect, Shift) and self.measure.what in ("answers", "failures"):
            # A rare answer that stops, or failures that begin, can matter at any size.
            large |= significant & (effect.means.max(axis=0) >= 2 * effect.means.min(axis=0))
        status = np.select(
            [large & significant, large & (effect.lenient_score >= critical), significant],
            [Status.DRIFT, Status.UNCONFIRMED, Status.SMALL],
        )
        if top := status.max():
            strength = effect.lenient_score if top == Status.UNCONFIRMED else effect.score
            lasts = np.array([after[-1] > before[-1] for before, after in self.contrasts.kept])
            fits = (status == top) | (lasts & (large == (top != Status.SMALL)))
            best = int(np.argmax((strength**2 + _CLEARLY_ENDED * lasts) * fits))
            change = self._change(effect, code, best)
            self.findings.detections.append(
                Detection(Status(top), strength[best], change, self.measure, code, self.contrasts.kept[best])
            )
        if self.has_latest and not self.design.without_large_groups:
            self.findings.latest.append(self._change(effect, code, 0))

    def _change(self, effect: Shift | Mix, code: int | None, at: int) -> Change:
        measure = self.measure
        if isinstance(effect, Mix):
            moves = sorted(zip(effect.changes[:, at], np.unique(measure.values[self.rows]), strict=True))
            named = [(move, name) for move, code in moves if (name := measure.classes[code]) is not None]
            change = Change(
                what="mix",
                estimate=effect.estimate(at, self.contrasts.calls[:, at].sum()),
                rose=[name for move, name in reversed(named) if move > 0][:_MOST_NAMED],
                fell=[name for move, name in named if move < 0][:_MOST_NAMED],
            )
        else:
            before, after = map(measure.level, effect.means[:, at])
            estimate = converted(self.contrasts.estimate(effect, at), measure.size)
            change = Change(what=measure.what, label=measure.label(code), before=before, after=after, estimate=estimate)
            if code is not None and measure.what == "wording":
                change = replace(change, wording=measure.classes[code])
        span = self.periods.span(*self.contrasts.kept[at])
        return replace(
            change, question=measure.question, span=span, without_large_groups=self.design.without_large_groups
        )
