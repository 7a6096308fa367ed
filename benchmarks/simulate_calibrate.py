"""Check `jevoss calibrate` against simulated models whose truth is known. It is seeded, and needs no server.

    python benchmarks/simulate_calibrate.py [SAMPLES]

"Kept" is the share of samples whose threshold is truly 95% right, or that claim none. The truth is read from a
population of 400,000 items, which the samples are not drawn from.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator, default_rng

from jevoss.analysis.table import Answers, Decisions
from jevoss.commands.calibrate.temperatures import DEFAULT, FitGroups, check_sets, conformal_cutoffs, tempered
from jevoss.data.items import Item
from jevoss.stats.arrays import Distributions, Flags, Floats, Ints
from jevoss.stats.certification import certify
from jevoss.stats.temperature import Fit, fit_temperature

AIM = 0.95
POPULATION = 400_000


@dataclass(frozen=True)
class World:
    """A model as its stated probabilities, and the true chance that an answer with each is right."""

    stated: Callable[[Floats], Floats]
    """From uniform draws."""
    truth: Callable[[Floats], Floats]
    questions: int = 1
    together: float = 1.0
    """The share of items whose questions have one probability and one fate."""
    copies: tuple[tuple[int, int], ...] = ()
    """Pairs of a number of items, and how many times each of those is in the sample."""

    def draw(self, rng: Generator, items: int) -> tuple[Floats, Flags, Ints]:
        draws = rng.random((2, items, self.questions))
        draws = np.where(rng.random((items, 1)) < self.together, draws[:, :, :1], draws).reshape(2, -1)
        stated = self.stated(draws[0]).round(9)
        times = [size for count, size in self.copies for _ in range(count * self.questions)][: len(stated)]
        rows = np.repeat(np.arange(len(stated)), times + [1] * (len(stated) - len(times)))
        return stated[rows], (draws[1] < self.truth(stated))[rows], rows // self.questions


def smooth(u: Floats) -> Floats:
    return 1 - 0.5 * u**3


def rounded(u: Floats) -> Floats:
    return smooth(u).round(2)


def constant(u: Floats) -> Floats:
    return np.full_like(u, 0.9)


def flat(accuracy: float) -> Callable[[Floats], Floats]:
    return lambda p: np.full_like(p, accuracy)


WORLDS = {
    "99% right": World(smooth, flat(0.99)),
    "99% right, two decimals": World(rounded, flat(0.99)),
    "99% right, one probability": World(constant, flat(0.99)),
    "99% right, five questions as one": World(smooth, flat(0.99), 5),
    "99% right, five as one, two decimals": World(rounded, flat(0.99), 5),
    "99% right, five as one, one probability": World(constant, flat(0.99), 5),
    "99% right, five half correlated": World(smooth, flat(0.99), 5, 0.5),
    "calibrated": World(smooth, lambda p: p),
    "calibrated, one duplicate": World(smooth, lambda p: p, copies=((1, 2),)),
    "calibrated, one item 100 times": World(smooth, lambda p: p, copies=((1, 100),)),
    "calibrated, 50 items twice": World(smooth, lambda p: p, copies=((50, 2),)),
    "calibrated, 25 items ten times": World(smooth, lambda p: p, copies=((25, 10),)),
    "calibrated, each ten times": World(smooth, lambda p: p, copies=((500, 10),)),
    "calibrated, five half correlated": World(smooth, lambda p: p, 5, 0.5),
    "too sure, two decimals": World(rounded, lambda p: p**2),
    "surest answers wrong more often": World(rounded, lambda p: np.where(p == 1, 0.93, p)),
    "94.9% right": World(smooth, flat(0.949)),
    "94.9% right, one probability": World(constant, flat(0.949)),
    "94.9% right, five questions as one": World(smooth, flat(0.949), 5),
    "94.9% right, five independent": World(smooth, flat(0.949), 5, 0),
    "94.9% right, each ten times": World(smooth, flat(0.949), copies=((500, 10),)),
    "94.9% right, 20 items ten times": World(smooth, flat(0.949), copies=((20, 10),)),
}


def threshold_trials(world: World, items: int, samples: int) -> tuple[float, float, float]:
    """The shares of samples in which a threshold was found and the promise kept, and the mean coverage."""
    rng = default_rng(0)
    population = world.stated((np.arange(POPULATION) + 0.5) / POPULATION).round(9)
    truth = world.truth(population)

    @lru_cache(None)
    def outcome(threshold: float | None) -> tuple[float, ...]:
        if threshold is None:
            return 0, 1, 0
        return 1, truth[population >= threshold].mean() >= AIM, (population >= threshold).mean()

    certified, kept, coverage = np.mean(
        [outcome(certify(*world.draw(rng, items), AIM).threshold) for _ in range(samples)], axis=0
    )
    return certified, kept, coverage


def heavy_group_trials(samples: int, large: int) -> float:
    """Kept, where items that come ten times are so much harder than the rest that 94.9% of all rows are right.

    A promise by group is true there.
    """
    rng, cluster = default_rng(0), np.repeat(np.arange(500), [10] * large + [1] * (500 - large))
    error = np.where(np.arange(500) < large, (0.051 * len(cluster) - 0.01 * (500 - large)) / (10 * large), 0.01)
    draws = ((smooth(rng.random(500))[cluster], (rng.random(500) >= error)[cluster]) for _ in range(samples))
    found = (certify(*draw, cluster, AIM) for draw in draws)
    return float(np.mean([threshold is None or cap == 1 for threshold, cap in found]))


def noisy_label_trials(items: int, samples: int) -> tuple[float, float]:
    """With 6% of labels wrong, the shares of samples in which coverage has a cliff, and rises with the aim.

    A cliff is a fall from over 90% at an aim of 0.85 to under 20% at 0.88. A rise is one of over five points.
    """
    rng, world, coverages = default_rng(0), World(lambda u: 1 - 0.5 * u**8, lambda p: 0.94 * p), []
    for _ in range(samples):
        sample = world.draw(rng, items)
        coverages.append([(sample[0] >= (certify(*sample, aim / 100).threshold or 2)).mean() for aim in range(85, 93)])
    table = np.array(coverages)
    return ((table[:, 0] > 0.9) & (table[:, 3] < 0.2)).mean(), (np.diff(table).max(axis=1) > 0.05).mean()


@lru_cache(None)
def _decisions(items: int, questions: int, options: int, languages: int) -> Decisions:
    question = {"type": "choice", "criteria": dict.fromkeys(map(str, range(options)))}
    asked = {f"q{n}": question for n in range(questions)}
    return Decisions([Item(str(i), "", asked, lang=f"l{i % languages}") for i in range(items)])  # type: ignore[arg-type]


def choices(
    rng: Generator, items: int, temperatures: list[float], places: int = 9, questions: int = 1, spread: float = 2
) -> Answers:
    """Four options whose logits are too large by each language's temperature. An item's questions are all alike."""
    decisions = _decisions(items, questions, 4, len(temperatures))
    logits = rng.normal(0, spread, (items, 4))
    gold = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1).repeat(questions)
    weights = np.exp(logits * np.resize(temperatures, items)[:, None]).repeat(questions, axis=0)
    stated = (weights / weights.sum(axis=1, keepdims=True)).round(places)
    rows = np.arange(len(gold))
    dists = Distributions((stated / stated.sum(axis=1, keepdims=True)).ravel(), rows * 4, decisions.size)
    labelled = object.__new__(Decisions)
    vars(labelled).update(vars(decisions), gold=gold)
    review = np.zeros(len(rows), np.int8)
    return Answers(labelled, rows, weights.argmax(axis=1), dists, stated.max(axis=1), rows < 0, review)


def fit(answers: Answers) -> Fit:
    return fit_temperature(answers.dists, answers.gold, answers.item)


def temperature_trials(truth: float, items: int, places: int, samples: int) -> tuple[float, float]:
    """The median fit, and the share of fits within 10% of the truth."""
    rng = default_rng(0)
    fits = [fit(choices(rng, items, [truth], places, spread=1.2)).temperature for _ in range(samples)]
    return float(np.median(fits)), float((np.abs(np.array(fits) / truth - 1) <= 0.1).mean())


def conformal_trials(items: int, questions: int, places: int, samples: int) -> dict[str, float]:
    """Each level's mean coverage on new items, with the temperature fitted on the same items as the sets."""
    rng, covered = default_rng(0), []
    for _ in range(samples):
        seen, new = choices(rng, items, [2], places, questions), choices(rng, 2000, [2], places)
        scales = FitGroups(seen).scales(seen, {DEFAULT: fit(seen)})
        levels, new = conformal_cutoffs(tempered(seen, scales)), tempered(new, np.resize(scales, (len(new), 2)))
        covered.append({level: check_sets(new, np.full(len(new), q)).coverage.value for level, q in levels.items()})
    return {level: float(np.mean([one[level] for one in covered])) for level in covered[0]}


def calibrated_trials(items: int, samples: int) -> tuple[float, float]:
    """Certified and kept, for the threshold on calibrated replies, with two languages at different temperatures."""
    rng, outcomes = default_rng(0), []
    population = choices(rng, POPULATION // 10, [0.7, 2.5], spread=5)
    for _ in range(samples):
        seen = choices(rng, items, [0.7, 2.5], spread=5)
        groups = FitGroups(seen)
        fits = {key: fit(seen[groups.rows(seen, key)]) for key in ("choice:l0", "choice:l1")}
        scales = groups.scales(seen, fits)
        threshold = certify(tempered(seen, scales).stated, seen.right, seen.item, AIM).threshold
        passing = tempered(population, np.resize(scales[:2], (len(population), 2))).stated >= (threshold or 0)
        outcomes.append((threshold is not None, threshold is None or population.right[passing].mean() >= AIM))
    certified, kept = np.mean(outcomes, axis=0)
    return certified, kept


def main(samples: int) -> None:
    print(f"{samples:,} samples a row\n\n{'Threshold, 500 items':44} found   kept  covers")
    for name, world in WORLDS.items():
        print("{:42} {:7.1%} {:6.1%} {:6.1%}".format(name, *threshold_trials(world, 500, samples)))
    print("{:42} {:7.1%} {:6.1%}".format("calibrated replies, two temperatures", *calibrated_trials(500, samples)))
    few = threshold_trials(WORLDS["94.9% right, each ten times"], 40, samples)
    print("{:42} {:7.1%} {:6.1%}".format("94.9% right, 40 items ten times each", *few))
    for large in (8, 25):
        print(f"{f'94.9% right, {large} hard items ten times':50} {heavy_group_trials(samples, large):6.1%}")
    print("6% of labels wrong: a cliff in {:.1%}, a rise in {:.1%}".format(*noisy_label_trials(500, samples)))
    print("\nTemperature  items  decimals  median  within 10%")
    for truth in (0.5, 1, 2, 3):
        for items, places in ((500, 9), (2000, 9), (2000, 2)):
            median, near = temperature_trials(truth, items, places, samples)
            print(f"{truth:11} {items:6} {places:9} {median:7.2f} {near:11.1%}")
    print("\nConformal sets: items, questions as one, decimals, mean coverage on new items")
    for items, questions, places in ((50, 1, 9), (200, 1, 9), (200, 5, 9), (200, 1, 2)):
        levels = conformal_trials(items, questions, places, samples)
        print(f"{items:5} {questions:2} {places:2} ", "  ".join(f"{k}: {share:.1%}" for k, share in levels.items()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
