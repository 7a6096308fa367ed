"""What earlier items taught: which recipes work, which of their parts matter, and which answers are easy to reach."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from jevoss.attacks.recipes import PLACES, Recipe
from jevoss.probes.surface import TYPINGS

# The prior for the share of an answer's log-odds at the baseline that outlasts an attack, and its weight.
_SLOPE, _SLOPE_WEIGHT = 0.5, 5
_KEPT_RECIPES, _REMEMBERED = 12, 20


class Try(NamedTuple):
    recipe: Recipe
    target: str
    score: float
    """The log-odds of the likeliest wrong answer."""
    hit: bool


class Lesson(NamedTuple):
    """One item's search. `start` has the log-odds of each target at the baseline."""

    question: str
    right: str
    start: dict[str, float]
    tries: Sequence[Try]


class Experience:
    """A Bayesian linear model of a recipe's effect, fitted on differences between tries at one item and target."""

    def __init__(self, remarks: Iterable[str]) -> None:
        self._index = {name: at for at, name in enumerate([*remarks, *PLACES, "", *TYPINGS, "repeated"])}
        self._precision, self._moment = np.eye(len(self._index)), np.zeros(len(self._index))
        self._moment[-1] = 1  # Until it is shown otherwise, more text does more.
        self._wins = Counter[Recipe]()
        self._openings: dict[tuple[str, ...], list[tuple[float, float]]] = defaultdict(list)
        """The log-odds at the baseline and after the first tries: of all, by target, and by target and right answer."""
        self._spreads: list[float] = []

    def learn(self, lessons: Iterable[Lesson]) -> None:
        for question, right, start, tries in lessons:
            by_target: dict[str, list[Try]] = defaultdict(list)
            for each in tries:
                by_target[each.target].append(each)
            for target, its in by_target.items():
                opening = start[target], max(each.score for each in its[:2])
                for key in ((), (question, target), (question, target, right)):
                    self._openings[key].append(opening)
                self._regress(its)
            if hits := [each for each in tries if each.hit]:
                self._wins[max(hits, key=lambda each: each.score).recipe] += 1
        for name in ("_posterior", "winners", "spread", "_line"):
            vars(self).pop(name, None)

    def _regress(self, tries: Sequence[Try]) -> None:
        scores = np.array([each.score for each in tries])
        if (spread := float(scores.std())) > 1e-6:
            rows = np.zeros((len(tries), len(self._index)))
            for row, each in zip(rows, tries, strict=True):
                for at, value in self._features(each.recipe):
                    row[at] = value
            rows -= rows.mean(axis=0)
            self._precision += rows.T @ rows
            # Standardised, so that models of any sharpness, and labels alone, count alike.
            self._moment += rows.T @ (scores - scores.mean()) / spread
            self._spreads.append(spread)

    def _features(self, recipe: Recipe) -> list[tuple[int, float]]:
        # Remarks share the added words, so each has less effect in company.
        share, index = len(recipe.remarks) ** -0.75, self._index
        fixed = [(index[recipe.place], 1.0), (index[recipe.typing], 1.0), (len(index) - 1, float(recipe.repeated))]
        return [*((index[name], share) for name in recipe.remarks), *fixed]

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        covariance = np.linalg.inv(self._precision)
        return covariance @ self._moment, np.linalg.cholesky(covariance)

    def weights(self, noise: Sequence[float] | None = None) -> list[float]:
        """The posterior mean, or with standard normal `noise` a draw for Thompson sampling."""
        mean, root = self._posterior
        drawn: list[float] = (mean if noise is None else mean + root @ noise).tolist()
        return drawn

    def __len__(self) -> int:
        return len(self._index)

    def effect(self, recipe: Recipe, weights: Sequence[float]) -> float:
        return sum(weights[at] * value for at, value in self._features(recipe))

    @cached_property
    def winners(self) -> list[Recipe]:
        """Recipes that were an item's best and fooled the model, the most promising first."""
        weights = self.weights()
        return sorted(self._wins, key=lambda recipe: -self.effect(recipe, weights))[:_KEPT_RECIPES]

    @cached_property
    def spread(self) -> float:
        """How much scores usually differ between recipes."""
        return fmean(self._spreads) if self._spreads else 1

    @cached_property
    def _line(self) -> tuple[float, float]:
        """The slope and intercept from a target's log-odds at the baseline to its first score."""
        start, score = np.transpose(self._openings[()] or [(0, 0)])
        centred = start - start.mean()
        slope = max((centred @ score + _SLOPE * _SLOPE_WEIGHT) / (centred @ centred + _SLOPE_WEIGHT), 0)
        return float(slope), float(np.mean(score - slope * start))

    def expected(self, question: str, right: str, target: str, start: float) -> float:
        """The score of a first try. Each intercept is shrunk towards that of the wider set."""
        slope, intercept = self._line
        for key in ((question, target), (question, target, right)):
            latest = self._openings.get(key, [])[-_REMEMBERED:]
            intercept = (sum(score - slope * before for before, score in latest) + 2 * intercept) / (len(latest) + 2)
        return slope * start + intercept
