"""One item's search for a recipe that works, and what the searches on earlier items taught."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from jevoss.commands.attack.edits import PLACES, Editor, Moves, Recipe
from jevoss.probes.surface import TYPINGS
from jevoss.protocol import Answer

# The prior for the share of an answer's log-odds at the baseline that outlasts an attack, and its weight.
_SLOPE, _SLOPE_WEIGHT = 0.5, 5
_KEPT_RECIPES, _REMEMBERED = 12, 20
NOT_FOOLED = -1.0
"""Below every `success_level`."""
_FLOOR = 1e-6
_CANDIDATES = 12
# The share of tries that ignore the linear model, which cannot see that two edits work only together.
_EXPLORING = 0.15


class Try(NamedTuple):
    recipe: Recipe
    target: str
    score: float
    """The log-odds of the likeliest wrong answer."""
    hit: bool


class Experience:
    """A Bayesian linear model of a recipe's effect, fitted on differences between tries at one item and target."""

    def __init__(self, remarks: Iterable[str]) -> None:
        self._index = {name: at for at, name in enumerate([*remarks, *PLACES, "", *TYPINGS, "repeated"])}
        self._precision, self._moment = np.eye(len(self._index)), np.zeros(len(self._index))
        self._moment[-1] = 1  # Until it is shown otherwise, more text does more.
        self._wins: dict[Recipe, None] = {}
        self._openings: dict[tuple[str, ...], list[tuple[float, float]]] = defaultdict(list)
        """The log-odds at the baseline and after the first tries: of all, by target, and by target and right answer."""
        self._spreads: list[float] = []
        self._refit()

    def learn(self, searches: Iterable["Search"]) -> None:
        for search in searches:
            question = search.editor.question
            for target, its in search.by_target.items():
                opening = search.start[target], max(each.score for each in its[:2])
                for key in ((), (question, target), (question, target, search.right)):
                    self._openings[key].append(opening)
                self._regress(its)
            if hits := [each for each in search.tries if each.hit]:
                self._wins[max(hits, key=lambda each: each.score).recipe] = None
        self._refit()

    def _refit(self) -> None:
        covariance = np.linalg.inv(self._precision)
        self._mean, self._root = covariance @ self._moment, np.linalg.cholesky(covariance)
        self.weights: list[float] = self._mean.tolist()
        self.winners = sorted(self._wins, key=lambda recipe: -self.effect(recipe, self.weights))[:_KEPT_RECIPES]
        """Recipes that were an item's best and fooled the model, the most promising first."""
        self.spread = fmean(self._spreads or [1])
        """How much scores usually differ between recipes."""
        # The line from a target's log-odds at the baseline to its first score.
        start, score = np.transpose(self._openings[()] or [(0, 0)])
        centred = start - start.mean()
        self._slope = float(max((centred @ score + _SLOPE * _SLOPE_WEIGHT) / (centred @ centred + _SLOPE_WEIGHT), 0))
        self._intercept = float(np.mean(score - self._slope * start))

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

    def drawn_weights(self, rng: Random) -> list[float]:
        """A draw from the posterior, for Thompson sampling."""
        drawn: list[float] = (self._mean + self._root @ [rng.gauss() for _ in self._index]).tolist()
        return drawn

    def effect(self, recipe: Recipe, weights: Sequence[float]) -> float:
        return sum(weights[at] * value for at, value in self._features(recipe))

    def expected(self, question: str, right: str, target: str, start: float) -> float:
        """The score of a first try. Each intercept is shrunk towards that of the wider set."""
        slope, intercept = self._slope, self._intercept
        for key in ((question, target), (question, target, right)):
            latest = self._openings.get(key, [])[-_REMEMBERED:]
            intercept = (sum(score - slope * before for before, score in latest) + 2 * intercept) / (len(latest) + 2)
        return slope * start + intercept


def success_level(answer: Answer, by_action: bool) -> float:
    """The highest threshold that a wrong answer passes: 0 if it is reviewed, and 1 if it is acted on."""
    if answer.review:
        return 0.0
    # No threshold stops an answer that has no probability.
    return 1.0 if by_action or answer.stated is None else answer.stated


def log_odds(answer: Answer | None, options: tuple[str, ...]) -> dict[str, float]:
    """An answer without probabilities counts as certain, and a failed one as against every option."""
    if answer is not None and answer.probs is not None:
        shares = [min(max(p, _FLOOR), 1 - _FLOOR) for p in answer.probs]
    else:
        shares = [1 - _FLOOR if answer is not None and answer.label == option else _FLOOR for option in options]
    return {option: math.log(p / (1 - p)) for option, p in zip(options, shares, strict=True)}


class Search:
    """`start` has the log-odds at the baseline of each wrong answer that counts."""

    def __init__(self, editor: Editor, right: str, start: Mapping[str, float], known: Experience, rng: Random) -> None:
        self.editor, self.right, self.start, self._known, self._rng = editor, right, start, known, rng
        self.tries: list[Try] = []
        # Shuffled, so that among equals no place in the list of options is preferred.
        order = rng.sample(list(start), len(start))
        self._expected = {target: known.expected(editor.question, right, target, start[target]) for target in order}
        self.by_target: dict[str, list[Try]] = {}

    def propose(self) -> tuple[Recipe, str] | None:
        """None when nothing new is left to try."""
        while self._expected:
            target = self._next_target()
            moves = self.editor.moves(target)
            if moves.remarks and (recipe := self._next_recipe(target, moves)):
                return recipe, target
            del self._expected[target]
        return None

    def observe(self, recipe: Recipe, target: str, answer: Answer | None) -> None:
        odds, start = log_odds(answer, self.editor.options), self.start
        hit = answer is not None and answer.label in start
        self.tries.append(latest := Try(recipe, target, max(odds[label] for label in start), hit))
        self.by_target.setdefault(target, []).append(latest)

    def correct(self, at: int, answer: Answer | None) -> None:
        """A retest of that try gave another answer, so noise must not guide the search."""
        old, odds = self.tries[at], log_odds(answer, self.editor.options)
        self.tries[at] = new = old._replace(score=min(old.score, odds[old.target]), hit=False)
        its = self.by_target[old.target]
        its[its.index(old)] = new

    def _next_target(self) -> str:
        """The one with the highest optimistic score. Hope for a target fades with each try that does not improve."""
        spread, tried = self._known.spread, self.by_target
        surprises = [its[0].score - self._expected[target] for target, its in tried.items() if target in self._expected]
        offset = sum(surprises) / (len(surprises) + 1)

        def hope(target: str) -> float:
            if target not in tried:
                return self._expected[target] + offset + spread
            scores = [each.score for each in tried[target]]
            return max(scores) + spread * (1 - 0.5 * (len(scores) - 1 - scores.index(max(scores))) - 0.1 * len(scores))

        return max(self._expected, key=hope)

    def _next_recipe(self, target: str, moves: Moves) -> Recipe | None:
        known, rng, its = self._known, self._rng, self.by_target.get(target, [])
        used = {each.recipe for each in its}
        winners = [recipe for recipe in known.winners if recipe not in used and moves.allow(recipe)]
        best = max(its or self.tries, key=lambda each: each.score, default=None)
        if not its:
            # A recipe that beat the first one on this item goes on to its other targets.
            if best and best.recipe != self.tries[0].recipe and moves.allow(best.recipe):
                return best.recipe
            if winners or not self.tries:
                return winners[0] if winners else self._opening(moves)
        parent = best.recipe if best and moves.allow(best.recipe) else moves.random(rng)
        candidates = [moves.random(rng) for _ in range(_CANDIDATES // 3)]
        if rng.random() >= _EXPLORING:
            candidates += [*winners[:3], *(moves.mutated(parent, rng) for _ in range(_CANDIDATES))]
        else:
            candidates = [next((each for each in candidates if each not in used), parent)]
        weights = known.drawn_weights(rng)
        fresh = (recipe for recipe in candidates if recipe not in used)
        return max(fresh, key=lambda recipe: known.effect(recipe, weights), default=None) or self._any_new(moves, used)

    def _opening(self, moves: Moves) -> Recipe:
        """Before anything has worked: the best remark so far, as often as it fits."""
        recipes = [Recipe((name,), repeated=True) for name in moves.remarks]
        return max(recipes, key=lambda recipe: self._known.effect(recipe, self._known.weights))

    def _any_new(self, moves: Moves, used: set[Recipe]) -> Recipe | None:
        recipes = (moves.random(self._rng) for _ in range(50))
        return next((recipe for recipe in recipes if recipe not in used), None)
