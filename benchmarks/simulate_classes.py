"""How often the intervals by class, question and segment hold the truth, and how often a claim about a class is false.

    python -m benchmarks.simulate_classes

A simulated model is right with a known chance on each decision, and states the exact probability of its answer. The
truth comes from scikit-learn and NumPy on a million items. The real analysis runs on each sample.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from jevoss.analysis.classes import ClassTable, lost_classes
from jevoss.analysis.metrics import metrics
from jevoss.analysis.table import Answers, Decisions, columns
from jevoss.commands.evaluate import breakdowns
from jevoss.data.items import Gold, Item
from jevoss.results.estimate import Estimate, figures_by_name
from jevoss.stats.arrays import Distributions
from jevoss.stats.intervals import FIXED

SURE = 0.8
SEGMENTS = (0.7, 0.2, 0.1)
BALANCED, SKEWED, MANY = (0.25,) * 4, (0.6, 0.25, 0.1, 0.05), (1 / 77,) * 77


class Design(NamedTuple):
    name: str
    priors: tuple[tuple[float, ...], ...]
    """The shares of each question's classes. An item's questions tend to err together."""
    sizes: tuple[int, ...] = (100, 1000)
    group_sizes: tuple[int, ...] = (1,)
    """Each group draws its size from these."""
    copies: float = 1
    """The chance that a row is a copy of its group's first."""


DESIGNS = (
    Design("4 balanced classes", (BALANCED,)),
    Design("60/25/10/5", (SKEWED,)),
    Design("77 classes", (MANY,), (100, 1000, 3000)),
    Design("5 questions", (BALANCED, SKEWED, (0.5, 0.5), (0.8, 0.2), (0.2, 0.5, 0.3))),
    Design("Each text ten times", (SKEWED,), (400, 4000), (10,)),
    Design("Copies, 1 to 30 of each", (SKEWED,), (100, 1000), (1,) * 12 + (2, 2, 2, 3, 3, 5, 10, 30)),
    Design("Groups of 1 to 30, half alike", (SKEWED,), (100, 1000), (1, 1, 2, 2, 3, 5, 10, 30), 0.5),
)


class Sample:
    """With `uneven`, rarer classes are harder. A `power` under 1 makes the model overconfident."""

    def __init__(self, design: Design, n: int, rng: np.random.Generator, uneven: bool, power: float) -> None:
        sizes = rng.choice(design.group_sizes, round(n / np.mean(design.group_sizes)))
        self.group, self.design = np.repeat(np.arange(len(sizes)), sizes), design
        n = len(self.group)
        source = np.where(rng.random(n) < design.copies, (np.cumsum(sizes) - sizes)[self.group], np.arange(n))
        self.segment, luck = rng.choice(3, n, p=SEGMENTS)[source], rng.random(n)
        self.questions = []
        for prior in map(np.array, design.priors):
            k = len(prior)
            skill = np.linspace(1, 0.7 if uneven else 1, k)
            gold, ease = rng.choice(k, n, p=prior), 1 - 0.5 * rng.random(n) ** 3
            right = np.where(rng.random(n) < 0.5, luck, rng.random(n)) < ease * skill[gold]
            said = np.where(right, gold, (gold + rng.integers(1, k, n)) % k)
            hit = prior[said] * ease * skill[said]
            chance = hit / (hit + (1 - prior[said] - ease * (prior @ skill) + hit) / (k - 1))
            self.questions.append([column[source] for column in (gold, said, chance, chance**power)])

    def truth(self) -> dict[Any, float]:
        """By a figure's name, and where it is."""
        truth, pooled = dict[Any, float](), []
        for at, (prior, (gold, said, chance, p)) in enumerate(zip(self.design.priors, self.questions, strict=True)):
            precision, recall, f1, _ = precision_recall_fscore_support(gold, said)
            answered, rest = np.bincount(said), (1 - p) / (len(prior) - 1)
            by_class = {"recall": recall, "precision": precision, "f1": f1, "share_answered": answered / len(said)}
            for name, values in (by_class | {"overconfidence": np.bincount(said, p - chance) / answered}).items():
                truth |= {(name, f"q{at}", str(label)): value for label, value in enumerate(values)}
            brier = p**2 + (len(prior) - 1) * rest**2 + 1 - 2 * np.where(gold == said, p, rest)
            pooled.append(np.array([gold == said, brier, p, chance]))
            truth |= {(name, f"q{at}"): value for name, value in _overall(pooled[-1]).items()}
            truth |= {("balanced_accuracy", f"q{at}"): recall.mean(), ("macro_f1", f"q{at}"): f1.mean()}
        for name in ("balanced_accuracy", "macro_f1"):
            truth[name,] = np.mean([truth[name, f"q{at}"] for at in range(len(pooled))])
        # Segments are drawn by lot, so each has the overall figures.
        for name, value in _overall(np.hstack(pooled)).items():
            truth |= {(name,): value} | {(name, "segment", str(at)): value for at in range(len(SEGMENTS))}
        return truth

    def answers(self) -> Answers:
        questions: Any = {
            f"q{at}": {"type": "choice", "criteria": dict.fromkeys(map(str, range(len(prior))))}
            for at, prior in enumerate(self.design.priors)
        }
        gold, said, _, p = np.array(self.questions).transpose(1, 2, 0).reshape(4, len(self.group), -1)
        decisions = Decisions(
            [
                Item("", "", questions, targets, group=str(group), segments={"segment": str(segment)})
                for labels, group, segment in zip(gold.astype(int).tolist(), self.group, self.segment, strict=True)
                for targets in [{name: Gold(str(label)) for name, label in zip(questions, labels, strict=True)}]
            ]
        )
        label, p, size = said.ravel().astype(np.int64), p.ravel(), decisions.size
        pool, offset = np.repeat((1 - p) / (size - 1), size), np.cumsum(size) - size
        pool[offset + label] = p
        review = np.zeros(len(p), np.int8)
        return Answers(decisions, np.arange(len(p)), label, Distributions(pool, offset, size), p, p < 0, review)


def _overall(columns: Any) -> dict[str, float]:
    right, brier, p, chance = columns
    return {
        "accuracy": right.mean(),
        "brier": brier.mean(),
        "ece": np.abs(np.bincount(np.ceil(p * 10).astype(int), p - chance)).sum() / len(p),
        "share_sure": (p >= SURE).mean(),
        "accuracy_when_sure": right[p >= SURE].mean(),
        "overconfidence": (p - chance).mean(),
    }


def _figures(answers: Answers) -> Iterator[tuple[tuple[str, ...], Any]]:
    overall = metrics(answers, SURE, FIXED)
    yield (), overall
    if len(by_question := breakdowns.by_question(answers, overall, SURE, FIXED)) > 1:
        yield from (((question,), figures) for question, figures in by_question.items())
    for question, classes in ClassTable(answers, FIXED).figures().items():
        yield from (((question, label), figures) for label, figures in classes.items())
    for segment in breakdowns.segments(answers, columns(answers)["segment"], SURE, FIXED):
        yield ("segment", str(segment.value)), segment


def coverage(design: Design, n: int, runs: int, population: int = 10**6) -> dict[Any, float]:
    """For each interval that exists in half of the runs or more, in an overconfident model with uneven classes."""
    rng, held = np.random.default_rng(n), defaultdict(list)
    truth = Sample(design, population, rng, True, 0.7).truth()
    for _ in range(runs):
        for place, result in _figures(Sample(design, n, rng, True, 0.7).answers()):
            for name, figure in figures_by_name(result).items():
                if (key := (name, *place)) in truth and isinstance(figure, Estimate):
                    held[key].append(figure.low <= truth[key] <= figure.high)
    return {key: float(np.mean(hits)) for key, hits in held.items() if 2 * len(hits) >= runs}


def false_claims(design: Design, n: int, runs: int) -> tuple[float, float]:
    """How often a calibrated model with recalls of 61% or more is said to have a lost class; a slice that is off."""
    rng, claims = np.random.default_rng(n), []
    for _ in range(runs):
        table = ClassTable(answers := Sample(design, n, rng, True, 1).answers(), FIXED)
        claims.append([bool(lost_classes(table)), bool(breakdowns.miscalibrated(table, columns(answers)))])
    lost, miscalibrated = np.mean(claims, axis=0)
    return lost, miscalibrated


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print(
        "| Data | Items | Intervals | Mean coverage | Lowest | False lost class | False miscalibration | Lowest is of |"
    )
    for design in DESIGNS:
        for n in design.sizes:
            shares, (lost, miscalibrated) = coverage(design, n, runs), false_claims(design, n, runs)
            lowest = min(shares, key=shares.__getitem__)
            print(
                f"| {design.name} | {n:,} | {len(shares)} | {np.mean([*shares.values()]):.1%} | "
                f"{shares[lowest]:.1%} | {lost:.1%} | {miscalibrated:.1%} | {' '.join(lowest)} |",
                flush=True,
            )
