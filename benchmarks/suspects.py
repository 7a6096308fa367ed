"""`label --suspects` beside cleanlab: with 5% of labels spoilt, the share of spoilt ones among as many top picks.

Run with the `local` and `suites` extras: python -m benchmarks.suspects [SUITE ...] [--seeds 100,101] [--runs FOLDER]
The embedded model is asked once, and every ranking gets the same probabilities. cleanlab gets an environment of its
own. A label is spoilt to any other option alike (`uniform`), or to the one that is most easily taken for it (`alike`).
"""

import argparse
import json
import subprocess
import time
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs
from platformdirs import user_cache_path

import jevoss
from benchmarks.tools import installed, scratch
from jevoss.analysis.run_reader import read_table
from jevoss.commands.label.suspects import suspicion
from jevoss.runs.log import Run

SUITES = ("banking77", "agnews", "sms-spam")
# All of banking77's test set.
ITEMS = 3080
SPOILT = 0.05
PEER = Path(__file__).with_name("suspects_cleanlab.py")


def answered(name, runs):
    if not (runs / name).exists():
        jevoss.evaluate(name, "local", limit=ITEMS, run=runs / name)
    return read_table(Run(runs / name)).baseline


def spoil(gold, probs, noise, seed):
    rng, size, labels = np.random.default_rng(seed), probs.shape[1], gold.copy()
    rows = rng.choice(len(gold), round(SPOILT * len(gold)), replace=False)
    if noise == "uniform":
        labels[rows] = (gold[rows] + rng.integers(1, size, len(rows))) % size
    else:
        confusion = np.eye(size)[gold].T @ probs
        np.fill_diagonal(confusion, 0)
        labels[rows] = confusion.argmax(axis=1)[gold[rows]]
    return labels


def ours(answers, labels, seed):
    decisions = copy(answers.decisions)
    decisions.gold = labels
    began = time.process_time()
    scores = suspicion(replace(answers, decisions=decisions), seed)
    return np.argsort(-scores, kind="stable"), time.process_time() - began


def surest_mistakes(answers, labels):
    return np.argsort(-answers.stated * (answers.label != labels), kind="stable")


def cleanlab(python, probs, spoilt):
    """For each set of labels, its picks under each of its three rankings, and the CPU seconds of the default one."""
    with scratch() as folder:
        np.savez(folder / "job.npz", probs=probs, labels=spoilt)
        done = subprocess.run([python, PEER, folder / "job.npz"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def compare(answers, noise, seeds, python):
    """A row of the table."""
    probs, results = answers.dists.flat().reshape(len(answers), -1), []
    spoilt = [spoil(answers.gold, probs, noise, seed) for seed in seeds]
    for seed, labels, (peer_picks, peer_seconds) in zip(seeds, spoilt, cleanlab(python, probs, spoilt), strict=True):
        wrong, (picks, seconds) = labels != answers.gold, ours(answers, labels, seed)
        rankings = (picks, surest_mistakes(answers, labels), *peer_picks)
        results.append([seconds, peer_seconds, *(wrong[ranking[: wrong.sum()]].mean() for ranking in rankings)])
    seconds, peer_seconds, right, surest, *peer = np.mean(results, axis=0)
    gains = [100 * (result[2] - result[4]) for result in results]
    rates = [f"{rate:.1%}" for rate in (right, peer[0], max(peer), surest)]
    return [*rates, f"{min(gains):+.1f} to {max(gains):+.1f}", f"{seconds:.2f} s", f"{peer_seconds:.2f} s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES)
    parser.add_argument("--seeds", default="100,101,102,103,104")
    parser.add_argument("--noise", nargs="+", choices=["uniform", "alike"], default=["uniform", "alike"])
    parser.add_argument("--runs", type=Path, default=user_cache_path("jevoss") / "benchmark" / "suspects-runs")
    parser.add_argument("--cleanlab", type=Path, help="The Python of an environment that already has it")
    parser.add_argument("--texts", action="store_true", help="Let jevoss read the texts too, as the command does")
    options = parser.parse_args()
    python = options.cleanlab or installed("cleanlab", "cleanlab==2.9.0") / "python"
    seeds = [int(seed) for seed in options.seeds.split(",")]
    headings = ["jevoss", "cleanlab", "Its best ranking", "Surest mistakes", "Gain by seed", "Our CPU", "Its CPU"]
    print(f"| Suite | Noise | {' | '.join(headings)} |", "|---" * 9 + "|", sep="\n")
    for name in options.suites:
        answers = answered(name, options.runs)
        if not options.texts:
            answers.decisions.items = [structs.replace(item, state="") for item in answers.decisions.items]
        # With two options, both kinds of noise are the same.
        for noise in options.noise[: 1 if answers.dists.size[0] == 2 else None]:
            print(f"| {name} | {noise} | {' | '.join(compare(answers, noise, seeds, python))} |", flush=True)


if __name__ == "__main__":
    main()
