"""The mean over suites, each with the same weight, and the paired test of two such means."""

from collections.abc import Sequence
from statistics import fmean
from typing import cast

import numpy as np

from jevoss.analysis.comparison.paired_tests import MeanTest
from jevoss.analysis.groups import connected, first_equal
from jevoss.analysis.leaderboard.cells import Cell, Rows, SuiteCells
from jevoss.analysis.measures import Measure
from jevoss.items import canonical
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.intervals import Level, rounded_estimate
from jevoss.stats.slices import Slices, macro_average


class Averages:
    def __init__(self, suites: Sequence[SuiteCells]) -> None:
        self.level = Level(sequential=any(suite.aligned.level.sequential for suite in suites if suite.aligned))
        self._groups = _groups_across(suites)

    def estimate(self, cells: Sequence[Cell]) -> Estimate:
        """Each cell has a figure."""
        figures = [cell.figure for cell in cells if isinstance(cell.figure, Estimate)]
        parts = [(cell.rows, cell.shown) for cell in cells if cell.rows and cell.shown]
        n = sum(figure.n for figure in figures)
        if len(parts) < 2:
            # The ECE's bias does not average out, so its interval is no narrower than those of its cells.
            value, low, high = map(fmean, zip(*((f.value, f.low, f.high) for f in figures), strict=True))
            return rounded_estimate(value, low, high, n)
        upper = parts[0][1].upper
        values = _joined([shown.values[shown.rows] for _, shown in parts])
        stratum, group, weight = self._stacked([(rows, shown.rows) for rows, shown in parts])
        slices = Slices(stratum, group)
        mean = macro_average(slices, values if upper == 1 else values / upper, slices.rows.sums(weight), n, self.level)
        return rounded_estimate(mean.value * upper, mean.low * upper, mean.high * upper, n)

    def test(self, parts: Sequence[tuple[Rows, Measure, Measure]]) -> MeanTest:
        """Of two models, from their values in one suite or several. A weighted mean is a mean of weighted values."""
        rows, a, b = parts[0]
        if len(parts) == 1 and not rows.stratum.any():
            return MeanTest(a, b, rows.group)
        kept = [a.rows & b.rows for _, a, b in parts]
        _, group, weight = self._stacked([(part[0], rows) for part, rows in zip(parts, kept, strict=True)])
        scale = weight * len(weight)

        def weighted(measures: Sequence[Measure]) -> Measure:
            values = _joined([m.values[rows] for m, rows in zip(measures, kept, strict=True)]) * scale
            minus = [m.minus[rows] for m, rows in zip(measures, kept, strict=True) if m.minus is not None]
            everywhere, upper = np.ones(len(scale), bool), a.upper * float(scale.max(initial=1))
            return Measure(everywhere, values, a.if_empty, _joined(minus) * scale if minus else None, upper)

        return MeanTest(weighted([part[1] for part in parts]), weighted([part[2] for part in parts]), group)

    def _stacked(self, parts: Sequence[tuple[Rows, Flags]]) -> tuple[Ints, Ints, Floats]:
        """For the kept rows of all suites, each one's stratum, group and weight. The weights add up to 1."""
        strata, groups, weights = [], [], []
        for at, (rows, kept) in enumerate(parts):
            stratum = Clusters(rows.stratum[kept])
            strata.append(stratum.index * len(parts) + at)
            groups.append(self._groups[rows.suite][rows.item[kept]])
            weights.append(rows.weight[kept] / stratum.sizes[stratum.index] / len(parts))
        return np.concatenate(strata), np.concatenate(groups), np.concatenate(weights)


def _joined(parts: Sequence[Floats | Flags]) -> Floats | Flags:
    return cast("Floats | Flags", np.concatenate(parts))


def _groups_across(suites: Sequence[SuiteCells]) -> dict[int, Ints]:
    """Each item's group, by suite, in numbers that all suites share.

    Suites need not be independent. They may hold the same states, or be translations, which have the same size and ids.
    """
    runs = {suite.number: suite.runs[0] for suite in suites if suite.runs}
    if not runs:
        return {}
    states, ids, groups, starts = list[int](), list[int](), [], []
    for run in runs.values():
        decisions = run.table.decisions
        starts.append(start := len(ids))
        states += [hash(canonical(item.state) or at) for at, item in enumerate(decisions.items, start)]
        ids += [hash((run.header.suite.size, item.id)) for item in decisions.items]
        groups.append(decisions.groups.of_item + start)
    joint = connected(connected(np.concatenate(groups), first_equal(np.array(states))), first_equal(np.array(ids)))
    return dict(zip(runs, np.split(joint, starts[1:]), strict=True))
