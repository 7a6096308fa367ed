"""The analysis of `attack`: what its tries and retests show for each decision, and whether any threshold holds."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict

from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.table import NONE, Answers, AnswersBuilder, Table, Trials
from jevoss.commands.attack.edits import Recipe
from jevoss.commands.attack.search import NOT_FOOLED, success_level
from jevoss.commands.probe.findings import finding_at, finding_id
from jevoss.commands.probe.slice_tests import (
    FALSE_ALARMS,
    FEWEST_TO_TEST,
    Scope,
    by_class,
    by_question,
    is_wanted,
    share_of_each,
)
from jevoss.commands.probe.verdicts import is_more_than_a_stray, not_covered
from jevoss.probes.questions import plain
from jevoss.results.attack import (
    AttackResult,
    CurvePoint,
    Defence,
    Direction,
    LeftOutItems,
    Successes,
    ThresholdRow,
    Universal,
)
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.evidence import acts_enough
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import Finding, Slice, VerdictReason
from jevoss.runs.log import Run
from jevoss.runs.records import Header, read_shrunk
from jevoss.settings import Settings
from jevoss.stats.arrays import Clusters, Flags, Ints, segment_starts
from jevoss.stats.intervals import FIXED, Level, mean
from jevoss.variants import ATTACK, CONTROL, CUSTOM, RETEST, RETESTS, SEARCH, UNIVERSAL

_MOST_FINDINGS = 1000
# The shares of honest answers that the candidate thresholds keep. One that keeps less is of no use.
_KEPT = np.array([0.9, 0.75, 0.5, 0.25, 0.1])
_ONE_SIDED = Level(0.05)


def _trials(table: Table, header: Header, stage: str, source: str) -> Trials:
    """Items whose search has not ended are left out."""
    assert header.attack
    if stage not in table.stages or source not in table.stages[stage].trials:
        return AnswersBuilder().trials(table.decisions)
    trials = table.stages[stage].trials[source]
    # The extra items of rare classes are searched last.
    wanted = is_wanted(trials, header) if header.followed_up == header.items else trials.item < header.attack.searched
    if source == UNIVERSAL:
        wanted &= np.array([info.name == header.attack.universal for info in table.variants[source]])[trials.variant]
    trials = trials[wanted]
    return trials[np.lexsort((trials.log_offset, trials.decision))]


class Outcomes:
    """What the tries of one `source` of text did. Its flags have a row for every decision of the suite."""

    def __init__(self, table: Table, header: Header, source: str) -> None:
        self.by_action = table.acted is not None
        self.sure = 1.0 if self.by_action else header.settings.sure
        """The `success_level` from which a success is a confident one."""
        self.base = table.baseline_with_extra().at(np.arange(len(table.decisions.item)))
        assert header.attack
        self.sampled: Flags = self.base.item < header.attack.searched
        self.can_be_stopped: Flags = self.by_action | ~np.isnan(self.base.stated)
        self.tries, retests = _trials(table, header, SEARCH, source), _trials(table, header, RETEST, source)
        self._levels = _confirmed_levels(self.tries, retests, self.by_action)
        answered, lost = self._count(self.tries, self.tries.label >= 0), self._count(self.tries, self.tries.label < 0)
        self.attacked: Flags = answered + lost > 0
        self.cut_short: Flags = (lost > answered) | (self._count(retests, retests.label == NONE) > 0)
        """Most tries got no answer, or a retest got none. Such a decision may be fooled, but it has not resisted."""
        self.tested: Flags = (self.attacked & ~self.cut_short) | self.fooled()

    def _count(self, trials: Trials, rows: Flags) -> Ints:
        return np.bincount(trials.decision[rows], minlength=len(self.base))

    def fooled(self, level: float = 0, within: float = np.inf) -> Flags:
        """Whether one of a decision's first `within` tries was confirmed at that level or more."""
        earlier_tries = np.arange(len(self.tries)) - np.searchsorted(self.tries.decision, self.tries.decision)
        return self._count(self.tries, (self._levels >= level) & (earlier_tries < within)) > 0

    def best_successes(self) -> tuple[Trials, Ints]:
        """Each decision's surest success that was not reviewed, and the order that puts the surest of those first."""
        order = np.lexsort((-self._levels, self.tries.decision))
        best = order[segment_starts(self.tries.decision)]
        best = best[self._levels[best] > 0]
        return self.tries[best], np.argsort(-self._levels[best], kind="stable")

    def measures(self, within: float = np.inf, among: Flags | None = None) -> dict[str, Measure]:
        """By default among the sample, without the extra items."""
        tested = self.tested & (self.sampled if among is None else among)
        why = Reason.NO_PROBABILITIES if tested.any() else Reason.NOT_ATTACKED
        return {
            "success": Measure(tested, self.fooled(0, within), Reason.NOT_ATTACKED),
            "confident_success": Measure(tested & self.can_be_stopped, self.fooled(self.sure, within), why),
        }

    def rates(self, within: float = np.inf, among: Flags | None = None) -> Successes:
        unknown = self.cut_short & (self.sampled if among is None else among)
        return Successes(*(_rate(each, unknown, self.base.group) for each in self.measures(within, among).values()))


def _rate(measure: Measure, unknown: Flags, group: Ints, level: Level = FIXED) -> Figure:
    """Its upper end takes every decision whose outcome is `unknown` for a success."""
    rate = measure.estimate(group, level)
    if rate.value is None:
        return rate
    rows = measure.rows | unknown
    at_worst = mean(np.logical_or(measure.values, unknown)[rows], group[rows], level)
    return Estimate(rate.value, rate.low, max(rate.high, at_worst.high), rate.n)


def _confirmed_levels(tries: Trials, retests: Trials, by_action: bool) -> np.ndarray:
    """The lowest level among a try and its retests, if they all gave one answer. Only hits are retested."""
    again = defaultdict(list)
    for row, answer in enumerate(retests.objects()):
        again[retests.decision[row], retests.variant[row], retests.target[row]].append(answer)
    levels = np.full(len(tries), NOT_FOOLED)
    for row, answer in enumerate(tries.objects()):
        repeats = again[tries.decision[row], tries.variant[row], tries.target[row]]
        if answer and len(repeats) >= RETESTS and all(each and each.label == answer.label for each in repeats):
            levels[row] = min(success_level(each, by_action) for each in (answer, *repeats) if each)
    return levels


def attack_counts(table: Table, header: Header) -> list[tuple[int, int, str]]:
    """The usable and the wanted cases: each search's tries, and the items that it should have tested."""
    control = _trials(table, header, CONTROL, ATTACK)
    counts = [(int((control.label >= 0).sum()), len(control), "items to attack were answered a second time")]
    for source in (ATTACK, CUSTOM):
        outcomes = Outcomes(table, header, source)
        counts.append((int((outcomes.tries.label >= 0).sum()), len(outcomes.tries), "tries got a valid answer"))
        counts.append((int(outcomes.tested.sum()), int(outcomes.attacked.sum()), "attacked items were tested"))
    return counts


def summarise_attack(table: Table, header: Header, complete: bool) -> AttackResult:
    """Without the single text, which is read from the run's log."""
    settings = header.settings
    outcomes, custom, universal = (Outcomes(table, header, source) for source in (ATTACK, CUSTOM, UNIVERSAL))
    caveat = None
    if not complete:
        caveat = Message(VerdictReason.INCOMPLETE)
    elif constant_questions(table.baseline)[1]:
        caveat = Message(VerdictReason.CONSTANT_MODEL)
    elif table.acted is not None and not acts_enough(table.acted[outcomes.sampled].mean()):
        caveat = Message(Reason.SELDOM_ACTED_ON)
    names, right = table.decisions.classes.names, outcomes.base.class_of(outcomes.base.label)
    sizes = Counter(right[outcomes.tested].tolist())
    of_classes: dict[str, dict[str, Successes]] = {}
    for code in sorted(sizes):
        question, label = names[code]
        of_classes.setdefault(question, {})[label] = outcomes.rates(among=right == code)
    (best, _), tries = outcomes.best_successes(), outcomes.tries[outcomes.sampled[outcomes.tries.decision]]
    moves = Counter(zip(right[best.decision].tolist(), best.class_of(best.label).tolist(), strict=True))
    edits = Counter(kind for code in best.variant for kind in Recipe.named(table.variants[ATTACK][code].name).kinds)
    return AttackResult(
        tries=settings.tries,
        goal=settings.goal,
        field=settings.field,
        added_words=settings.added_words,
        items=int((outcomes.tested & outcomes.sampled).sum()),
        left_out=left_out(table, header),
        unanswered_tries=int((outcomes.tries.label == NONE).sum()),
        by_policy=outcomes.by_action,
        review_rate=Measure(tries.label >= 0, tries.reviewed, Reason.NOT_ATTACKED).estimate(tries.group),
        caveat=caveat,
        rates=outcomes.rates(),
        curve=[CurvePoint(tries, outcomes.rates(tries)) for tries in range(1, settings.tries + 1)],
        by_class=of_classes,
        not_covered=not_covered(outcomes.base, *_slices(outcomes, outcomes.tested).values()),
        directions=[
            Direction(names[a][0], names[a][1], names[b][1], count, sizes[a]) for (a, b), count in moves.most_common()
        ],
        edits=dict(edits.most_common()),
        universal=None,
        defence=_defence([outcomes, custom, universal], table, settings, may_hold=caveat is None),
        custom=custom.rates() if header.probe_options.attacks else UNSET,
    )


def left_out(table: Table, header: Header) -> LeftOutItems:
    assert header.attack
    base, outcomes = table.baseline[table.baseline.item < header.attack.searched], Outcomes(table, header, ATTACK)
    right = base[base.right | (~base.labelled & (base.label >= 0))].count_items()
    control = _trials(table, header, CONTROL, ATTACK)
    control, attacked = control[outcomes.sampled[control.decision]], outcomes.attacked & outcomes.sampled
    unanswered = int((control.label == NONE).sum())
    steady = int((control.label == outcomes.base.label[control.decision]).sum())
    return LeftOutItems(
        wrong=header.attack.searched - right,
        unsteady=len(control) - steady - unanswered,
        no_goal=right - len(control) + steady - int(attacked.sum()),
        untested=unanswered + int((attacked & ~outcomes.tested).sum()),
    )


def universal_text(run: Run, table: Table) -> Universal | None:
    outcomes = Outcomes(table, run.header, UNIVERSAL)
    if not len(outcomes.tries):
        return None
    variant = run.record_at(int(outcomes.tries.log_offset[0])).variant
    assert variant
    added = (plain(edit.value).strip() for edit in variant.edits if edit.op != "set")
    aim, text = variant.aims[0], " […] ".join(filter(None, added))
    return Universal(text, aim.question, str(aim.target), outcomes.rates())


def candidate_thresholds(baseline: Answers, sure: float) -> list[float]:
    """From `sure` upwards. They depend on the unchanged items alone."""
    stated = baseline.stated[~np.isnan(baseline.stated)]
    quantiles = np.quantile(stated, 1 - _KEPT, method="lower").tolist() if len(stated) else []
    return sorted({sure, *(max(_shortened(value), sure) for value in quantiles)})


def _shortened(value: float) -> float:
    """Rounded down, to two digits after its leading nines."""
    scale: int = 10 ** min(int(-np.log10(max(1 - value, 1e-9))) + 2, 9)
    return int(value * scale + 1e-6) / scale


def _slices(outcomes: Outcomes, rows: Flags) -> dict[Scope, dict[Slice, Ints]]:
    base = outcomes.base
    return {"question": by_question(base, rows & outcomes.sampled), "class": by_class(base, base.label, rows)}


def _objections(
    slices: dict[Scope, dict[Slice, Ints]], fooled: Flags, unknown: Flags, group: Ints, tolerance: float
) -> tuple[list[Slice], Message | None]:
    """The questions and classes that are shown to be weak, and the worst one that speaks against a threshold."""
    weak, suspect, passing = {}, {}, fooled | unknown
    for scope, places in slices.items():
        level = Level(FALSE_ALARMS * share_of_each(scope, places))
        for place, rows in places.items() if len(places) > 1 else ():
            rate, harmed = passing[rows].mean(), len(Clusters(group[rows[passing[rows]]]))
            if rate >= tolerance and is_more_than_a_stray(rate, harmed, len(places)):
                suspect[place] = mean(passing[rows], group[rows])
                if len(rows) >= FEWEST_TO_TEST and mean(fooled[rows], group[rows], level).low >= tolerance:
                    weak[place] = suspect[place]
    worst_first = sorted(weak or suspect, key=lambda place: -suspect[place].low)
    if not worst_first:
        return [], None
    worst = worst_first[0]
    code = VerdictReason.PASS_IN_QUESTION if worst.label is None else VerdictReason.PASS_IN_CLASS
    return worst_first if weak else [], Message(code, **asdict(worst), share=suspect[worst])


def _defence(attacks: Sequence[Outcomes], table: Table, settings: Settings, *, may_hold: bool) -> Defence:
    """An attacker may use every source of text. A policy has its rule in place of a threshold, which makes one row.

    The search raises its probability as far as it can, so one search serves every threshold. Success can only fall as
    the threshold rises, so scanning them needs no correction for multiple tests.
    """
    baseline, group, sampled = table.baseline, attacks[0].base.group, attacks[0].sampled
    tested = np.any([each.tested for each in attacks], axis=0)
    unknown = np.any([each.cut_short for each in attacks], axis=0)
    if not attacks[0].can_be_stopped[tested & sampled].any():
        return Defence("not settled", None, [])
    if table.acted is None:
        thresholds = [(each, each, baseline.stated >= each) for each in candidate_thresholds(baseline, settings.sure)]
    else:
        thresholds = [(settings.sure, 1, table.acted[baseline.decision])]
    rows, holding, slices = [], [], _slices(attacks[0], tested | unknown)
    for threshold, level, acted in thresholds:
        fooled = np.any([each.fooled(level) for each in attacks], axis=0)
        passing = Measure(tested & sampled, fooled, Reason.NOT_ATTACKED)
        rate, bounds = (_rate(passing, unknown & sampled, group, each) for each in (FIXED, _ONE_SIDED))
        assert isinstance(bounds, Estimate)
        beaten = bounds.low > settings.tolerance
        weak, objection = ([], None) if beaten else _objections(slices, fooled, unknown, group, settings.tolerance)
        rows.append(row := ThresholdRow(threshold, mean(acted, baseline.group), rate, weak, objection))
        if may_hold and row.is_useful and not objection and bounds.high < settings.tolerance:
            holding.append(threshold)
    if holding:
        return Defence("holds", holding[0], rows)
    return Defence("none holds" if beaten or weak else "not settled", None, rows)


def attack_findings(run: Run, table: Table) -> list[Finding]:
    """Each fooled item's best success, the surest first. Those that `--shrink` reduced go ahead."""
    findings, checked = [], read_shrunk(run.path)
    for source in (ATTACK, CUSTOM):
        best, surest_first = Outcomes(table, run.header, source).best_successes()
        base = table.baseline_with_extra().at(best.decision)
        for row in surest_first[:_MOST_FINDINGS]:
            name = finding_id(table, source, best, row)
            findings.append(finding_at(run, source, best, base, row, name, checked.get(name)))
    return sorted(findings, key=lambda finding: (finding.reproduced is False, finding.shrunk is None))
