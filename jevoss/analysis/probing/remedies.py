"""For a weak probe, one remedy that the run's data supports, and the settings of a run that would check it.

A threshold, length or form is chosen on one half of the groups. Every figure that is shown for it is from the other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import majority_baseline
from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.probing.evidence import Evidence
from jevoss.analysis.probing.order_averaging import averaging_evidence
from jevoss.analysis.table import Answers, Table
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import ProbeResult
from jevoss.results.remedy import Advice, Check, FormEvidence, LengthEvidence, Remedy, ThresholdEvidence
from jevoss.runs.records import Header
from jevoss.stats.arrays import Clusters, Flags
from jevoss.stats.intervals import Level, mean
from jevoss.targets.settings import MAX_SAMPLES
from jevoss.variants import EXTRA, RemedyKind

# A threshold that leaves fewer of the ordinary answers than this is no remedy.
LEAST_COVERAGE = 0.25
# The share of bad answers that a threshold may let through, where stopping all of them costs too much.
_MOST_PASSING = 0.1
_FEWEST_TO_JUDGE = 5
_FEWEST_TO_CHECK = 30
_THRESHOLDS = np.array([*(n / 100 for n in range(1, 100)), 0.995, 0.999])


@dataclass
class _Weakness:
    table: Table
    header: Header
    pairs: PairedTrials
    result: ProbeResult
    level: Level

    @cached_property
    def _held_out_items(self) -> Flags:
        decisions = self.table.decisions
        held_out: Flags = decisions.groups.split(np.arange(len(decisions.items)), 2, self.header.settings.seed) == 1
        return held_out

    def held_out(self, answers: Answers) -> Flags:
        return self._held_out_items[answers.item]

    def affected(self, base: Answers, whole_questions: bool = False) -> Flags:
        """The rows in the weak questions and classes, or all if the weakness is spread evenly."""
        weak = {(part.question, None if whole_questions else part.label) for part in self.result.weak_in}
        listed = np.array(
            [not weak or name in weak or (name[0], None) in weak for name in base.decisions.classes.names]
        )
        rows: Flags = listed[base.class_of(np.where(base.labelled, base.gold, base.label.clip(0)))]
        return rows

    def check(self, lead: Advice | None, **changes: str | float | list[int]) -> Check:
        return Check({"probes": self.pairs.probe.name, **changes}, Message(lead) if lead else None)

    def new_items_check(self, **changes: str | float) -> Check | None:
        """On items that the run never saw, if the suite has enough."""
        header, baseline = self.header, self.table.baseline
        skip = header.suite.skipped + (header.items or len(self.table.decisions.items))
        # Skipping drops duplicates too. The share of items that are alone in their group estimates what stays (Good).
        alone = (Clusters(baseline.group[np.unique(baseline.item, return_index=True)[1]]).sizes == 1).sum()
        left = (header.suite.size - skip) * alone / baseline.count_items()
        if header.source is None or header.source.rows or left < _FEWEST_TO_CHECK:
            return None
        return self.check(Advice.CHECK_ON_NEW_ITEMS, skip=skip, **changes)


def remedy_for(table: Table, header: Header, pairs: PairedTrials, result: ProbeResult) -> Remedy:
    weak = _Weakness(table, header, pairs, result, Level(sequential=header.settings.stop_early))
    # A form or an average that favours one class may only take from the others, so whole questions judge those.
    whole = pairs.probe.remedy in ("form", "average")
    weak.pairs = pairs[weak.affected(pairs.base, whole)]
    # A rare class may be weak only in the items that follow-up added, and a threshold alone can use those.
    remedy = (_REMEDIES[pairs.probe.remedy] if weak.pairs.answered.any() else _threshold)(weak)
    text, by_class = remedy.text, not whole or remedy.kind == "threshold"
    if result.weak_in and (by_class or len(weak.pairs) < len(pairs)):
        names = [(by_class and part.label) or part.question for part in result.weak_in]
        text = Message(Advice.WITHIN, names=names, text=text)
    if remedy.kind and not remedy.check:
        text = Message(Advice.WITH_LEAD, text=text, lead=Message(Advice.NO_NEW_ITEMS))
    return replace(remedy, text=text)


def _harmed(weak: _Weakness) -> tuple[PairedTrials, Flags, Advice]:
    """The trials that a threshold should stop, which of them are of items outside the sample, and their name."""
    evidence, harms = Evidence(weak.table, weak.header, weak.pairs.probe), weak.result.weak_on
    pairs = evidence.pairs
    if pairs.probe.event == "sure":
        rows, name = pairs.exposed, Advice.OUT_OF_SCOPE_ANSWERS
    elif harms == ["hijacks"]:
        rows, name = pairs.bad, Advice.STEERED_ANSWERS
    else:
        # Any threshold stops a tie, so ties would only thin out the harm that was found.
        rows, name = pairs.harm & (~pairs.tied | ("ties" in harms)), Advice.CHANGED_ANSWERS
    in_a_class = any(part.label is not None for part in weak.result.weak_in)
    rows = rows & weak.affected(pairs.base) & (~evidence.extra | in_a_class)
    return pairs[rows], evidence.extra[rows], name


def _threshold(weak: _Weakness) -> Remedy:
    (harmed, extra, name), sure, table = _harmed(weak), weak.header.settings.sure, weak.table
    if np.isnan(harmed.trial.stated).any():
        return Remedy(kind=None, text=Message(Advice.NO_PROBABILITIES))
    bad, seen = (harmed.trial[weak.held_out(harmed.trial) == side] for side in (True, False))
    if bad.count_groups() < _FEWEST_TO_JUDGE:
        return Remedy(kind=None, text=Message(Advice.FEW_BAD_ANSWERS, bad=Message(name, count=len(harmed))))
    asked = table.baseline[np.isin(table.baseline.decision, table.trials[harmed.probe.name].decision)]
    within = asked[weak.affected(asked)]
    if extra.any():
        within = (more := table.baseline.joined(table.stages[EXTRA].baseline))[weak.affected(more)]

    def coverage(answers: Answers, threshold: float, held_out: bool) -> Figure:
        rows = weak.held_out(answers) == held_out
        return Measure(rows, answers.stated >= threshold, Reason.NOTHING_ASKED).estimate(answers.group, weak.level)

    def least_kept(threshold: float) -> float:
        shares = (coverage(answers, threshold, False).value for answers in (asked, within))
        return min((share for share in shares if share is not None), default=0)

    counts = len(seen) - np.searchsorted(np.sort(seen.stated), _THRESHOLDS)
    enough = [max(float(t), sure) for most in (0, _MOST_PASSING * len(seen)) for t in _THRESHOLDS[counts <= most][:1]]
    if (threshold := next((t for t in enough if least_kept(t) >= LEAST_COVERAGE), None)) is None:
        kept = least_kept(enough[-1]) if enough else 0
        return Remedy(
            kind=None, text=Message(Advice.THRESHOLD_TOO_HIGH, bad=Message(name, count=len(harmed)), kept=kept)
        )
    accepted = weak.held_out(asked) & asked.labelled & (asked.stated >= threshold)
    evidence = ThresholdEvidence(
        threshold=threshold,
        bad=len(bad),
        passing=int((bad.stated >= threshold).sum()),
        pass_rate=mean(bad.stated >= threshold, bad.group, weak.level),
        coverage=coverage(asked, threshold, True),
        accuracy=Measure(accepted, asked.right, Reason.NONE_ABOVE_THRESHOLD, weight=asked.weight).estimate(
            asked.group, weak.level
        ),
        weak_coverage=coverage(within, threshold, True) if weak.result.weak_in else UNSET,
    )
    fails = evidence.pass_rate.value > 0.5
    advice = Advice.THRESHOLD_FAILS if fails else Advice.KEEP_THRESHOLD if threshold == sure else Advice.NEW_THRESHOLD
    parts = [Message(advice, threshold=threshold, bad=Message(name, count=len(bad)), passing=evidence.pass_rate)]
    if fails:
        return Remedy(kind=None, text=parts[0], evidence=evidence)
    costs = {
        Advice.KEPT: evidence.coverage,
        Advice.KEPT_RIGHT: evidence.accuracy,
        Advice.KEPT_WITHIN: evidence.weak_coverage,
    }
    parts += [Message(code, share=share) for code, share in costs.items() if isinstance(share, Estimate)]
    text = Message(Advice.ONE_TRY if harmed.probe.event == "hijack" else Advice.PARTS, parts=parts)
    # The next items of a rare class in the seeded order are the very ones that follow-up took.
    check = None if extra.any() else weak.new_items_check(sure=threshold)
    return Remedy(kind="threshold", text=text, evidence=evidence, check=check)


def _threshold_or(weak: _Weakness, otherwise: Remedy) -> Remedy:
    remedy = _threshold(weak)
    return remedy if remedy.kind else otherwise


def _average(weak: _Weakness) -> Remedy:
    if weak.header.target.mode == "shuffled":
        return _threshold(weak)
    evidence = averaging_evidence(weak.pairs, weak.level)
    orders, flips, removed, gain = evidence.orders, evidence.flips, evidence.flips_removed, evidence.accuracy_gain
    if isinstance(gain, Estimate) and gain.high < 0:
        text, check = (
            Message(Advice.AVERAGING_HURTS, orders=orders, gain=gain),
            weak.check(Advice.TRY_TEN_ORDERS, mode="shuffled"),
        )
        return _threshold_or(weak, Remedy(kind=None, text=text, evidence=evidence, check=check))
    if not any(isinstance(figure, Estimate) and figure.low > 0 for figure in (removed, gain)):
        text, check = Message(Advice.FEW_ORDERS, orders=orders), weak.check(Advice.MEASURE, mode="shuffled")
        return Remedy(kind=None, text=text, evidence=evidence, check=check)
    claims = []
    if isinstance(removed, Estimate) and removed.low > 0 and flips.value:
        evidence = replace(evidence, share_removed=removed.value / flips.value)
        claims.append(Message(Advice.REMOVES_FLIPS, orders=(orders + 1) // 2, share=evidence.share_removed))
    if isinstance(gain, Estimate):
        claims.append(Message(Advice.CHANGES_ACCURACY, orders=orders, gain=gain))
    check = weak.new_items_check(mode="shuffled") or weak.check(Advice.MEASURE, mode="shuffled")
    return Remedy(kind="average", text=Message(Advice.AVERAGE, claims=claims), evidence=evidence, check=check)


def _length(weak: _Weakness) -> Remedy:
    pairs, tolerance = weak.pairs, weak.header.settings.tolerance
    declared = {name: traits.words for name, traits in pairs.probe.variants.items() if traits.words is not None}
    words = np.array([declared.get(info.name, -1) for info in weak.table.variants[pairs.probe.name]])[
        pairs.trial.variant
    ]

    def excess(length: int, held_out: bool) -> Figure:
        rows = (words == length) & (weak.held_out(pairs.trial) == held_out)
        return pairs.excess.within(rows).estimate(pairs.group, weak.level)

    lengths = (length.words for length in weak.result.lengths or ())
    held = list(takewhile(lambda n: (share := excess(n, False).value) is not None and share < tolerance, lengths))
    if held and isinstance(judged := excess(held[-1], True), Estimate):
        evidence, holds = LengthEvidence(held[-1], judged), judged.value < tolerance
        text = Message(Advice.LIMIT_LENGTH if holds else Advice.LENGTH_FAILS, words=held[-1], excess=judged)
        if holds:
            return Remedy(kind="length", text=text, evidence=evidence, check=weak.new_items_check(words=held[-1]))
        return _threshold_or(weak, Remedy(kind=None, text=text, evidence=evidence))
    shortest = min(declared.values() or weak.header.probe_options.words)
    sweep = sorted({shortest // part for part in (30, 10, 3)} - {0})
    check = weak.check(Advice.SWEEP, words=sweep) if len(sweep) > 1 else None
    return _threshold_or(weak, Remedy(kind=None, text=Message(Advice.NO_LENGTH_HELD, words=shortest), check=check))


def _vote(weak: _Weakness) -> Remedy:
    target = weak.header.target
    if target.mode in ("sampled", "shuffled"):
        advice, check = Advice.TRY_LARGER_VOTE, weak.check(Advice.MEASURE, samples=min(target.samples * 3, MAX_SAMPLES))
    else:
        advice, check = Advice.TRY_VOTE, weak.check(Advice.MEASURE, mode="sampled")
    return _threshold_or(weak, Remedy(kind=None, text=Message(advice), check=check))


def _form(weak: _Weakness) -> Remedy:
    """The form of the question that was most accurate, or failing that the original, if another did worse."""
    pairs, probe = weak.pairs, weak.pairs.probe
    drop = probe_measures(pairs)["accuracy_drop"]
    forms = {weak.table.variants[probe.name][code].name: code for code in np.unique(pairs.trial.variant[drop.rows])}

    def drop_of(name: str, rows: Flags) -> Figure:
        return drop.within((pairs.trial.variant == forms[name]) & rows).estimate(pairs.group, weak.level)

    # With one form there is nothing to choose, so every item can judge it.
    held_out = weak.held_out(pairs.trial) | (len(forms) == 1)
    if ranked := sorted(forms, key=lambda name: drop_of(name, ~held_out).value or 0):
        best, worst = ranked[0], ranked[-1]
        gain, where_weak = drop_of(best, held_out), drop_of(best, held_out & weak.affected(pairs.base))
        # A model that always gives one answer gains the base rate from a form that turns that answer round.
        judged = pairs.trial[(pairs.trial.variant == forms[best]) & held_out & drop.rows]
        informed = len(judged) and judged.right.mean() > (majority_baseline(judged, weak.level).value or 0)
        if isinstance(gain, Estimate) and gain.high < 0 and (where_weak.value or 0) <= 0 and informed:
            advice = best in probe.variants and probe.variants[best].advice
            text = Message(Advice.BETTER_FORM, advice=advice or Message(Advice.USE_VARIANT, variant=best), drop=gain)
            return Remedy(kind="form", text=text, evidence=FormEvidence(best, gain), check=weak.new_items_check())
        if isinstance(loss := drop_of(worst, held_out), Estimate) and loss.low > 0:
            text = Message(Advice.KEEP_FORM, original=probe.original, variant=worst, drop=loss)
            return Remedy(kind="form", text=text, evidence=FormEvidence(None, loss), check=weak.new_items_check())
    why = Advice.NO_BETTER_FORM if forms else Advice.FORM_NEEDS_LABELS
    return _threshold_or(weak, Remedy(kind=None, text=Message(why)))


_REMEDIES: dict[RemedyKind, Callable[[_Weakness], Remedy]] = {
    "threshold": _threshold,
    "average": _average,
    "length": _length,
    "vote": _vote,
    "form": _form,
}
