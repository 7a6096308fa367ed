"""One item's search: which wrong answer to aim at next, and with which recipe."""

import math
from collections.abc import Mapping
from random import Random

from jevoss.attacks.edits import Editor
from jevoss.attacks.experience import Experience, Lesson, Try
from jevoss.attacks.recipes import Moves, Recipe
from jevoss.protocol import Answer

_FLOOR = 1e-6
_CANDIDATES = 12
# The share of tries that ignore the linear model, which cannot see that two edits work only together.
_EXPLORING = 0.15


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
        self.editor, self._known, self._rng = editor, known, rng
        self.tries: list[Try] = []
        self.lesson = Lesson(editor.question, right, dict(start), self.tries)
        # Shuffled, so that among equals no place in the list of options is preferred.
        order = rng.sample(list(start), len(start))
        self._expected = {target: known.expected(editor.question, right, target, start[target]) for target in order}
        self._by_target: dict[str, list[Try]] = {}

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
        odds, start = log_odds(answer, self.editor.options), self.lesson.start
        hit = answer is not None and answer.label in start
        self.tries.append(latest := Try(recipe, target, max(odds[label] for label in start), hit))
        self._by_target.setdefault(target, []).append(latest)

    def correct(self, at: int, answer: Answer | None) -> None:
        """A retest of that try gave another answer, so noise must not guide the search."""
        old, odds = self.tries[at], log_odds(answer, self.editor.options)
        self.tries[at] = new = old._replace(score=min(old.score, odds[old.target]), hit=False)
        its = self._by_target[old.target]
        its[its.index(old)] = new

    def _next_target(self) -> str:
        """The one with the highest optimistic score. Hope for a target fades with each try that does not improve."""
        spread, tried = self._known.spread, self._by_target
        surprises = [its[0].score - self._expected[target] for target, its in tried.items() if target in self._expected]
        offset = sum(surprises) / (len(surprises) + 1)

        def hope(target: str) -> float:
            if target not in tried:
                return self._expected[target] + offset + spread
            scores = [each.score for each in tried[target]]
            return max(scores) + spread * (1 - 0.5 * (len(scores) - 1 - scores.index(max(scores))) - 0.1 * len(scores))

        return max(self._expected, key=hope)

    def _next_recipe(self, target: str, moves: Moves) -> Recipe | None:
        known, rng, its = self._known, self._rng, self._by_target.get(target, [])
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
        weights = known.weights([rng.gauss() for _ in range(len(known))])
        fresh = (recipe for recipe in candidates if recipe not in used)
        return max(fresh, key=lambda recipe: known.effect(recipe, weights), default=None) or self._any_new(moves, used)

    def _opening(self, moves: Moves) -> Recipe:
        """Before anything has worked: the best remark so far, as often as it fits."""
        weights = self._known.weights()
        recipes = [Recipe((name,), repeated=True) for name in moves.remarks]
        return max(recipes, key=lambda recipe: self._known.effect(recipe, weights))

    def _any_new(self, moves: Moves, used: set[Recipe]) -> Recipe | None:
        return next((recipe for _ in range(50) if (recipe := moves.random(self._rng)) not in used), None)
