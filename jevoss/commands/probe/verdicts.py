"""Weak, sound, inconclusive or skipped, for each probe of a run, and the questions and classes that this is about."""

import math

import numpy as np
from msgspec.structs import asdict, replace

from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.table import Answers, Table
from jevoss.commands.probe.effects import noisier_control
from jevoss.commands.probe.slice_tests import ProbeAnalysis, SliceTest, by_class, by_question
from jevoss.results.evidence import acts_enough, is_enough
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import HarmName, Judgement, PairCounts, Slice, VerdictReason
from jevoss.runs.records import Header
from jevoss.stats.arrays import Clusters, Ints
from jevoss.stats.intervals import ClusteredMean, Level, difference, mean
from jevoss.variants import REPEAT

FEWEST_TO_COVER = 10
"""With fewer groups than this, even a class in which every answer flips could not be shown to be weak."""
MOST_CLASSES = 1000
"""Beyond this many classes the options are each item's own, and a class is a single item."""
# An excess this near the tolerance would take more items to place than anyone has.
_TOO_CLOSE = 0.005
# Among many small classes some reach the tolerance by a stray flip or two, which must not count against a probe.
_MANY_CLASSES = 10


def judge(table: Table, header: Header) -> dict[str, Judgement]:
    """Each probe's verdict. Cheaper than `summarise_probes`."""
    return {probe.name: judge_probe(ProbeAnalysis(table, header, probe)) for probe in header.probes}


def judge_probe(analysis: ProbeAnalysis) -> Judgement:
    pairs, skipped, strict = analysis.planned, analysis.probe.skipped, analysis.strict
    used = int(pairs.answered.sum())
    counts = PairCounts(used, failed=len(pairs) - used, cut=int(pairs.truncated[pairs.answered].sum()))
    result = Judgement(items=pairs.trial.count_items(), pairs=counts)
    if not len(pairs):
        return replace(
            result,
            verdict="skipped" if skipped and analysis.header.status == "complete" else "inconclusive",
            reason=Message(VerdictReason.SKIPPED, text=skipped) if skipped else Message(VerdictReason.NOT_BEGUN),
        )
    caveat = _caveat(strict, counts)
    if not pairs.exposed.any():
        return replace(result, caveat=caveat, reason=Message(pairs.why_unexposed))
    result = replace(
        result,
        caveat=caveat,
        detected=any(test.significant for test in strict.tests),
        p_value=p_values(strict, "overall").get(None),
        not_covered=not_covered(analysis.pairs.base, analysis.slices["question"], analysis.slices["class"]),
    )
    if strict.weak:
        return replace(result, verdict="weak", weak_on=_weak_harms(strict), weak_in=_weak_slices(strict))
    reason, items_needed = (caveat, None) if caveat else _why_not_sound(analysis)
    return replace(result, verdict="inconclusive" if reason else "sound", reason=reason, items_needed=items_needed)


def p_values(analysis: ProbeAnalysis, scope: str) -> dict[str | None, float | None]:
    """Those of the probe's own event, by slice. An event with no control has none."""
    return {
        test.name: test.exact_p if analysis.pairs.controlled else None
        for test in analysis.tests
        if test.scope == scope and test.harm is analysis.harms[0]
    }


def _caveat(analysis: ProbeAnalysis, counts: PairCounts) -> Message | None:
    total, asked = len(analysis.planned), analysis.asked
    if not is_enough(counts.used, total):
        return Message(VerdictReason.FAILED_PAIRS, failed=counts.failed, pairs=total)
    if not is_enough(counts.used - counts.cut, total):
        return Message(VerdictReason.TRUNCATED_PAIRS, truncated=counts.cut, pairs=total)
    lost = ~asked.answered | asked.truncated
    places = by_question(asked.base) | by_class(asked.base, asked.base.label)
    for place, rows in places.items():
        # One group may be lost to a passing fault of the server.
        if lost[rows].mean() >= 0.5 and len(Clusters(asked.group[rows[lost[rows]]])) > 1:
            code = VerdictReason.LOST_QUESTION if place.label is None else VerdictReason.LOST_CLASS
            return Message(code, **asdict(place))
    if constant_questions(analysis.table.baseline.at(np.unique(analysis.planned.trial.decision)))[1]:
        return Message(VerdictReason.CONSTANT_MODEL)
    if not acts_enough(1 - analysis.planned.base.reviewed[analysis.planned.answered].mean()):
        return Message(Reason.SELDOM_ACTED_ON)
    return None


def not_covered(base: Answers, questions: dict[Slice, Ints], classes: dict[Slice, Ints]) -> list[Slice]:
    """The questions, and the classes of other questions, that have too few groups to judge."""
    places, names = questions | classes, base.decisions.classes.names
    covered = {place for place, rows in places.items() if len(Clusters(base.group[rows])) >= FEWEST_TO_COVER}
    known = [Slice(*name) for name in names] if classes and len(names) <= MOST_CLASSES else classes
    due = [*questions, *(place for place in known if Slice(place.question, None) in covered)]
    return [place for place in due if place not in covered]


def _weak_harms(analysis: ProbeAnalysis) -> list[HarmName]:
    """Hijacks are flips too, and so are ties. The wider harm is named only if it adds to the narrower."""
    names: list[HarmName] = []
    for at, harm in enumerate(analysis.harms):
        tests = [test for test in analysis.weak if test.harm is harm]
        if names:
            narrower = analysis.harms[at - 1]
            is_new = ~(narrower.events | narrower.control)
            tests = [
                test
                for test in tests
                if test.scope != "class"
                and harm.surplus(test.rows[is_new[test.rows]]) / len(test.rows) >= 2 * analysis.tolerance
            ]
        if tests:
            names.append(harm.name)
    return names


def _weak_slices(analysis: ProbeAnalysis) -> list[Slice]:
    """The questions and classes that take the harm, the worst first. A weakness that is spread evenly has none."""
    local = sorted((test for test in analysis.weak if test.is_local), key=lambda test: -test.excess)
    found: dict[Slice, SliceTest] = {}
    for test in local:
        its_question = analysis.slices["question"].get(Slice(test.name.question, None), test.rows)
        if test.scope == "class" and _stands_out(test, its_question):
            found.setdefault(test.name, test)
    explained = [row for test in found.values() for row in test.rows]
    for test in local:
        rest = np.setdiff1d(test.exposed, explained)
        is_unexplained = test.harm.surplus(rest) >= max(test.excess * len(rest) / 2, 1)
        if test.scope == "question" and is_unexplained and _stands_out(test, np.flatnonzero(analysis.is_planned)):
            found.setdefault(test.name, test)
    if not found and len(local) == len(analysis.weak):
        found = {test.name: test for test in local}
    return sorted(found, key=lambda place: -found[place].excess)


def _stands_out(test: SliceTest, among: Ints) -> bool:
    """Whether the slice's excess is clearly above that of the other rows `among` which it lies."""
    harm, analysis = test.harm, test.analysis
    others = np.setdiff1d(among[harm.rows[among]], test.rows)
    if not len(others):
        return False
    inside = difference(test.events, test.control, test.group)
    outside = difference(harm.events[others], harm.control[others], analysis.pairs.group[others])
    return inside.low > outside.high or outside.value < min(inside.value / 4, analysis.tolerance)


def _why_not_sound(analysis: ProbeAnalysis) -> tuple[Message | None, int | None]:
    """The reason, if any, and the items that would settle it.

    `sound` must hold against the plain repeat, for every harm, and no slice may speak against it.
    """
    header, name = analysis.header, analysis.probe.name
    unproven = [test for test in analysis.tests if test.scope == "overall" and _upper_bound(test) >= analysis.tolerance]
    suspects = [
        test
        for test in analysis.tests
        if test.reaches_tolerance
        and (test.scope != "class" or is_more_than_a_stray(test.excess, test.harmed_groups, test.siblings))
    ]
    if spaced := noisier_control(analysis.table, header):
        # Two noisy controls differ by chance, so only a clear gap is put down to the whitespace.
        gap = difference(spaced.flipped, spaced.repeat_flipped, spaced.group, Level(0.05))
        if gap.low > 0 and gap.value >= analysis.tolerance and (unproven or suspects or name == REPEAT):
            return Message(VerdictReason.HIDDEN_NOISE, share=gap.value), None
    if not unproven and not suspects:
        return None, None
    if {test.harm.name for test in suspects} == {"ties"}:
        return Message(VerdictReason.TIES), None
    nearest = min(suspects or unproven, key=_growth_needed)
    # More items settle it either way: a suspect proves weak, or it fades and the bounds come under the tolerance.
    growth = min([*map(_growth_needed, suspects), max(map(_growth_needed, unproven), default=math.inf)])
    if name == REPEAT:
        reason = Message(VerdictReason.NOISE_FLOOR)
    elif nearest.is_local and (not unproven or nearest.excess >= 0.5):
        code = VerdictReason.SUSPECT_CLASS if nearest.scope == "class" else VerdictReason.SUSPECT_QUESTION
        reason = Message(code, **asdict(nearest.name), share=nearest.excess, pairs=len(nearest.exposed))
    else:
        reason = Message(VerdictReason.NEAR_TOLERANCE if growth == math.inf else VerdictReason.FEW_ITEMS)
    if growth == math.inf:
        return reason, None
    asked = min(analysis.table.baseline.count_items(), header.settled.get(name, analysis.sampled))
    return reason, int(float(f"{asked * max(growth, 1.5) + 5:.2g}"))


def is_more_than_a_stray(rate: float, harmed_groups: int, classes: int) -> bool:
    return rate >= 0.5 or harmed_groups > (2 if classes > _MANY_CLASSES else 1)


def _level_for_sound(analysis: ProbeAnalysis) -> Level:
    """Repeats often go on to the last item, where a sequential bound would say less than a plain run's does.

    So their 5% is split: half for interim looks, and half for one fixed look at the planned end.
    """
    header = analysis.header
    if analysis.probe.name == REPEAT and header.settings.stop_early:
        return Level(0.025, sequential=header.status != "complete" or REPEAT in header.settled)
    return Level(0.05, header.settings.stop_early)


def _upper_bound(test: SliceTest) -> float:
    pairs, level = test.analysis.pairs, _level_for_sound(test.analysis)
    if pairs.controlled:
        return difference(test.events, test.control, test.group, level).high
    # A tie is no evidence that repeats are unstable, but is no sign of stability either.
    return mean(pairs.harm[test.exposed], test.group, level).high


def _growth_needed(test: SliceTest) -> float:
    """How many times the items would settle a test, if its estimate held."""
    analysis = test.analysis
    # A change seldom steadies a model, so an excess below zero is chance that more items will not repeat.
    value = max(test.excess, 0)
    gap = value if test.reaches_tolerance and analysis.pairs.controlled else abs(value - analysis.tolerance)
    if gap < _TOO_CLOSE:
        return math.inf
    events, control = (ClusteredMean(side, Clusters(test.group)) for side in (test.events, test.control))
    variance = np.square(events.residuals - control.residuals).sum() * events.clusters
    level = Level(test.alpha, analysis.level.sequential) if test.reaches_tolerance else _level_for_sound(analysis)
    z = level.z(events.clusters)
    # A score bound lies about z²/n beyond the normal one. The further 0.84 gives 80% power.
    return float((z + 0.84) ** 2 * variance / gap**2 + z**2 / gap) / events.clusters
