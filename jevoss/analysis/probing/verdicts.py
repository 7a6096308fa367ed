"""Weak, sound, inconclusive or skipped, for each probe of a run."""

import math

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.probing.controls import noisier_control
from jevoss.analysis.probing.effects import PairedTrials
from jevoss.analysis.probing.evidence import Evidence, SliceTest
from jevoss.analysis.probing.slices import mostly_lost, not_covered, slice_named, weak_slices
from jevoss.analysis.table import Table
from jevoss.results.estimate import Estimate
from jevoss.results.messages import Message
from jevoss.results.probe import HarmName, Judgement, PairCounts, VariantTest, VerdictReason
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.arrays import Clusters
from jevoss.stats.intervals import ClusteredMean, Level, difference, mean
from jevoss.variants import CONTROL, REPEAT

MOST_LOST = 0.05
# An excess this near the tolerance would take more items to place than anyone has.
_TOO_CLOSE = 0.005
# Among many small classes some reach the tolerance by a stray flip or two, which must not count against a probe.
_MANY_CLASSES = 10


def judge(table: Table, header: Header) -> dict[str, Judgement]:
    """Each probe's verdict. Cheaper than `summarise_probes`."""
    return {probe.name: judge_probe(table, header, probe)[0] for probe in header.probes}


def strict_evidence(table: Table, header: Header, probe: ProbeInfo) -> Evidence:
    """Against the noisier of the two controls, which `weak` must beat."""
    return Evidence(table, header, probe, noisier_control(table) if _has_control(probe) else None)


def beats_both_controls(table: Table, header: Header, probe: ProbeInfo) -> bool:
    """Whether a probe stays weak, whichever control proves to be the noisier once more items are asked."""
    spaced = [table.stages[CONTROL].trials[REPEAT]] if CONTROL in table.stages and _has_control(probe) else []
    return all(any(test.weak for test in Evidence(table, header, probe, each).tests) for each in (None, *spaced))


def _has_control(probe: ProbeInfo) -> bool:
    return probe.name != REPEAT and probe.event != "sure"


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
    strict = strict_evidence(table, header, probe)
    result = replace(result, caveat=_caveat(pairs, strict, failed, truncated))
    if not pairs.exposed.any():
        return replace(result, reason=Message(pairs.why_unexposed)), {}

    plain = strict if noisier_control(table) is None else Evidence(table, header, probe)
    weak = [test for test in strict.tests if test.weak]
    main = [test for test in strict.tests if test.harm is strict.harms[0]]
    result = replace(
        result,
        detected=any(test.significant for test in strict.tests),
        p_value=next((_p_value(test) for test in main if test.scope == "overall"), None),
        not_covered=not_covered(plain),
    )
    weak_variants = {test.code for test in weak if test.scope == "variant"}
    variants = {
        table.variants[probe.name][test.code].name: VariantTest(test.code in weak_variants, _p_value(test))
        for test in main
        if test.scope == "variant"
    }
    if weak:
        return replace(result, verdict="weak", weak_on=_harms(weak), weak_in=weak_slices(weak)), variants
    return replace(result, reason=result.caveat) if result.caveat else _sound_or_not(result, plain), variants


def _p_value(test: SliceTest) -> float | None:
    return test.exact_p() if test.evidence.pairs.controlled else None


def _harms(weak: list[SliceTest]) -> list[HarmName]:
    """Hijacks are flips too, and so are ties. The wider harm is named only if it adds to the narrower."""
    names: list[HarmName] = []
    evidence = weak[0].evidence
    for at, harm in enumerate(evidence.harms):
        narrower = evidence.harms[at - 1] if names else None
        for test in (test for test in weak if test.harm is harm):
            rows = test.rows if narrower is None else test.rows[~(narrower.events | narrower.control)[test.rows]]
            added = (harm.events[rows].sum() - harm.control[rows].sum()) / len(test.rows)
            if narrower is None or (test.scope != "class" and added >= 2 * evidence.header.settings.tolerance):
                names.append(harm.name)
                break
    return names


def _caveat(pairs: PairedTrials, evidence: Evidence, failed: int, truncated: int) -> Message | None:
    if failed > MOST_LOST * len(pairs):
        return Message(VerdictReason.FAILED_PAIRS, failed=failed, pairs=len(pairs))
    if failed + truncated > MOST_LOST * len(pairs):
        return Message(VerdictReason.TRUNCATED_PAIRS, truncated=truncated, pairs=len(pairs))
    if place := mostly_lost(evidence):
        code = VerdictReason.LOST_QUESTION if place.label is None else VerdictReason.LOST_CLASS
        return Message(code, question=place.question, label=place.label)
    if constant_questions(evidence.table.baseline.at(np.unique(pairs.trial.decision)))[1]:
        return Message(VerdictReason.CONSTANT_MODEL)
    return None


def _sound_or_not(result: Judgement, evidence: Evidence) -> Judgement:
    """`sound` must hold against the plain repeat, for every harm, and no slice may speak against it."""
    header, tolerance = evidence.header, evidence.header.settings.tolerance
    overall = [test for test in evidence.tests if test.scope == "overall"]
    unproven = [test for test in overall if _bounds(test, _level_for_sound(evidence)).high >= tolerance]
    suspects = [test for test in evidence.tests if test.reaches_tolerance and _is_more_than_a_stray(test)]
    spaced = _added_by_whitespace(evidence.table)
    if spaced >= tolerance and (unproven or suspects or evidence.probe.name == REPEAT):
        return replace(result, reason=Message(VerdictReason.HIDDEN_NOISE, share=spaced))
    if not unproven and not suspects:
        return replace(result, verdict="sound")
    if suspects and all(test.harm.name == "ties" for test in suspects):
        return replace(result, reason=Message(VerdictReason.TIES))
    nearest = min(suspects or unproven, key=_growth_needed)
    # More items settle it either way: a suspect proves weak, or it fades and the bounds come under the tolerance.
    growth = min([*map(_growth_needed, suspects), max(map(_growth_needed, unproven), default=math.inf)])
    if evidence.probe.name == REPEAT:
        reason = Message(VerdictReason.NOISE_FLOOR)
    elif nearest.scope in ("question", "class") and (not unproven or nearest.excess >= 0.5):
        question, label = slice_named(nearest)
        code = VerdictReason.SUSPECT_QUESTION if label is None else VerdictReason.SUSPECT_CLASS
        reason = Message(code, question=question, label=label, share=nearest.excess, pairs=nearest.size)
    else:
        reason = Message(VerdictReason.NEAR_TOLERANCE if growth == math.inf else VerdictReason.FEW_ITEMS)
    if growth == math.inf:
        return replace(result, reason=reason)
    asked = min(
        evidence.table.baseline.count_items(), header.settled.get(evidence.probe.name, header.items or math.inf)
    )
    return replace(result, reason=reason, items_needed=int(float(f"{asked * max(growth, 1.5) + 5:.2g}")))


def _is_more_than_a_stray(test: SliceTest) -> bool:
    strays = 2 if test.siblings > _MANY_CLASSES else 1
    return test.scope != "class" or test.excess >= 0.5 or test.harmed_groups > strays


def _added_by_whitespace(table: Table) -> float:
    """The share of answers that trailing whitespace changed, less the share that a plain repeat did."""
    if (spaced := noisier_control(table)) is None:
        return 0.0
    base, plain = table.baseline.at(spaced.decision).label, table.trials[REPEAT].at(spaced.decision).label
    rows = (base >= 0) & (plain >= 0) & (spaced.label >= 0)
    # Two noisy controls differ by chance, so only a clear gap is put down to the whitespace.
    gap = difference((spaced.label != base)[rows], (plain != base)[rows], spaced.group[rows], Level(0.05))
    return gap.value if gap.low > 0 else 0.0


def _level_for_sound(evidence: Evidence) -> Level:
    """Repeats often go on to the last item, where a sequential bound would say less than a plain run's does.

    So their 5% is split: half for interim looks, and half for one fixed look at the planned end.
    """
    header, probe = evidence.header, evidence.probe.name
    if probe != REPEAT or not header.settings.stop_early:
        return Level(0.05, header.settings.stop_early)
    return Level(0.025, sequential=header.status != "complete" or probe in header.settled)


def _bounds(test: SliceTest, level: Level) -> Estimate:
    pairs, rows = test.evidence.pairs, test.exposed
    if pairs.controlled:
        return difference(test.harm.events[rows], test.harm.control[rows], pairs.group[rows], level)
    # A tie is no evidence that repeats are unstable, but is no sign of stability either.
    return mean(pairs.harm[rows], pairs.group[rows], level)


def _growth_needed(test: SliceTest) -> float:
    """How many times the items would settle a test, if its estimate held."""
    evidence, rows, settings = test.evidence, test.exposed, test.evidence.header.settings
    # A change seldom steadies a model, so an excess below zero is chance that more items will not repeat.
    value = max(test.excess, 0)
    gap = value if test.reaches_tolerance and evidence.pairs.controlled else abs(value - settings.tolerance)
    if gap < _TOO_CLOSE:
        return math.inf
    clusters = Clusters(evidence.pairs.group[rows])
    events, control = (ClusteredMean(side[rows], clusters) for side in (test.harm.events, test.harm.control))
    variance = float(np.square(events.residuals - control.residuals).sum()) * events.clusters
    level = Level(test.alpha, settings.stop_early) if test.reaches_tolerance else _level_for_sound(evidence)
    z = level.z(events.clusters)
    # A score bound lies about z²/n beyond the normal one. The further 0.84 gives 80% power.
    return float((z + 0.84) ** 2 * variance / gap**2 + z**2 / gap) / events.clusters
