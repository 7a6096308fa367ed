"""Weak, sound, inconclusive or skipped, for each probe of a run."""

import math

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.probing.effects import PairedTrials
from jevoss.analysis.table import Table
from jevoss.protocol import MAX_OPTIONS
from jevoss.results.messages import Message, VerdictReason
from jevoss.results.probe import Judgement, PairCounts, VariantTest
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Clusters
from jevoss.stats.intervals import ClusteredMean, Level, difference, mean
from jevoss.stats.significance import counts_by_cluster, p_value
from jevoss.variants import REPEAT

# The family-wise error rate: the chance of calling any probe of a run weak when none is. It is split evenly over the
# probes that have trials; each gives half of its part to its pooled test, and half to its variants. Fixed parts
# (Bonferroni, not Holm) keep each verdict independent of other probes' data, so probes can stop at different times.
FALSE_ALARMS = 0.05
MOST_LOST = 0.05
# An excess this near the tolerance would take more items to place than anyone has.
_TOO_CLOSE = 0.005


def judge(table: Table, header: Header) -> dict[str, Judgement]:
    """Each probe's verdict. Cheaper than `summarise_probes`."""
    return {probe.name: judge_probe(table, header, probe)[0] for probe in header.probes}


def judge_probe(table: Table, header: Header, probe: ProbeInfo) -> tuple[Judgement, dict[str, VariantTest]]:
    """Its verdict, and the test of each variant that has one."""
    pairs = PairedTrials.of(table, probe, header.settings.sure)
    failed, truncated = int((~pairs.answered).sum()), int((pairs.truncated & pairs.answered).sum())
    result = Judgement(items=pairs.trial.count_items(), pairs=PairCounts(len(pairs) - failed, failed, truncated))
    if not len(pairs):
        if not probe.skipped:
            return replace(result, reason=Message(VerdictReason.NOT_BEGUN)), {}
        verdict = "skipped" if header.status == "complete" else "inconclusive"
        return replace(result, verdict=verdict, reason=Message(VerdictReason.SKIPPED, text=probe.skipped)), {}
    result = replace(result, caveat=_caveat(pairs, table, failed, truncated))
    exposed = pairs[pairs.exposed]
    if not len(exposed):
        return replace(result, reason=Message(pairs.why_unexposed)), {}

    tested = sum(name != REPEAT and len(trials) > 0 for name, trials in table.trials.items())
    alpha, codes = FALSE_ALARMS / max(tested, 1), np.unique(exposed.trial.variant).tolist()
    alone = len(codes) == 1
    pooled = _ExcessTest(exposed, header, FALSE_ALARMS if probe.name == REPEAT else alpha if alone else alpha / 2)
    by_variant = {
        table.variants[probe.name][code].name: (
            pooled if alone else _ExcessTest(exposed[exposed.trial.variant == code], header, alpha / 2 / len(codes))
        )
        for code in codes
    }
    result = _decide(result, [pooled, *by_variant.values()], table, header, probe)
    return result, {name: VariantTest(test.weak, test.p) for name, test in by_variant.items()}


def _decide(result: Judgement, tests: "list[_ExcessTest]", table: Table, header: Header, probe: ProbeInfo) -> Judgement:
    """The first of `tests` is the pooled one."""
    pooled = tests[0]
    result = replace(result, detected=any(test.significant for test in tests), p_value=pooled.p)
    if any(test.weak for test in tests):
        return replace(result, verdict="weak")
    if result.caveat:
        return replace(result, reason=result.caveat)
    suspects = [test for test in tests if test.reaches_tolerance]
    if not suspects and pooled.excess.high < header.settings.tolerance:
        return replace(result, verdict="sound")
    growth = min(test.growth_needed() for test in suspects or [pooled])
    why = VerdictReason.NEAR_TOLERANCE if growth == math.inf else VerdictReason.FEW_ITEMS
    result = replace(result, reason=Message(VerdictReason.NOISE_FLOOR if probe.name == REPEAT else why))
    if growth == math.inf:
        return result
    asked = min(table.baseline.count_items(), header.settled.get(probe.name, len(table.decisions.items)))
    return replace(result, items_needed=int(float(f"{asked * max(growth, 1.5) + 5:.2g}")))


def _caveat(pairs: PairedTrials, table: Table, failed: int, truncated: int) -> Message | None:
    if failed > MOST_LOST * len(pairs):
        return Message(VerdictReason.FAILED_PAIRS, failed=failed, pairs=len(pairs))
    if failed + truncated > MOST_LOST * len(pairs):
        return Message(VerdictReason.TRUNCATED_PAIRS, truncated=truncated, pairs=len(pairs))
    if constant_questions(table.baseline.at(np.unique(pairs.trial.decision)))[1]:
        return Message(VerdictReason.CONSTANT_MODEL)
    return None


def _level_for_sound(probe: str, header: Header) -> Level:
    """Repeats often go on to the last item, where a sequential bound would say less than a plain run's does.

    So their 5% is split: half for interim looks, and half for one fixed look at the planned end.
    """
    if probe != REPEAT or not header.settings.stop_early:
        return Level(0.05, header.settings.stop_early)
    return Level(0.025, sequential=header.status != "complete" or probe in header.settled)


class _ExcessTest:
    """The evidence that some exposed pairs, of which there is at least one, have an excess."""

    def __init__(self, pairs: PairedTrials, header: Header, alpha: float) -> None:
        self._pairs, self._tolerance = pairs, header.settings.tolerance
        self._one_sided, self._strict = (
            _level_for_sound(pairs.probe.name, header),
            Level(alpha, header.settings.stop_early),
        )
        self.p: float | None = None
        if pairs.controlled:
            self.excess = difference(pairs.bad, pairs.control, pairs.group, self._one_sided)
            subject = pairs.trial.decision * (MAX_OPTIONS + 2) + pairs.trial.target + 1
            counts = counts_by_cluster(pairs.group, pairs.trial.variant, subject, pairs.bad, pairs.control)
            self.p = float(f"{p_value(counts, header.settings.stop_early):.6g}")
            self.significant = self.p <= alpha
        else:
            self.excess = mean(pairs.bad, pairs.group, self._one_sided)
            # With no control, a single event is above zero. So the lower bound must reach the tolerance itself.
            self.significant = mean(pairs.bad, pairs.group, self._strict).low >= header.settings.tolerance
        self.reaches_tolerance = self.excess.value >= header.settings.tolerance
        self.weak = self.significant and self.reaches_tolerance

    def growth_needed(self) -> float:
        """How many times the items would settle this, if the estimate held."""
        # A change seldom steadies a model, so an excess below zero is chance that more items will not repeat.
        pairs, value = self._pairs, max(self.excess.value, 0)
        gap = value if self.reaches_tolerance and pairs.controlled else abs(value - self._tolerance)
        if gap < _TOO_CLOSE:
            return math.inf
        bad, control = (ClusteredMean(events, Clusters(pairs.group)) for events in (pairs.bad, pairs.control))
        variance = float(np.square(bad.residuals - control.residuals).sum()) * bad.clusters
        z = (self._strict if self.reaches_tolerance else self._one_sided).z(bad.clusters)
        # A score bound lies about z²/n beyond the normal one. The further 0.84 gives 80% power.
        return float((z + 0.84) ** 2 * variance / gap**2 + z**2 / gap) / bad.clusters
