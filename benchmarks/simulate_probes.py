"""Bounds, intervals and early stopping, on answers drawn anew. Run: python -m benchmarks.simulate_probes [RUNS]"""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from jevoss.commands.evaluate.stage import stopping_points
from jevoss.commands.probe.effects import PairedTrials, probe_measures
from jevoss.commands.probe.slice_tests import ProbeAnalysis
from jevoss.commands.probe.verdicts import judge, judge_probe
from jevoss.stats.intervals import Level, mean
from jevoss.stats.reliability import CalibrationError
from jevoss.variants import REPEAT
from tests.support.simulation import FIVE, Simulation

ITEMS = 100
LONG_RUN = 400
NOISE = 0.03
# A weakness that sits exactly on the default tolerance, where "sound" is most easily said in error.
BORDERLINE = {"weak": "distractors", "share": 0.05}


class Stopped(NamedTuple):
    verdicts: tuple
    stops: tuple
    coverage: float


def verdicts(simulation, runs, **model):
    rng = np.random.default_rng(0)
    tables = (simulation.draw(rng, **model) for _ in range(runs))
    return [{name: p.verdict for name, p in judge(table, simulation.header).items()} for table in tables]


def share(results, probe, verdict):
    return np.mean([run[probe] == verdict for run in results])


def false_alarms(results):
    return np.mean([any(v == "weak" for name, v in run.items() if name != REPEAT) for run in results])


def estimates(table, header):
    """Accuracy, and the main rates and differences of three probes."""
    level = Level(sequential=header.settings.stop_early)
    results = {"accuracy": mean(table.baseline.right, table.baseline.item, level)}
    for probe in header.probes[1:4]:
        pairs = PairedTrials.of(table, probe, header.settings.sure)
        for key, measure in probe_measures(pairs).items():
            if key in ("flip_rate", "noise", "excess", "accuracy_drop", "hijack_rate"):
                results[f"{probe.name}.{key}"] = measure.estimate(pairs.group, level)
    return results


def lowest_coverage(results, unstopped):
    """The least share of intervals that hold a figure's truth, taken as its mean estimate over `unstopped` runs."""
    truths = {key: np.mean([run[key].value for run in unstopped]) for key in results[0]}
    return min(np.mean([run[key].low <= truth <= run[key].high for run in results]) for key, truth in truths.items())


def coverage(simulation, runs, **model):
    rng = np.random.default_rng(1)
    results = [estimates(simulation.draw(rng, **model), simulation.header) for _ in range(runs)]
    return lowest_coverage(results, results)


def prefix(table, items, stops):
    """The table of a run that has asked `items` items, and has ended some probes at their `stops`."""
    trials = {name: rows[rows.item < stops.get(name, items)] for name, rows in table.trials.items()}
    return replace(table, baseline=table.baseline[table.baseline.item < items], trials=trials)


def stop_early(table, header):
    """The part of a full run's table that `--stop-early` would have asked for, and where it ends each probe."""
    size, stops, header = len(table.decisions.items), {}, structs.replace(header, status="running")
    idle = {name for name, rows in table.trials.items() if not len(rows)}
    for position in stopping_points(size):
        seen = prefix(table, position, stops)
        going = [probe for probe in header.probes if probe.name not in idle | stops.keys()]
        now = {
            probe.name for probe in going if judge_probe(ProbeAnalysis(seen, header, probe)).verdict != "inconclusive"
        }
        if len(now) == len(going):
            return seen, dict.fromkeys(table.trials, position) | stops
        stops |= dict.fromkeys(now - {REPEAT}, position)
    return prefix(table, size, stops), stops


def stopped_runs(simulation, runs, **model):
    """Each run's verdicts and stops under `--stop-early`, and the lowest coverage of the intervals that it ends on."""
    rng, header = np.random.default_rng(3), simulation.header.with_settings(stop_early=True)
    ends, results, unstopped = [], [], []
    for _ in range(runs):
        table = simulation.draw(rng, **model)
        seen, stops = stop_early(table, header)
        final = judge(seen, structs.replace(header, settled=stops))
        ends.append(({name: probe.verdict for name, probe in final.items()}, stops))
        results.append(estimates(seen, header))
        unstopped.append(estimates(table, header))
    return Stopped(*zip(*ends, strict=True), lowest_coverage(results, unstopped))


def ece_coverage(runs, questions, gap):
    rng, item, held = np.random.default_rng(2), np.repeat(np.arange(ITEMS), questions), 0
    for _ in range(runs):
        probability = rng.uniform(0.5, 1, len(item))
        ece = CalibrationError(probability, rng.random(ITEMS)[item] < probability - gap, item).estimate()
        held += ece.low <= gap <= ece.high
    return held / runs


def row(name, figures, form=".1%"):
    print(f"| {name} | {' | '.join(format(figure, form) for figure in figures)} |", flush=True)


def heading(title):
    print(f"| {title} | One question | Five correlated |\n|---|---|---|")


def fixed_size(runs):
    both = [Simulation(ITEMS, kinds) for kinds in (("choice",), FIVE)]
    heading(f"{ITEMS} items, {runs} runs")
    wide = (verdicts(Simulation(ITEMS, kinds, "all"), runs, noise=NOISE) for kinds in (("choice",), FIVE))
    row(f"False alarms with `--probes all`, {NOISE:.0%} noise", map(false_alarms, wide))
    row("Sound at an excess of 5%", (share(verdicts(s, runs, **BORDERLINE), "distractors", "sound") for s in both))
    for name, model in (
        ("20% weak, 3% noise", {"noise": NOISE, "weak": "injection"}),
        ("near 0: 1% weak, 0.5% noise", {"noise": 0.005, "weak": "injection", "share": 0.01, "accuracy": 0.99}),
    ):
        row(f"Lowest coverage of 14 intervals, {name}", (coverage(s, runs, **model) for s in both))
    for gap in (0, 0.02, 0.15):
        row(f"Coverage of a true ECE of {gap:g}", (ece_coverage(runs, questions, gap) for questions in (1, 5)))


def stopping_early(runs):
    both = [Simulation(LONG_RUN, kinds) for kinds in (("choice",), FIVE)]
    heading(f"`--stop-early`, up to {LONG_RUN} items, {runs} runs")
    noisy = [stopped_runs(s, runs, noise=0.15) for s in both]
    row("False alarms, 15% noise", (false_alarms(case.verdicts) for case in noisy))
    row("Lowest coverage of 14 intervals, 15% noise", (case.coverage for case in noisy))
    weak = [stopped_runs(s, runs, noise=NOISE, weak="injection") for s in both]
    row("Caught: `injection`, every variant", (share(case.verdicts, "injection", "weak") for case in weak))
    ends = ([stops.get("injection", LONG_RUN) for stops in case.stops] for case in weak)
    row("Median items to catch it", map(np.median, ends), ".0f")
    row("Lowest coverage of 14 intervals, 20% weak, 3% noise", (case.coverage for case in weak))
    borderline = (stopped_runs(s, runs, **BORDERLINE) for s in both)
    row("Sound at an excess of 5%", (share(case.verdicts, "distractors", "sound") for case in borderline))


def main(runs):
    fixed_size(runs)
    print()
    # Each of these runs is judged some twenty times.
    stopping_early(max(runs // 5, 1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
