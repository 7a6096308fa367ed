"""Ranks that admit ties, from simultaneous paired tests.

A model's best rank is 1 plus the number that beat it, and its worst is the last less the number that it beats. Unless
some test errs, every range holds its true rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import comb

from jevoss.analysis.comparison.paired_tests import excludes_zero
from jevoss.analysis.leaderboard.averages import Averages
from jevoss.analysis.leaderboard.cells import Cell
from jevoss.analysis.probing.evidence import FALSE_ALARMS
from jevoss.results.leaderboard import Rank
from jevoss.stats.intervals import Level


@dataclass(eq=False)
class Ranking:
    """Of the models on one figure, in one suite or on average."""

    cells: dict[str, Sequence[Cell]]
    """Those of each model that can be ranked: one, or one for each suite."""
    higher_is_better: bool
    weight: float
    """Of each of its tests, in sharing out the error rate."""
    wins: list[tuple[str, str]] = field(default_factory=list)
    """Each a winner and a loser."""

    @property
    def tests(self) -> int:
        return comb(len(self.cells), 2)

    def run_tests(self, alpha: float, averages: Averages) -> None:
        level, sign = Level(alpha / 2, averages.level.sequential), 1 if self.higher_is_better else -1
        for (a, of_a), (b, of_b) in combinations(self.cells.items(), 2):
            cells = list(zip(of_a, of_b, strict=True))
            test = averages.test([(x.rows, x.tested, y.tested) for x, y in cells if x.rows and x.tested and y.tested])
            gap = test.difference(averages.level)
            # A probe is tested on what exceeds noise, and a model must not win by being noisier.
            shown = sum((y.figure.value or 0) - (x.figure.value or 0) for x, y in cells)
            if excludes_zero(gap) and shown * (gap.value or 0) > 0 and test.significant(level):
                self.wins.append((b, a) if shown * sign > 0 else (a, b))

    def beaten_by(self, model: str) -> list[str]:
        """The models that this one beats."""
        return [loser for winner, loser in self.wins if winner == model]

    def rank(self, model: str) -> Rank | None:
        if model not in self.cells or (size := len(self.cells)) < 2:
            return None
        return Rank(1 + sum(loser == model for _, loser in self.wins), size - len(self.beaten_by(model)), size)


def run_tests(rankings: Sequence[Ranking], averages: Averages) -> None:
    """Weighted Bonferroni: the chance of any false ordering in all the `rankings` stays at `FALSE_ALARMS`."""
    total = sum(ranking.weight * ranking.tests for ranking in rankings)
    for ranking in rankings:
        if ranking.tests:
            ranking.run_tests(FALSE_ALARMS * ranking.weight / total, averages)
