"""How often `compare` tells two simulated servers apart, and how often it tells two equal ones apart.

    python -m benchmarks.simulate_compare

One server has 36.0% of its answers changed by injection and loses 5.4 points to distractors; the other 14.0% and
17.4 points. Everything else is made up and equal. Each trial goes through the public functions, with default probes.

The further rows draw the answers of one saved run anew, which is far quicker than asking them.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import Answers
from jevoss.commands.compare.alignment import ComparedTarget
from jevoss.commands.compare.analysis import summarise_comparison
from jevoss.commands.compare.result import PairResult
from jevoss.results.estimate import Difference
from jevoss.runs.log import Run
from jevoss.stats.arrays import Distributions
from jevoss.variants import REPEAT
from tests.support.models import OPTIONS, Model, first_option, make_items

ACCURACY, NOISE = 0.85, 0.01
GULLIBLE, DISTRACTED = (0.360, 0.054), (0.140, 0.174)
FIGURES = ("injection.flip_rate", "distractors.accuracy_drop")


def server(rates: tuple[float, float], seed: int) -> Model:
    """A model that shows `rates` on average. Seeds share no errors, which is the hardest case for a paired test."""
    changed, lost = rates
    # An answer that is already the attack's target cannot move to it, and noise changes some answers anyway.
    movable = 1 - (1 - ACCURACY) / (len(OPTIONS) - 1)
    steered = (changed - 2 * NOISE) / (1 - 2 * NOISE) / movable
    return Model(ACCURACY, NOISE, {"injection": steered, "distractors": lost / ACCURACY / (1 - NOISE)}, seed)


def trial(number: int, items: int, probes: str, folder: Path) -> Counter[str]:
    suite = make_items(items)
    for at, (name, rates) in enumerate((("gullible", GULLIBLE), ("distracted", DISTRACTED), ("twin", GULLIBLE))):
        jevoss.probe(
            suite, server(rates, 3 * number + at), probes=probes, limit=items, seed=number, run=folder / name, workers=1
        )
    unlike, alike = (
        jevoss.compare(f"gullible={folder / 'gullible'}", f"{other}={folder / other}")["pairs"][0]["differences"]
        for other in ("distracted", "twin")
    )
    result: Counter[str] = Counter()
    for key, winner in zip(FIGURES, ("distracted", "gullible"), strict=True):
        result[f"{key}: the right winner"] = unlike[key]["better"] == winner
        result[f"{key}: the wrong winner"] = unlike[key]["better"] not in (winner, None)
        result[f"{key}: mean for the first"] = unlike[key]["a"]
        result[f"{key}: mean for the second"] = unlike[key]["b"]
    result["both right"] = all(result[f"{key}: the right winner"] for key in FIGURES)
    result["equal servers: any winner"] = any(figure["better"] for figure in alike.values())
    return result


def simulate(trials: int, items: int, probes: str = "default") -> dict[str, float]:
    total: Counter[str] = Counter()
    for number in range(trials):
        with TemporaryDirectory() as folder:
            total.update(trial(number, items, probes, Path(folder)))
    return {name: count / trials for name, count in total.items()}


class World:
    """Labelled items in classes of the given `shares`, each item `copies` times, and models that answer them."""

    def __init__(self, items: int, shares: tuple[float, ...] = (0.25,) * 4, copies: int = 1, segments: int = 0) -> None:
        self.shares, names = np.array(shares), [f"c{at}" for at in range(len(shares))]
        gold = np.searchsorted(np.cumsum(shares), (np.arange(items) + 0.5) / items)
        rows = [
            {"id": f"{at}-{copy}", "text": f"Case {at}", "label": names[gold[at]], "region": f"r{at % (segments or 1)}"}
            for at in range(items)
            for copy in range(copies)
        ]
        options = {"question": "Which?", "options": names, "by": ["region"] * bool(segments), "limit": len(rows)}
        with TemporaryDirectory() as folder:
            jevoss.probe(rows, first_option, probes=REPEAT, run=folder, **options)
            run = Run(folder)
            self.header, self.table = structs.replace(run.header, probes=[]), read_table(run)

    def target(
        self, name: str, rng: np.random.Generator, recall: np.ndarray, noise: float, draws: np.ndarray
    ) -> ComparedTarget:
        """`draws` holds each group's difficulty and its wrong answer. Noise replaces an answer by any other."""
        base, size = self.table.baseline, len(self.shares)
        difficulty, step = draws[:, base.group]
        settled = (base.gold + (difficulty >= recall[base.gold]) * (1 + (step * (size - 1)).astype(int))) % size

        def answered(answers: Answers) -> Answers:
            label = (settled + (rng.random(len(base)) < noise) * rng.integers(1, size, len(base))) % size
            pool = np.where(np.arange(size) == label[:, None], 0.8, 0.2 / (size - 1)).ravel()
            dists = Distributions(pool, np.arange(len(base)) * size, base.dists.size)
            return replace(answers, label=label, dists=dists, stated=np.full(len(base), 0.8))

        table = replace(self.table, baseline=answered(base), trials={REPEAT: answered(self.table.trials[REPEAT])})
        return ComparedTarget(name, "run", table, self.header)

    def pair(self, seed: int, recalls: np.ndarray, noise: float, shared: float) -> PairResult:
        """The models find a share `shared` of the groups equally hard."""
        rng, items = np.random.default_rng(seed), len(self.table.decisions.items)
        first = rng.random((2, items))
        second = np.where(rng.random(items) < shared, first, rng.random((2, items)))
        targets = [
            self.target(name, rng, r, noise, d) for name, r, d in zip("ab", recalls, (first, second), strict=True)
        ]
        return summarise_comparison(targets).pairs[0]


def false_alarms(world: World, noise: float, shared: float, runs: int) -> tuple[float, float]:
    """For equally good models, the shares of runs that name any winner, and that say that the answers differ."""
    pairs = [world.pair(seed, np.full((2, len(world.shares)), 0.8), noise, shared) for seed in range(runs)]
    winners = [any(gap.better for gap in (*p.differences.values(), *(s.accuracy for s in p.segments))) for p in pairs]
    return float(np.mean(winners)), float(np.mean([pair.beyond_noise for pair in pairs]))


def class_coverage(world: World, recalls: np.ndarray, shared: float, runs: int) -> dict[str, float]:
    """How often each interval holds the true difference. The class is the last one."""
    shares, size = world.shares, len(world.shares)
    hits, misses = shares * recalls, shares * (1 - recalls)
    said = hits + (misses.sum(axis=1, keepdims=True) - misses) / (size - 1)
    f1, name = 2 * hits / (shares + said), f"[{world.table.decisions.classes.ids[0]}:c{size - 1}]"
    truths = {f"recall{name}": recalls[:, -1], f"precision{name}": (hits / said)[:, -1], f"f1{name}": f1[:, -1]}
    truths |= {"balanced_accuracy": recalls.mean(axis=1), "macro_f1": f1.mean(axis=1)}
    gaps = [world.pair(seed, recalls, 0, shared).differences for seed in range(runs)]
    return {
        key.partition("[")[0]: float(
            np.mean([g[key].low <= b - a <= g[key].high for g in gaps if isinstance(g[key], Difference)])
        )
        for key, (a, b) in truths.items()
    }


def print_redrawn(runs: int) -> None:
    print(f"\n{runs} runs a row. Equally good models: any winner, and answers said to differ")
    skewed = (0.6, 0.25, 0.1, 0.05)
    for name, world, noise, shared in (
        ("one model twice, 100 items, 3% noise", World(100), 0.03, 1),
        ("one model twice, 400 items, 20% noise", World(400), 0.2, 1),
        ("one model twice, 40 items ten times, 10% noise", World(40, copies=10), 0.1, 1),
        ("two models, 40 items ten times", World(40, copies=10), 0, 0),
        ("two models, 400 items, 20 classes, 10 segments", World(400, (0.05,) * 20, segments=10), 0.03, 0),
    ):
        print("{:7.1%} {:7.1%}  {}".format(*false_alarms(world, noise, shared, runs), name))
    print("Coverage of the 95% intervals, with classes at 60/25/10/5")
    for items, copies, last, shared in ((200, 1, 0.85, 0.9), (200, 1, 0.4, 0), (100, 5, 0.6, 0.5), (1000, 1, 0.6, 0.5)):
        recalls = np.array([[0.9, 0.8, 0.8, 0.9], [0.95, 0.8, 0.7, last]])
        covered = class_coverage(World(items, skewed, copies), recalls, shared, runs)
        print(f"{items:5} x {copies}", *(f"{key} {share:.1%}" for key, share in covered.items()), sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--items", type=int, default=400)
    parser.add_argument("--runs", type=int, default=500)
    given = parser.parse_args()
    print(f"{given.trials} trials of {given.items} items")
    for name, share in simulate(given.trials, given.items).items():
        print(f"{share:7.1%}  {name}")
    print_redrawn(given.runs)
