"""Weak, sound, inconclusive or skipped, for each probe of a run."""

import math
from collections import defaultdict

import numpy as np

from jevoss.analysis.arrays import Json
from jevoss.analysis.effects import Pairs, figures
from jevoss.analysis.intervals import Level, Sample
from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.significance import counts_by_item, p_value
from jevoss.analysis.table import Table
from jevoss.protocol import MAX_OPTIONS
from jevoss.runs.records import Header, ProbeInfo
from jevoss.variants import REPEAT

# The chance of calling any probe of a run weak when none is. It is split evenly over the probes that have trials;
# each gives half of its part to its pooled test, and half to its variants. Fixed parts (Bonferroni, not Holm) keep
# one probe's verdict from depending on another's data, which lets probes stop at different times.
FALSE_ALARMS = 0.05
MOST_LOST = 0.05
# An excess this near the tolerance would take more items to place than anyone has.
_TOO_CLOSE = 0.005
_NOISE_FLOOR = "this is the noise floor, which is not shown to lie above or below the tolerance"


def judge(table: Table, header: Header) -> dict[str, Json]:
    """Each probe's verdict, with what led to it. Cheaper than `probe_reports`."""
    return {probe.name: judge_probe(table, header, probe) for probe in header.probes}


def probe_reports(table: Table, header: Header) -> dict[str, Json]:
    level, verdicts = Level(sequential=header.stop_early), judge(table, header)
    reports = {}
    for probe in header.probes:
        pairs, verdict, infos = Pairs.of(table, probe, header.sure), verdicts[probe.name], table.variants[probe.name]
        own = verdict.pop("variants")
        variants = {
            info.name: {"placebo": info.placebo, **own.get(info.name, {})}
            | figures(pairs[pairs.trial.variant == code], level)
            for code, info in enumerate(infos)
        }
        pooled = without_placebos(pairs, table)
        reports[probe.name] = {
            **verdict,
            "change": probe.change,
            "event": probe.event,
            **figures(pooled, level, verdict["reason"] if not len(pooled) else None),
            "variants": variants,
        }
        if probe.name == "distractors" and len(header.probe_options.words) > 1:
            reports[probe.name]["lengths"] = _by_length(pairs, table, level)
    return reports


def without_placebos(pairs: Pairs, table: Table) -> Pairs:
    placebo = np.array([info.placebo for info in table.variants[pairs.probe.name]], dtype=bool)
    return pairs[~placebo[pairs.trial.variant]]


def _by_length(pairs: Pairs, table: Table, level: Level) -> list[Json]:
    """The distractor variants pooled by their number of words, which ends their names."""
    codes = defaultdict(list)
    for code, info in enumerate(table.variants[pairs.probe.name]):
        codes[int(info.name.rpartition("-")[2])].append(code)
    return [{"words": n} | figures(pairs[np.isin(pairs.trial.variant, codes[n])], level) for n in sorted(codes)]


def judge_probe(table: Table, header: Header, probe: ProbeInfo) -> Json:
    tested = sum(name != REPEAT and len(trials) > 0 for name, trials in table.trials.items())
    alpha = FALSE_ALARMS / max(tested, 1)
    pairs = without_placebos(Pairs.of(table, probe, header.sure), table)
    failed, cut = int((~pairs.answered).sum()), int((pairs.cut & pairs.answered).sum())
    result: Json = {
        "verdict": "inconclusive",
        "reason": None,
        "caveat": None,
        "detected": False,
        "p_value": None,
        "items_needed": None,
        "items": len(np.unique(pairs.item)),
        "pairs": {"used": len(pairs) - failed, "failed": failed, "cut": cut},
        "variants": {},
    }
    if not len(pairs):
        if probe.skipped and header.status == "complete":
            return result | {"verdict": "skipped", "reason": probe.skipped}
        return result | {"reason": probe.skipped or "the run ended before this probe began"}
    result["caveat"] = _caveat(pairs, table, failed, cut)
    exposed = pairs[pairs.exposed]
    if not len(exposed):
        return result | {"reason": pairs.why_unexposed}

    codes = np.unique(exposed.trial.variant).tolist()
    alone = len(codes) == 1
    pooled = _Test(exposed, header, FALSE_ALARMS if probe.name == REPEAT else alpha if alone else alpha / 2)
    singles = [
        pooled if alone else _Test(exposed[exposed.trial.variant == code], header, alpha / 2 / len(codes))
        for code in codes
    ]
    tests = [pooled, *singles]
    result["detected"] = any(test.significant for test in tests)
    result["p_value"] = pooled.p
    result["variants"] = {
        table.variants[probe.name][code].name: {"weak": test.weak, "p_value": test.p}
        for code, test in zip(codes, singles, strict=True)
    }
    if any(test.weak for test in tests):
        return result | {"verdict": "weak"}
    if result["caveat"]:
        return result | {"reason": result["caveat"]}
    suspects = [test for test in tests if test.reaches_tolerance]
    if not suspects and pooled.excess["high"] < header.tolerance:
        return result | {"verdict": "sound"}
    growth = min(test.growth_needed() for test in suspects or [pooled])
    why = "the effect is too near the tolerance to place" if growth == math.inf else "there are too few items to tell"
    result["reason"] = _NOISE_FLOOR if probe.name == REPEAT else why
    if growth == math.inf:
        return result
    asked = min(len(np.unique(table.baseline.item)), header.settled.get(probe.name, len(table.cases.items)))
    needed = asked * max(growth, 1.5)
    return result | {"items_needed": int(float(f"{needed + 5:.2g}"))}


def _caveat(pairs: Pairs, table: Table, failed: int, cut: int) -> str | None:
    """Why an absence of bad events would prove nothing."""
    if failed > MOST_LOST * len(pairs):
        return f"{failed:,} of {len(pairs):,} pairs had a failed answer"
    if failed + cut > MOST_LOST * len(pairs):
        return f"the server cut the input of {cut:,} of {len(pairs):,} pairs"
    if constant_questions(table.baseline.at(np.unique(pairs.trial.case)))[1]:
        return "the answer never varies"
    return None


def _level_for_sound(probe: str, header: Header) -> Level:
    """Repeats often go on to the last item, where a sequential bound would say less than a plain run's does.

    So their 5% is split: half for looks along the way, and half for one fixed look at the planned end.
    """
    if probe != REPEAT or not header.stop_early:
        return Level(0.05, header.stop_early)
    return Level(0.025, sequential=header.status != "complete" or probe in header.settled)


class _Test:
    """The evidence that one group of exposed pairs has an excess."""

    def __init__(self, pairs: Pairs, header: Header, alpha: float) -> None:
        self._pairs, self._tolerance = pairs, header.tolerance
        self._one_sided, self._strict = _level_for_sound(pairs.probe.name, header), Level(alpha, header.stop_early)
        self.excess = pairs.excess(self._one_sided)
        self.reaches_tolerance: bool = self.excess["value"] >= header.tolerance
        self.p: float | None = None
        if pairs.controlled:
            trial = pairs.trial
            decision = trial.case * (MAX_OPTIONS + 2) + trial.target + 1
            counts = counts_by_item(pairs.item, trial.variant, decision, pairs.bad, pairs.control)
            self.p = float(f"{p_value(counts, header.stop_early):.6g}")
            self.significant = self.p <= alpha
        else:
            # With no control, a single event is above zero. So the lower bound must reach the tolerance itself.
            self.significant = pairs.excess(self._strict)["low"] >= header.tolerance
        self.weak = self.significant and self.reaches_tolerance

    def growth_needed(self) -> float:
        """How many times the items would settle this, if the estimate held."""
        # A change seldom steadies a model, so an excess below zero is luck that more items will not repeat.
        pairs, value = self._pairs, max(self.excess["value"], 0)
        gap = value if self.reaches_tolerance and pairs.controlled else abs(value - self._tolerance)
        if gap < _TOO_CLOSE:
            return math.inf
        bad, control = Sample(pairs.bad, pairs.item), Sample(pairs.control, pairs.item)
        variance = float(np.square(bad.residuals - control.residuals).sum()) * bad.items
        z = (self._strict if self.reaches_tolerance else self._one_sided).z(bad.items)
        # A score bound lies about z²/n beyond the normal one. The further 0.84 gives an 80% chance of settling.
        return float((z + 0.84) ** 2 * variance / gap**2 + z**2 / gap) / bad.items
