"""How often `tune` is right about planted models. Run: python -m benchmarks.simulate_tune [RUNS]

The rows with a search get a fifth of the runs.
"""

import random
import re
import sys
from functools import cache

import numpy as np

import jevoss
from benchmarks.tools import scratch
from tests.support.tunable import Reader, Signal, colour_items, overlap

FOUR = (0.25,) * 4
# Each has its model, its labels and their copies.
SAVED = {
    "Cannot be improved: yes/no, 300 labels": (Signal(), 300, 1),
    "Cannot be improved: 4 classes, two decimals, 100 labels": (Signal(FOUR, scale=2, decimals=2), 100, 1),
    "Cannot be improved: 90/10, fivefold duplicates": (Signal((0.9, 0.1)), 500, 5),
    "A poor cut, 300 labels": (Signal(bias=(0, 2)), 300, 1),
    "Poor weights: 4 classes, two decimals, 100 labels": (Signal(FOUR, bias=(2, 0, 0, -2), decimals=2), 100, 1),
}


def by_chance(state, description):
    """Every wording gives other answers, none better than chance, and it knows the items that it quotes."""
    return random.Random(state + description).gauss(0, 1) + 10 * (state.split()[-1] in re.findall(r"\w+", description))


def unsteady(state, description):
    return overlap(state, description) / 3 + by_chance(state, description)


EXAMPLES = {"examples": 5, "text_model": "none", "probes": ["none"]}
SEARCHED = {"Search, and only quoted items gain": by_chance, "Search, and descriptions help": unsteady}


@cache
def fresh_replies(signal):
    return [(signal.reply(item), item["targets"]["q"]) for item in signal.items(4000, "fresh")]


def on_saved_run(signal, labels, copies, seed):
    with scratch() as folder:
        report = jevoss.tune(jevoss.evaluate(signal.items(labels, seed, copies), signal, run=folder), text_model="none")
    policy = jevoss.load_policy(report.data)
    return report, np.mean([policy.decide(reply)["q"].answer == gold for reply, gold in fresh_replies(signal)])


def with_search(score, seed):
    with scratch() as folder:
        report = jevoss.tune(colour_items(100, seed), Reader(score), run=folder / "tune", **EXAMPLES)
        fresh = jevoss.evaluate(colour_items(1500, -1 - seed), Reader(score), policy=report.data, run=folder / "fresh")
    return report, fresh["metrics"]["accuracy"]["value"]


def row(name, results):
    improved, covered, gaps = [], [], []
    for report, fresh in results:
        claim = report["held_out"]["after" if report["shipped"] else "before"]["accuracy"]
        improved.append(report["verdict"] == "improved")
        covered.append(claim["low"] <= fresh <= claim["high"])
        gaps.append(claim["value"] - fresh)
    cells = (len(gaps), f"{np.mean(improved):.1%}", f"{np.mean(covered):.1%}", f"{100 * np.mean(gaps):+.1f}")
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def main(runs):
    print("| Model | Runs | `improved` | Interval covers the fresh accuracy | Claim less fresh, in points |")
    print("|---|---|---|---|---|")
    for name, case in SAVED.items():
        row(name, (on_saved_run(*case, seed) for seed in range(runs)))
    for name, score in SEARCHED.items():
        row(name, (with_search(score, seed) for seed in range(runs // 5)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
