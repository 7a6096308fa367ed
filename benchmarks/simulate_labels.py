"""Check the figures and guarantees that come from picked labels. It is seeded, and needs no server.

    python -m benchmarks.simulate_labels [--runs N] [--only PART ...] [--recorded jev_boolq.jsonl] [--saved RUN ...]

Each run draws a new log of 3,000 answers, and its intervals are judged against the population behind it.
"""

import argparse
import json
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

import numpy as np

from jevoss.analysis.classes import ClassTable
from jevoss.analysis.labels import before_recheck, covering
from jevoss.analysis.measures import assisted_accuracy, equal_chances, relabelled
from jevoss.analysis.metrics import mean_metrics
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import AnswersBuilder, Decisions
from jevoss.commands.label.suspects import pick_suspects
from jevoss.data.items import Gold, Item
from jevoss.fitting.guarantees import ThresholdTest
from jevoss.policy.goals import Goals, Protection
from jevoss.runs.log import Run
from jevoss.stats.certification import certify
from jevoss.stats.intervals import FIXED, difference, mean
from tests.support.acting import World, answers_of, fitted, population
from tests.support.picking import picked

LOG = 3000
BASE = World(fraud=0.1, signal=2.3)
DESIGNS = {
    "Calibrated": (BASE, {}),
    "Far too sure, two decimals": (replace(BASE, sharpen=4, places=2), {}),
    "Blind to a fifth of a 4% class": (replace(BASE, fraud=0.04, blind=0.2), {"counts": (300,)}),
    "Three rounds, half filled": (BASE, {"counts": (60, 60, 80), "filled": 0.5}),
    "Every case three times": (BASE, {"copies": 3}),
}

# Whether a wrong label is the model's favourite among the wrong options, and how often a recheck sides with the model.
RECHECKS = {
    "Random wrong labels": (False, 0),
    "Wrong labels that the model shares, and 5% of rechecks side with it": (True, 0.05),
    "The same, and a third of rechecks side with it": (True, 1 / 3),
}


def figures(answers):
    by_class = ClassTable(answers, FIXED)
    balanced, _ = by_class.macro_averages()
    result = {
        "accuracy": assisted_accuracy(answers, FIXED) or mean(answers.right, answers.group),
        "Brier": mean_metrics(answers, answers.labelled, 0.8)["brier"].estimate(answers.group),
        "balanced": balanced,
    }
    for label, each in by_class.figures()["team"].items():
        result |= {f"recall {label}": each.recall, f"precision {label}": each.precision}
    return result


def log_of(world, rng, copies=1):
    gold, _, stated = world.draw(rng, LOG // copies)
    rows = np.repeat(np.arange(len(gold)), copies)
    return answers_of(gold[rows], stated[rows], rows if copies > 1 else None)


def coverage(runs):
    print("Coverage of 95% intervals")
    for name, (world, design) in DESIGNS.items():
        truth, rng, design = figures(population(world, 200_000).answers), np.random.default_rng(11), dict(design)
        copies, covered = design.pop("copies", 1), {key: [] for key in truth}
        for _ in range(runs):
            for key, figure in figures(picked(log_of(world, rng, copies), rng, **design)).items():
                if figure.value is not None:
                    covered[key].append(figure.low <= truth[key].value <= figure.high)
        rates = {key: np.mean(hits) for key, hits in covered.items() if len(hits) > runs / 4}
        shown = [f"{key} {rates[key]:.1%}" for key in ("accuracy", "Brier", "balanced") if key in rates]
        for kind in ("recall", "precision"):
            shown.append(f"lowest {kind} {min(rate for key, rate in rates.items() if key.startswith(kind)):.1%}")
        print(f"  {name}: {', '.join(shown)}", flush=True)


def two_runs(runs):
    """The second model is the first with some of its evidence replaced."""
    rng, covered, widths = np.random.default_rng(12), [], []

    def draw(n):
        gold, _, stated = BASE.draw(rng, n)
        return answers_of(gold, stated), (np.log(stated + 1e-9) + 2 * rng.standard_normal((n, 4))).argmax(axis=1)

    first, second = draw(200_000)
    truth, accuracy = (second == first.gold).mean() - first.right.mean(), first.right.mean()
    for _ in range(runs):
        first, second = draw(LOG)
        differ = second != first.label
        sample = picked(first, rng, differ=differ)
        rows = sample.labelled | ~differ
        weight = np.where(differ, sample.weight * differ.sum() / sample.weight[differ & rows].sum(), 1)
        gap = difference((second == first.gold)[rows], first.right[rows], first.group[rows], weight=weight[rows])
        alone, plain = (
            assisted_accuracy(sample, FIXED),
            difference((second == first.gold)[:100], first.right[:100], first.group[:100]),
        )
        covered.append((gap.low <= truth <= gap.high, alone.low <= accuracy <= alone.high))
        widths.append((gap.high - gap.low, plain.high - plain.low))
    (both, one), (ours, random) = np.mean(covered, axis=0), np.mean(widths, axis=0)
    print(f"  Two runs: difference {both:.1%}, one run's accuracy {one:.1%}; width {ours:.1%}, at random {random:.1%}")


def guarantees(runs):
    world, rng = replace(BASE, fraud=0.25, blind=0.11), np.random.default_rng(13)
    fresh, goals = population(world), Goals(protect=(Protection("team", "Fraud", 0.1),))
    held = []
    for seed in range(runs):
        answers = picked(log_of(world, rng), rng, (1200,))
        tested = equal_chances(answers[answers.labelled])
        threshold = certify(tested.stated, tested.right, tested.group, 0.95).threshold
        accepted = fresh.answers.stated >= (2 if threshold is None else threshold)
        rule, _ = fitted(answers, goals, seed)
        held.append(
            (
                threshold is None or fresh.answers.right[accepted].mean() >= 0.95,
                threshold is not None,
                fresh.missed(rule) <= 0.1,
            )
        )
    accuracy, given, protected = np.mean(held, axis=0)
    print(
        f"Guarantees from 1,200 labels: accuracy held in {accuracy:.1%} (a threshold in {given:.0%}), "
        f"--protect in {protected:.1%}"
    )


def rechecks(runs, n=1000, spoilt=0.05, count=100):
    """Figures from rechecked labels, judged by the true labels."""
    print(f"After a recheck of {count} suspects among {n:,} labels, {spoilt:.0%} of them wrong")
    fresh = population(BASE, 200_000).answers
    truth = np.array([fresh.right.mean(), fresh.right[fresh.stated >= 0.8].mean()])
    for name, (alike, siding) in RECHECKS.items():
        rng, results, held = np.random.default_rng(15), [], []
        for seed in range(runs):
            gold, _, stated = BASE.draw(rng, n)
            other = (stated - np.eye(4)[gold]).argmax(axis=1) if alike else (gold + rng.integers(1, 4, n)) % 4
            first = answers_of(np.where(rng.random(n) < spoilt, other, gold), stated)
            rows, labels = pick_suspects([first], first.labelled, count, seed), first.gold.copy()
            labels[rows] = np.where(rng.random(n) < siding, first.label, gold)[rows]
            after = relabelled(first, labels, None)
            after.decisions.earlier = first.gold
            now, earlier = (
                [mean(x.right[rows], x.group[rows]) for rows in (x.labelled, x.stated >= 0.8)]
                for x in (after, before_recheck(after))
            )
            results.append(
                [
                    (x.value - true, *(y.low <= true <= y.high for y in (x, covering(x, old))))
                    for x, old, true in zip(now, earlier, truth, strict=True)
                ]
            )
            threshold = ThresholdTest(after).certify(0.95).threshold
            if threshold is not None:
                held.append(fresh.right[fresh.stated >= threshold].mean() >= 0.95)
        print(f"  {name}: a threshold in {len(held) / runs:.0%}, a false one in {held.count(False) / runs:.1%}")
        for figure, (bias, plain, wide) in zip(("accuracy", "when sure"), np.mean(results, axis=0), strict=True):
            print(f"    {figure}: {100 * bias:+.1f} points, coverage {wide:.1%}, without widening {plain:.1%}")


def recorded(path):
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    questions, builder = {"q": {"type": "noul"}}, AnswersBuilder()
    decisions = Decisions([Item("", "", questions, {"q": Gold("yes" if line["gold"] else "no")}) for line in lines])
    options = decisions.questions[0].labels
    for at, p in enumerate(line["noul"] for line in lines):
        shares = {"yes": p, "no": 1 - p}
        label = "yes" if p >= 0.5 else "no"
        builder.add(at, options.index(label), [shares[option] for option in options], shares[label], False)
    return builder.answers(decisions)


def savings(name, answers, runs, count=100):
    """How many random labels give an interval as narrow, and how many an estimate as near the accuracy of all."""
    rng, truth, size = np.random.default_rng(14), answers.right.mean(), len(answers)
    ours = [assisted_accuracy(picked(answers, rng, (count,)), FIXED) for _ in range(runs)]
    width = np.mean([each.high - each.low for each in ours])

    def random_width(n):
        samples = (rng.choice(len(answers), n, replace=False) for _ in range(runs))
        return np.mean([(each := mean(answers.right[rows], answers.group[rows])).high - each.low for rows in samples])

    needed = bisect_left(range(size), True, count // 2, 3 * count, key=lambda n: random_width(n) <= width)
    covered = np.mean([each.low <= truth <= each.high for each in ours])
    # A sample of n without replacement has the variance spread * (1 / n - 1 / size).
    spread, error = answers.right.var(ddof=1), np.mean([(each.value - truth) ** 2 for each in ours])
    print(
        f"{count} of the {size:,} answers in {name}: width {width:.1%}, coverage {covered:.1%}. A random sample needs "
        f"{needed} labels, so picking saves {1 - count / needed:.0%}. "
        f"For the same squared error it needs {1 / (error / spread + 1 / size):.0f}"
    )


def drawbacks(runs, count=300):
    """Where a random sample does better."""
    rng, shares = np.random.default_rng(16), []
    said = (stated := replace(BASE, sharpen=3).draw(rng, LOG)[2]).argmax(axis=1)
    gold = (said + (rng.random(LOG) < 0.12)) % 4
    savings("a log whose probabilities say nothing about errors", answers_of(gold, stated), runs)
    for _ in range(runs):
        ours = picked(log := log_of(BASE, rng), rng, (count,))
        samples = (equal_chances(ours[ours.labelled]), log[np.arange(count)])
        shares.append(
            [(log.stated >= (certify(x.stated, x.right, x.group, 0.95).threshold or 2)).mean() for x in samples]
        )
    ours, random = np.mean(shares, axis=0)
    print(f"A threshold from {count} picked labels acts on {ours:.0%} of cases, and from random ones on {random:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--recorded", type=Path, help="Lines with the keys noul and gold")
    parser.add_argument("--saved", type=Path, nargs="+", default=[], help="Runs in which every case has a label")
    parts = {part.__name__: part for part in (coverage, two_runs, guarantees, rechecks, drawbacks)}
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    options = parser.parse_args()
    if options.recorded:
        savings(options.recorded.name, recorded(options.recorded), 2 * options.runs)
    for path in options.saved:
        savings(path.name, read_table(Run(path)).baseline, 2 * options.runs)
    for name in options.only:
        parts[name](options.runs // 2 if name == "guarantees" else options.runs)


if __name__ == "__main__":
    main()
