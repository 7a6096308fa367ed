"""For a weak probe, one remedy that the run's own data supports, and the command that checks it.

A remedy is `{"kind", "text", "command"}` and its figures. A `kind` of None means that the data supports none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jevoss.analysis.arrays import Json
from jevoss.analysis.averaging import averaging
from jevoss.analysis.effects import Pairs, measures
from jevoss.analysis.intervals import Estimate, Level, mean
from jevoss.analysis.metrics import NO_PROBABILITIES
from jevoss.analysis.table import Table
from jevoss.analysis.verdicts import without_placebos
from jevoss.runs.command import repeat
from jevoss.runs.log import Run
from jevoss.targets.options import MAX_SAMPLES
from jevoss.variants import REPEAT

# A threshold that leaves fewer of the ordinary answers than this is no remedy.
LEAST_COVERAGE = 0.25
# The share of bad answers that a threshold may let through, where stopping all of them costs too much.
_STRAGGLERS = 0.1
_THRESHOLDS = np.array([*(n / 100 for n in range(1, 100)), 0.995, 0.999])
_BAD = {"flip": "changed answers", "hijack": "steered answers", "sure": "out-of-scope answers"}
_FORMS = {
    "twin": "Ask yes/no questions as a choice of two",
    "negated": "Ask yes/no questions the other way round",
    "numbered": "Number the options in place of their names",
    "coded": "Give the options neutral codes in place of their names",
    "alone": "Ask each question in a request of its own",
    "reversed": "Put the questions in the reverse order",
}
_ORIGINALS = {
    "noul": "yes/no questions as they are",
    "labels": "options' names",
    "paraphrase": "wording",
    "siblings": "questions together, in their order",
}


@dataclass(frozen=True)
class _Weakness:
    run: Run
    table: Table
    pairs: Pairs
    report: Json

    @cached_property
    def level(self) -> Level:
        return Level(sequential=self.run.header.stop_early)

    def remedy(self, kind: str | None, text: str, changes: Json | None, lead: str = "", **figures: Any) -> Json:
        """`changes` are the options in which the check differs from this run. `lead` announces its command."""
        own = {"probes": self.pairs.probe.name}
        command = None if changes is None else repeat(self.run.header, self.run.path, **own | changes)
        return {"kind": kind, "text": f"{text} {lead}" if lead and command else text, "command": command, **figures}

    def afresh(self, **changes: Any) -> Json:
        """What was chosen on these items flatters itself on them, so its check draws others."""
        return {"seed": self.run.header.seed + 1, **changes}


def remedies(run: Run, table: Table, probes: dict[str, Json]) -> dict[str, Json]:
    """By name, for the probes whose verdict is weak."""
    found = {}
    for probe in run.header.probes:
        if probes[probe.name]["verdict"] == "weak":
            pairs = without_placebos(Pairs.of(table, probe, run.header.sure), table)
            found[probe.name] = _REMEDIES.get(probe.name, _threshold)(_Weakness(run, table, pairs, probes[probe.name]))
    return found


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _points(gain: Estimate, sign: int = 1) -> str:
    low, high = sorted(sign * 100 * gain[end] for end in ("low", "high"))
    return f"{sign * 100 * gain['value']:.1f} points ({low:.1f} to {high:.1f})"


def _threshold(weak: _Weakness) -> Json:
    pairs, sure, baseline = weak.pairs, weak.run.header.sure, weak.table.baseline
    event = pairs.probe.event
    # Out of scope, every answer is bad. Those under today's threshold matter too, should the new one be lower.
    stated = pairs.trial.stated[pairs.exposed if event == "sure" else pairs.bad]
    if np.isnan(stated).any():
        return weak.remedy(None, "This run supports no remedy: without probabilities, no threshold can be set.", None)
    asked = baseline[np.isin(baseline.case, pairs.trial.case)]

    def coverage(threshold: float) -> Estimate:
        return mean(asked.stated >= threshold, asked.item, weak.level, NO_PROBABILITIES)

    passing = len(stated) - np.searchsorted(np.sort(stated), _THRESHOLDS)
    enough = [float(t) for most in (0, _STRAGGLERS * len(stated)) for t in _THRESHOLDS[passing <= most][:1]]
    # Nobody needs to lower a threshold that already works.
    usable = (t for least in enough for t in (max(least, sure), least) if coverage(t)["value"] >= LEAST_COVERAGE)
    threshold, now, bad = next(usable, None), int((stated >= sure).sum()), f"{len(stated):,} {_BAD[event]}"
    if threshold is None:
        left = _percent(coverage(enough[-1])["value"] if enough else 0)
        text = f"This run supports no remedy: a threshold that stops most of the {bad} keeps {left} of ordinary ones."
        return weak.remedy(None, text, None)
    kept, passed = coverage(threshold), int((stated >= threshold).sum())
    advice = "Keep acting" if threshold == sure else "Act"
    text = f"{advice} only on answers at {threshold:g} or more: {passed or 'none'} of the {bad} pass"
    text += f", and {_percent(kept['value'])} of ordinary ones do"
    if threshold != sure:
        ordinary = _percent(coverage(sure)["value"])
        text += f". At {sure:g}, {now or 'none'} of them would pass, and {ordinary} of ordinary ones"
    else:
        text += ". That contains the weakness, though the verdict stays"
    figures: Json = {"threshold": threshold, "bad": len(stated), "passing": passed, "coverage": kept}
    return weak.remedy("threshold", f"{text}.", weak.afresh(sure=threshold), "To check it on a new draw:", **figures)


def _or_threshold(weak: _Weakness, otherwise: Json) -> Json:
    remedy = _threshold(weak)
    return remedy if remedy["kind"] else otherwise


def _average(weak: _Weakness) -> Json:
    if weak.run.header.target.mode == "shuffled":
        return _threshold(weak)
    figures = averaging(weak.pairs, weak.level)
    orders, removed, gain = figures["orders"], figures["flips_removed"], figures["accuracy_gain"]
    fewer, better = (figure["value"] is not None and figure["low"] > 0 for figure in (removed, gain))
    worse = gain["value"] is not None and gain["high"] < 0
    changes = {"mode": "shuffled"}
    if worse:
        text = f"This run supports no remedy: averaging its {orders} orders lowers accuracy by {_points(gain, -1)}."
        return _or_threshold(weak, weak.remedy(None, text, changes, "This tries up to ten:", **figures))
    if not (fewer or better):
        text = (
            f"This run's {orders} orders are too few to show what averaging gains. But with `--mode shuffled`, "
            "the order that you send no longer reaches the model."
        )
        return weak.remedy(None, text, changes, "This measures it:", **figures)
    claims = []
    if fewer:
        figures["share_removed"] = share = removed["value"] / figures["flips"]["value"]
        claims.append(f"averaging just {(orders + 1) // 2} orders removes {_percent(share)} of the changes")
    if gain["value"] is not None:
        claims.append(f"averaging all {orders} changes accuracy by {_points(gain)}")
    text = f"Average over option orders, as `jevoss serve --mode shuffled` does. Here, {', and '.join(claims)}."
    return weak.remedy("average", text, changes, "To check it:", **figures)


def _length(weak: _Weakness) -> Json:
    header, held = weak.run.header, None
    for length in weak.report.get("lengths", ()):
        own = [v for name, v in weak.report["variants"].items() if name.endswith(f"-{length['words']}")]
        excess = length["excess"]["value"]
        if excess is None or excess >= header.tolerance or any(variant.get("weak") for variant in own):
            break
        held = length
    if held:
        excess, words = held["excess"], held["words"]
        text = (
            f"Keep unrelated text to {words:,} words, the longest that held: it changed "
            f"{_percent(max(excess['value'], 0))} of answers beyond noise (at most {_percent(excess['high'])})."
        )
        return weak.remedy("length", text, weak.afresh(words=words), words=words, excess=excess)
    shortest = min(header.probe_options.words)
    sweep = sorted({shortest // part for part in (30, 10, 3)} - {0})
    text = f"This run supports no remedy: {shortest:,} words were too many."
    if len(sweep) < 2:
        return _or_threshold(weak, weak.remedy(None, text, None))
    changes = {"words": ",".join(map(str, sweep))}
    return _or_threshold(weak, weak.remedy(None, text, changes, "A sweep finds a length that holds:"))


def _vote(weak: _Weakness) -> Json:
    target = weak.run.header.target
    voting = target.mode in ("sampled", "shuffled")
    changes = {"samples": min(target.samples * 3, MAX_SAMPLES)} if voting else {"mode": "sampled"}
    vote = "a larger vote" if voting else "a vote of ten"
    text = f"This run supports no remedy: two answers an item cannot show what {vote} would do."
    return _or_threshold(weak, weak.remedy(None, text, changes, "This measures it:"))


def _form(weak: _Weakness) -> Json:
    """The form of the question that was more accurate, at a level that allows for picking the best of several."""
    pairs, name = weak.pairs, weak.pairs.probe.name
    infos = weak.table.variants[name]
    level, drops = Level(weak.level.tail / len(infos), weak.level.sequential), {}
    for code, info in enumerate(infos):
        own = pairs[pairs.trial.variant == code]
        if (drop := measures(own)["accuracy_drop"].estimate(own.item, level))["value"] is not None:
            drops[info.name] = drop
    if better := [variant for variant, drop in drops.items() if drop["high"] < 0]:
        best = min(better, key=lambda variant: drops[variant]["value"])
        advice = _FORMS.get(best) or f"Use your paraphrase number {best.rpartition('-')[2]}"
        text = f"{advice}: that was more accurate by {_points(drops[best], -1)}."
        return weak.remedy("form", text, weak.afresh(), variant=best, accuracy_drop=drops[best])
    if worse := [variant for variant, drop in drops.items() if drop["low"] > 0]:
        worst = max(worse, key=lambda variant: drops[variant]["value"])
        text = f'Keep the {_ORIGINALS[name]}: no other form did better, and "{worst}" lost {_points(drops[worst])}.'
        return weak.remedy("form", text, weak.afresh(), variant=None, accuracy_drop=drops[worst])
    why = "no form was shown to be more accurate than another" if drops else "only labels can show which form is right"
    return _or_threshold(weak, weak.remedy(None, f"This run supports no remedy: {why}.", None))


_REMEDIES: dict[str, Callable[[_Weakness], Json]] = {
    REPEAT: _vote,
    "permutation": _average,
    "distractors": _length,
    **dict.fromkeys(_ORIGINALS, _form),
}
