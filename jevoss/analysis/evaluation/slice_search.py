"""The slices that columns, pairs of them and the text's length can describe, and a scan for those with most errors."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from jevoss.analysis.evaluation.slicing import Column, columns
from jevoss.analysis.table import Answers
from jevoss.probes.states import texts
from jevoss.results.error_slices import Range
from jevoss.stats.arrays import Flags, Floats, Ints

FEWEST_ERRORS = 5
_LARGEST_SHARE = 0.75
# More errors are clearly more if their odds are this many times higher, and their rate this much.
_ODDS_RATIO, _SMALLEST_GAP = 1.5, 0.03
_QUANTILES = np.array([0.002, 0.01, *np.arange(1, 40) / 40, 0.99, 0.998])
_PAIR_QUANTILES = np.arange(1, 20) / 20
_PAIR_VALUES = 30
_ROUNDINGS = [Context(digits, ROUND_FLOOR) for digits in range(1, 18)]
# How much more log-likelihood than a plainer slice these need. Each unit also costs a share, for large runs.
_TWO_ENDS_PENALTY, _PAIR_PENALTY, _SHARE_PER_UNIT = 1, 3, 0.02


class Feature(NamedTuple):
    """Rows in numbered bins. Condition `i` holds in the bins from `start[i]` up to, but without, `stop[i]`."""

    column: str | None
    """None for the text's length."""
    bin: Ints
    start: Ints
    stop: Ints
    values: Sequence[str] = ()
    """The value of each bin, unless they are ranges."""
    edges: Sequence[float | None] = ()

    def holds(self, condition: int, widened: bool) -> Flags:
        start, stop = self.start[condition], self.stop[condition]
        if widened and self.edges:
            start, stop = start - 1, min(stop + 1, len(self.edges) - 1)
        inside: Flags = (self.bin >= start) & (self.bin < stop)
        return inside

    def range(self, condition: int) -> Range:
        return Range(self.edges[self.start[condition]], self.edges[self.stop[condition]])


class Family(NamedTuple):
    """All slices that take one condition from each of its features."""

    features: tuple[Feature, ...]
    penalty: float

    def totals(self, rows: Ints, quantities: Sequence[Floats]) -> Floats:
        """Each quantity's sum over `rows` in each slice, with an axis for each feature."""
        shape = [int(feature.stop.max()) + 2 for feature in self.features]
        cell = np.ravel_multi_index([feature.bin[rows] + 1 for feature in self.features], shape, mode="clip")
        totals = np.array([np.bincount(cell, each, math.prod(shape)) for each in quantities]).reshape(-1, *shape)
        for axis, feature in enumerate(self.features, 1):
            running = totals.cumsum(axis)
            totals = running.take(feature.stop, axis) - running.take(feature.start, axis)
        return np.asarray(totals, np.float64)


class Candidate(NamedTuple):
    """The best slice of a family."""

    conditions: list[tuple[Feature, int]]
    penalty: float
    evidence: float
    """The log-likelihood ratio for a higher error rate, as if rows were independent."""
    luck: float
    """By how much that exceeds the log of its family's mean ratio. The best of many slices is high by chance."""

    def score(self) -> float:
        return self.evidence - self.luck - self.penalty * (1 + _SHARE_PER_UNIT * self.evidence)

    def inside(self, widened: bool = False) -> Flags:
        """A `widened` range has one more bin at each end."""
        inside: Flags = np.logical_and.reduce([feature.holds(at, widened) for feature, at in self.conditions])
        return inside


def families_of(answers: Answers) -> list[Family]:
    """The plainest first. They depend on no answer and no label."""
    named = {name: column for name, column in columns(answers).items() if len(column.values) > 1}
    single = [_values(name, column) for name, column in named.items()]
    coarse = [_values(name, column, _PAIR_VALUES) for name, column in named.items()]
    numeric: dict[str | None, Floats] = {name: _numbers(column) for name, column in named.items()}
    bands = []
    for name, numbers in (numeric | {None: _lengths(answers)}).items():
        if len(known := np.sort(numbers[~np.isnan(numbers)])) and known[0] < known[-1]:
            cuts = _cuts(known, _QUANTILES)
            single.append(_ranges(name, numbers, cuts, two_ends=False))
            bands.append(_ranges(name, numbers, cuts, two_ends=True))
            coarse.append(_ranges(name, numbers, _cuts(known, _PAIR_QUANTILES), two_ends=False))
    pairs = [pair for pair in combinations(coarse, 2) if pair[0].column != pair[1].column]
    families = [Family((each,), 0) for each in single] + [Family((each,), _TWO_ENDS_PENALTY) for each in bands]
    families += [Family(pair, _PAIR_PENALTY) for pair in pairs]
    return [family for family in families if all(len(feature.start) for feature in family.features)]


def _values(name: str, column: Column, most: int | None = None) -> Feature:
    start = np.flatnonzero(np.bincount(column.key) >= FEWEST_ERRORS)[:most]
    return Feature(name, column.key, start, start + 1, column.values)


def _ranges(name: str | None, numbers: Floats, cuts: list[float], two_ends: bool) -> Feature:
    """NaN sorts after infinity, so it is in no range."""
    inner, last = np.arange(1, len(cuts) + 1), len(cuts) + 1
    if two_ends:
        start, stop = (inner[side] for side in np.nonzero(inner[:, np.newaxis] < inner))
    else:
        start, stop = np.append(inner, 0 * inner), np.append(0 * inner + last, inner)
    return Feature(name, np.searchsorted([*cuts, math.inf], numbers, "right"), start, stop, (), [None, *cuts, None])


def _cuts(ordered: Floats, quantiles: Floats) -> list[float]:
    """A round number near each quantile, with some of the `ordered` numbers on both sides of it."""
    midpoints = np.convolve([0, *quantiles, 1], [0.5, 0.5], "valid")
    ends = ordered[(midpoints * len(ordered)).astype(int)]
    low, high = ends[:-1], ends[1:]
    low = np.minimum(low, ordered[np.searchsorted(ordered, ordered[-1]) - 1])
    high = np.maximum(high, ordered[np.searchsorted(ordered, low, "right")])
    return sorted(set(map(_roundest, low.tolist(), high.tolist())))


def _roundest(above: float, at_most: float) -> float:
    rounded = (float(context.create_decimal(str(at_most))) for context in _ROUNDINGS)
    return next(number for number in rounded if number > above)


def _numbers(column: Column) -> Floats:
    """NaN for a value such as "n/a". All NaN if a value such as "1,200" would wrongly be left out of its range."""
    numbers = np.full(len(column.values), np.nan)
    for at, value in enumerate(column.values):
        try:
            numbers[at] = float(value)
        except ValueError:
            if any(map(str.isdigit, value)):
                return np.full(len(column.key), np.nan)
    # Two numbers are just two values.
    return np.where(np.isfinite(numbers) & (np.isfinite(numbers).sum() > 2), numbers, np.nan)[column.key]


def _lengths(answers: Answers) -> Floats:
    items, (asked, index) = answers.decisions.items, np.unique(answers.item, return_inverse=True)
    states = (items[at].state for at in asked.tolist())
    lengths = [len(state) if isinstance(state, str) else sum(len(t) for _, t in texts(state)) for state in states]
    return np.array(lengths, np.float64)[index]


def log_likelihood_ratio(rate: Any, expected: Any, n: Any) -> Any:
    """Of a binomial rate in `n` trials against the expected one, for numbers or arrays."""
    rate, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (rate, expected))
    return n * (rate * np.log(rate / expected) + (1 - rate) * np.log((1 - rate) / (1 - expected)))


def clearly_more(rate: Any, other: Any) -> Any:
    return (rate >= other + _SMALLEST_GAP) & (rate * (1 - other) >= _ODDS_RATIO * other * (1 - rate))


def scan(families: Sequence[Family], rows: Ints, wrong: Flags, expected: Floats, weight: Floats) -> Iterator[Candidate]:
    """Each family's slice with most evidence of more errors than `expected`. The last three follow `rows`."""
    quantities = [weight, weight**2, weight * wrong, weight * expected, wrong.astype(np.float64)]
    totals = [family.totals(rows, quantities) for family in families]
    inside = np.hstack([each.reshape(len(quantities), -1) for each in totals])
    size, squares, errors, usual, count = np.stack([inside, np.sum(quantities, 1, keepdims=True) - inside], 1)
    size, squares = size.clip(1e-9), squares.clip(1e-9)
    rate, usual = errors / size, usual / size
    # Kish's effective size allows for unequal weights.
    evidence = log_likelihood_ratio(rate, usual, size**2 / squares).sum(axis=0)
    evidence *= (count[0] >= FEWEST_ERRORS) & (size[0] <= _LARGEST_SHARE * weight.sum())
    evidence *= clearly_more(rate[0], usual[0] + rate[1] - usual[1])
    parts = np.split(evidence, np.cumsum([each[0].size for each in totals])[:-1])
    for family, each, part in zip(families, totals, parts, strict=True):
        if part[best := part.argmax()] > 0:
            conditions = map(int, np.unravel_index(best, each[0].shape))
            luck = -math.log(np.exp(part - part[best]).mean())
            yield Candidate(
                list(zip(family.features, conditions, strict=True)), family.penalty, float(part[best]), luck
            )
