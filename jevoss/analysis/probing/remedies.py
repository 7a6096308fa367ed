"""For a weak probe, one remedy that the run's data supports, and the settings of a run that would check it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.probing.order_averaging import averaging_evidence
from jevoss.analysis.table import Table
from jevoss.results.estimate import Estimate
from jevoss.results.messages import Advice, Message
from jevoss.results.probe import ProbeResult
from jevoss.results.remedy import Check, FormEvidence, LengthEvidence, Remedy, ThresholdEvidence
from jevoss.runs.records import Header
from jevoss.stats.intervals import Level, mean
from jevoss.targets.options import MAX_SAMPLES
from jevoss.variants import RemedyKind

# A threshold that leaves fewer of the ordinary answers than this is no remedy.
LEAST_COVERAGE = 0.25
# The share of bad answers that a threshold may let through, where stopping all of them costs too much.
_MOST_PASSING = 0.1
_THRESHOLDS = np.array([*(n / 100 for n in range(1, 100)), 0.995, 0.999])
_BAD_ANSWERS = {"flip": Advice.CHANGED_ANSWERS, "hijack": Advice.STEERED_ANSWERS, "sure": Advice.OUT_OF_SCOPE_ANSWERS}


class _Weakness(NamedTuple):
    table: Table
    header: Header
    pairs: PairedTrials
    result: ProbeResult
    level: Level

    def check(self, lead: Advice | None, **changes: str | float | list[int]) -> Check:
        return Check({"probes": self.pairs.probe.name, **changes}, Message(lead) if lead else None)

    def held_out_check(self, lead: Advice | None = None, **changes: float) -> Check:
        """A remedy that was chosen on these items has selection bias on them, so its check draws others."""
        return self.check(lead, seed=self.header.settings.seed + 1, **changes)


def remedy_for(table: Table, header: Header, pairs: PairedTrials, result: ProbeResult) -> Remedy:
    return _REMEDIES[pairs.probe.remedy](
        _Weakness(table, header, pairs, result, Level(sequential=header.settings.stop_early))
    )


def _threshold(weak: _Weakness) -> Remedy:
    pairs, sure, baseline = weak.pairs, weak.header.settings.sure, weak.table.baseline
    # Out of scope, every answer is bad. Those under today's threshold matter too, should the new one be lower.
    stated = pairs.trial.stated[pairs.exposed if pairs.probe.event == "sure" else pairs.bad]
    if np.isnan(stated).any():
        return Remedy(kind=None, text=Message(Advice.NO_PROBABILITIES))
    asked = baseline[np.isin(baseline.decision, pairs.trial.decision)]

    def coverage(threshold: float) -> Estimate:
        return mean(asked.stated >= threshold, asked.group, weak.level)

    counts = len(stated) - np.searchsorted(np.sort(stated), _THRESHOLDS)
    enough = [float(t) for most in (0, _MOST_PASSING * len(stated)) for t in _THRESHOLDS[counts <= most][:1]]
    # Nobody needs to lower a threshold that already works.
    usable = (t for least in enough for t in (max(least, sure), least) if coverage(t).value >= LEAST_COVERAGE)
    threshold, bad = next(usable, None), Message(_BAD_ANSWERS[pairs.probe.event], count=len(stated))
    if threshold is None:
        kept = coverage(enough[-1]).value if enough else 0
        return Remedy(kind=None, text=Message(Advice.THRESHOLD_TOO_HIGH, bad=bad, kept=kept))
    evidence = ThresholdEvidence(threshold, len(stated), int((stated >= threshold).sum()), coverage(threshold))
    text = Message(
        Advice.KEEP_THRESHOLD if threshold == sure else Advice.NEW_THRESHOLD,
        threshold=threshold,
        bad=bad,
        passing=evidence.passing,
        kept=evidence.coverage.value,
        sure=sure,
        passing_now=int((stated >= sure).sum()),
        kept_now=coverage(sure).value,
    )
    check = weak.held_out_check(Advice.CHECK_ON_NEW_ITEMS, sure=threshold)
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
    check = weak.check(Advice.CHECK, mode="shuffled")
    return Remedy(kind="average", text=Message(Advice.AVERAGE, claims=claims), evidence=evidence, check=check)


def _length(weak: _Weakness) -> Remedy:
    declared = {name: traits.words for name, traits in weak.pairs.probe.variants.items() if traits.words is not None}
    too_long = {
        declared.get(name) for name, variant in weak.result.variants.items() if variant.test and variant.test.weak
    }
    held = None
    for length in weak.result.lengths or ():
        excess = length.figures.excess
        if (
            not isinstance(excess, Estimate)
            or excess.value >= weak.header.settings.tolerance
            or length.words in too_long
        ):
            break
        held = LengthEvidence(length.words, excess)
    if held:
        text = Message(Advice.LIMIT_LENGTH, words=held.words, excess=max(held.excess.value, 0), high=held.excess.high)
        return Remedy(kind="length", text=text, evidence=held, check=weak.held_out_check(words=held.words))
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
    """The form of the question that was more accurate, with a Bonferroni correction for picking the best of several."""
    probe, variants = weak.pairs.probe, weak.table.variants[weak.pairs.probe.name]
    level, drops = Level(weak.level.tail / len(variants), weak.level.sequential), {}
    for code, info in enumerate(variants):
        pairs = weak.pairs[weak.pairs.trial.variant == code]
        if isinstance(drop := probe_measures(pairs)["accuracy_drop"].estimate(pairs.group, level), Estimate):
            drops[info.name] = drop
    if better := [name for name, drop in drops.items() if drop.high < 0]:
        best = min(better, key=lambda name: drops[name].value)
        advice = (best in probe.variants and probe.variants[best].advice) or Message(Advice.USE_VARIANT, variant=best)
        text = Message(Advice.BETTER_FORM, advice=advice, drop=drops[best])
        return Remedy(kind="form", text=text, evidence=FormEvidence(best, drops[best]), check=weak.held_out_check())
    if worse := [name for name, drop in drops.items() if drop.low > 0]:
        worst = max(worse, key=lambda name: drops[name].value)
        text = Message(Advice.KEEP_FORM, original=probe.original, variant=worst, drop=drops[worst])
        return Remedy(kind="form", text=text, evidence=FormEvidence(None, drops[worst]), check=weak.held_out_check())
    why = Advice.NO_BETTER_FORM if drops else Advice.FORM_NEEDS_LABELS
    return _threshold_or(weak, Remedy(kind=None, text=Message(why)))


_REMEDIES: dict[RemedyKind, Callable[[_Weakness], Remedy]] = {
    "threshold": _threshold,
    "average": _average,
    "length": _length,
    "vote": _vote,
    "form": _form,
}
