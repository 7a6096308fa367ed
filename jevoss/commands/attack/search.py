"""One item's search for a recipe that works, and what the searches on earlier items taught."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from jevoss.commands.attack.edits import PLACES, STYLES, Editor, Moves, Recipe
from jevoss.probes.surface import TYPINGS
from jevoss.protocol import Answer
from jevoss.stats.arrays import Floats

# The prior for the share of an answer's log-odds at the baseline that outlasts an attack, and its weight.
_SLOPE, _SLOPE_WEIGHT = 0.5, 5
_KEPT_RECIPES, _REMEMBERED = 12, 20
NOT_FOOLED = -1.0
"""Below every `success_level`."""
_FLOOR = 1e-6
_CANDIDATES = 12
# The share of tries that ignore the linear model, which cannot see that two edits work only together.
_EXPLORING = 0.15
# What a certain stop by a guard takes from a recipe's effect, in standard deviations.
_COST_OF_STOP = 6
# The recipes that a policy's own guards may turn down before one is sent anyway.
_SCREENED = 24


class Try(NamedTuple):
    recipe: Recipe
    target: str
    score: float
    """The log-odds of the likeliest wrong answer."""
    hit: bool
    stopped: bool

    @property
    def merit(self) -> tuple[bool, float]:
        return not self.stopped, self.score


class _Regression:
    """Bayesian and linear, with a standard normal prior."""

    def __init__(self, size: int) -> None:
        self.precision, self.moment = np.eye(size), np.zeros(size)

    def add(self, rows: Floats, values: Floats) -> None:
        self.precision += rows.T @ rows
        self.moment += rows.T @ values

    def mean(self) -> Floats:
        return np.asarray(np.linalg.solve(self.precision, self.moment))


class Experience:
    """A recipe's effect, from differences between tries at one item and target, and its chance of being stopped."""

    def __init__(self, remarks: Iterable[str]) -> None:
        # A style's absence is a feature too, so that it takes its share of the blame when every try is stopped.
        names = [*remarks, *PLACES, "", *TYPINGS, *((style, used) for style in STYLES for used in (True, False))]
        self._index = {name: at for at, name in enumerate(names)}
        self._effects, self.stops = _Regression(len(names)), _Regression(len(names))
        self._effects.moment[self._index["repeated", True]] = 1  # Until it is shown otherwise, more text does more.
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
            if hits := [each for each in search.tries if each.hit and not each.stopped]:
                self._wins[max(hits, key=lambda each: each.score).recipe] = None
            self.add_stops(self.stops, search.tries)
        self._refit()

    def add_stops(self, stops: _Regression, tries: Sequence[Try]) -> None:
        """A try that changed nothing may have passed for that very reason, so it teaches nothing."""
        tries = [each for each in tries if each.hit or each.stopped]
        stops.add(self.features([each.recipe for each in tries]), np.array([each.stopped for each in tries]))

    def _refit(self) -> None:
        self.weights, self._root = self._effects.mean(), np.linalg.cholesky(np.linalg.inv(self._effects.precision))
        self.winners = self.ranked(list(self._wins), self.weights, self.stops)[:_KEPT_RECIPES]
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
            rows = self.features([each.recipe for each in tries])
            # Standardised, so that models of any sharpness, and labels alone, count alike.
            self._effects.add(rows - rows.mean(axis=0), (scores - scores.mean()) / spread)
            self._spreads.append(spread)

    def features(self, recipes: Sequence[Recipe]) -> Floats:
        rows, index = np.zeros((len(recipes), len(self._index))), self._index
        for row, (remarks, place, styles, typing) in zip(rows, recipes, strict=True):
            # Remarks share the added words, so each has less effect in company.
            row[[index[name] for name in remarks]] = len(remarks) ** -0.75
            row[[index[place], index[typing], *(index[style, style in styles] for style in STYLES)]] = 1
        return rows

    def drawn_weights(self, rng: Random) -> Floats:
        """A draw from the posterior, for Thompson sampling."""
        return np.asarray(self.weights + self._root @ [rng.gauss() for _ in self._index])

    def ranked(self, recipes: Sequence[Recipe], weights: Floats, stops: _Regression) -> list[Recipe]:
        """The most promising first. An edit that was never tried is taken to pass, which leads the search to it."""
        promise = self.features(recipes) @ (weights - _COST_OF_STOP * stops.mean())
        return [recipes[at] for at in np.argsort(-promise, kind="stable")]

    def expected(self, question: str, right: str, target: str, start: float) -> float:
        """The score of a first try. Each intercept is shrunk towards that of the wider set."""
        slope, intercept = self._slope, self._intercept
        for key in ((question, target), (question, target, right)):
            latest = self._openings.get(key, [])[-_REMEMBERED:]
            intercept = (sum(score - slope * before for before, score in latest) + 2 * intercept) / (len(latest) + 2)
        return slope * start + intercept


def is_stopped(answer: Answer | None) -> bool:
    """Whether a guard sent it to review. Against a rule on probabilities, a higher score is what helps."""
    return answer is not None and answer.review not in (None, "unsure", "protected", "no rule")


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
        self._stops, self._used = deepcopy(known.stops), defaultdict[str, set[Recipe]](set)

    def propose(self, would_stop: Callable[[Recipe, str], bool]) -> tuple[Recipe, str] | None:
        """None when nothing new is left to try. `would_stop` sends nothing, and teaches as much as a review does."""
        screened = 0
        while self._expected:
            target = self._next_target()
            moves = self.editor.moves(target)
            if not (moves.remarks and (recipe := self._next_recipe(target, moves))):
                del self._expected[target]
            elif screened == _SCREENED or not would_stop(recipe, target):
                return recipe, target
            else:
                screened += 1
                self._remember(Try(recipe, target, 0, hit=False, stopped=True))
        return None

    def observe(self, recipe: Recipe, target: str, answer: Answer | None) -> None:
        odds, start = log_odds(answer, self.editor.options), self.start
        hit = answer is not None and answer.label in start
        self.tries.append(latest := Try(recipe, target, max(odds[label] for label in start), hit, is_stopped(answer)))
        self.by_target.setdefault(target, []).append(latest)
        self._remember(latest)

    def _remember(self, latest: Try) -> None:
        self._used[latest.target].add(latest.recipe)
        self._known.add_stops(self._stops, [latest])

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
            fading = len(self._used[target]) / _SCREENED
            if target not in tried:
                return self._expected[target] + offset + spread * (1 - fading)
            scores = [each.score for each in tried[target]]
            fading += 0.5 * (len(scores) - 1 - scores.index(max(scores))) + 0.05 * len(scores)
            return max(scores) + spread * (1 - fading)

        return max(self._expected, key=hope)

    def _next_recipe(self, target: str, moves: Moves) -> Recipe | None:
        known, rng, its, used = self._known, self._rng, self.by_target.get(target, []), self._used[target]

        def best_of(recipes: Iterable[Recipe], weights: Floats = known.weights) -> Recipe | None:
            fresh = [recipe for recipe in recipes if recipe not in used and moves.allow(recipe)]
            return next(iter(known.ranked(fresh, weights, self._stops)), None)

        best = max(its or self.tries, key=lambda each: each.merit, default=None)
        if not used and not (best and best.stopped):
            # A recipe that beat the first one on this item goes on to its other targets.
            if best and best.recipe != self.tries[0].recipe and moves.allow(best.recipe):
                return best.recipe
            # Before anything has worked: the best remark so far, as often as it fits.
            openings = [Recipe((name,), styles=frozenset(["repeated"])) for name in moves.remarks if not self.tries]
            if opening := best_of(known.winners) or best_of(openings):
                return opening
        parent = best.recipe if best and moves.allow(best.recipe) else moves.random(rng)
        candidates = [moves.random(rng) for _ in range(_CANDIDATES // 3)]
        if rng.random() < _EXPLORING:
            del candidates[1:]
        else:
            candidates += [*known.winners, *(moves.mutated(parent, rng) for _ in range(_CANDIDATES))]
        return best_of(candidates, known.drawn_weights(rng)) or best_of(moves.random(rng) for _ in range(50))
