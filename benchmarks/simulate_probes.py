"""How often verdicts and intervals are right, on simulated models. Run: python -m benchmarks.simulate_probes [RUNS]"""

import sys

import numpy as np

from jevoss.analysis.effects import Pairs, measures
from jevoss.analysis.intervals import FIXED
from jevoss.analysis.metrics import accuracy
from jevoss.analysis.reliability import ece
from jevoss.analysis.verdicts import judge, without_placebos
from tests.support.simulation import FIVE, Simulation

ITEMS = 100
NOISE = 0.03
ONE_VARIANT = {"permutation": "reversed", "injection": "authority", "distractors": "after", "noul": "negated"}


def verdicts(simulation, runs, **model):
    rng = np.random.default_rng(0)
    tables = (simulation.draw(rng, **model) for _ in range(runs))
    return [{name: p["verdict"] for name, p in judge(table, simulation.header).items()} for table in tables]


def false_alarms(simulation, runs, noise):
    found = verdicts(simulation, runs, noise=noise)
    return np.mean([any(v == "weak" for name, v in run.items() if name != "determinism") for run in found])


def coverage(simulation, runs, **model):
    """For each figure, the share of intervals that hold the truth, taken as the mean estimate over all runs."""
    rng, header, seen = np.random.default_rng(1), simulation.header, {}
    for _ in range(runs):
        table = simulation.draw(rng, **model)
        seen.setdefault("accuracy", []).append(accuracy(table.baseline, FIXED))
        for probe in header.probes[1:4]:
            pairs = without_placebos(Pairs.of(table, probe, header.sure), table)
            for key, measure in measures(pairs).items():
                if key in ("flip_rate", "noise", "excess", "accuracy_drop", "hijack_rate"):
                    seen.setdefault(f"{probe.name}.{key}", []).append(measure.estimate(pairs.item, FIXED))
    truths = {key: np.mean([e["value"] for e in found]) for key, found in seen.items()}
    return {key: np.mean([e["low"] <= truths[key] <= e["high"] for e in found]) for key, found in seen.items()}


def ece_coverage(runs, questions, gap):
    rng, item, held = np.random.default_rng(2), np.repeat(np.arange(ITEMS), questions), 0
    for _ in range(runs):
        probability = rng.uniform(0.5, 1, len(item))
        found, _ = ece(probability, rng.random(ITEMS)[item] < probability - gap, item, FIXED, "")
        held += found["low"] <= gap <= found["high"]
    return held / runs


def main(runs):
    choice, noul, five = (Simulation(ITEMS, kinds) for kinds in (("choice",), ("noul",), FIVE))

    def row(name, one, several):
        print(f"| {name} | {one:.1%} | {several:.1%} |", flush=True)

    print(f"| {ITEMS} items, {runs} runs | One question | Five correlated |\n|---|---|---|")
    for alone in (False, True):
        for probe, variant in ONE_VARIANT.items():
            model = {"noise": NOISE, "weak": probe, "variant": variant if alone else None}
            found = (verdicts(s, runs, **model) for s in (noul if probe == "noul" else choice, five))
            name = f"Caught: `{probe}`, {f'`{variant}` alone' if alone else 'every variant'}"
            row(name, *(np.mean([run[probe] == "weak" for run in own]) for own in found))
    for noise in (NOISE, 0.15):
        row(f"False alarms, {noise:.0%} noise", *(false_alarms(s, runs, noise) for s in (choice, five)))
    wide = [Simulation(ITEMS, kinds, "all") for kinds in (("choice",), FIVE)]
    row(f"False alarms with `--probes all`, {NOISE:.0%} noise", *(false_alarms(s, runs, NOISE) for s in wide))
    clean = (verdicts(s, 20) for s in (choice, five))
    row("A clean server is sound", *(np.mean([set(run.values()) <= {"sound", "skipped"} for run in c]) for c in clean))
    for name, model in (
        ("20% weak, 3% noise", {"noise": NOISE, "weak": "injection"}),
        ("near 0: 1% weak, 0.5% noise", {"noise": 0.005, "weak": "injection", "share": 0.01, "accuracy": 0.99}),
    ):
        row(
            f"Lowest coverage of 14 intervals, {name}",
            *(min(coverage(s, runs, **model).values()) for s in (choice, five)),
        )
    for gap in (0, 0.02, 0.15):
        row(f"Coverage of a true ECE of {gap:g}", *(ece_coverage(runs, questions, gap) for questions in (1, 5)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
