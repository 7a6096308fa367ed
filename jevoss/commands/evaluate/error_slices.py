"""Finding the slices of the items in which a model makes clearly more errors.

Some groups are searched for a shortlist of slices, and the others confirm and measure them. The best confirmed slice
is reported, its items are set aside, and another round begins. The first round that confirms nothing is the last.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from decimal import ROUND_FLOOR, Context
from enum import Enum, auto
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from jevoss.analysis.table import Answers, Column, columns
from jevoss.probes.states import texts
from jevoss.results.estimate import Estimate
from jevoss.results.run_parts import ColumnValue, Days, ErrorSlice, ErrorSlices, Range
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, normalised
from jevoss.stats.intervals import FIXED, ClusteredMean, Level, Mean, rounded_estimate, unpaired_difference
from jevoss.stats.significance import log_likelihood_ratio

_FEWEST_ERRORS = 5
_LARGEST_SHARE = 0.75
# More errors are clearly more if their odds are this many times higher, and their rate this much.
_ODDS_RATIO, _SMALLEST_GAP = 1.5, 0.03
_QUANTILES = np.array([0.002, 0.01, *np.arange(1, 40) / 40, 0.99, 0.998])
_PAIR_QUANTILES = np.arange(1, 20) / 20
_PAIR_VALUES = 30
_ROUNDINGS = [Context(digits, ROUND_FLOOR) for digits in range(1, 18)]
# How much more log-likelihood than a plainer slice these need. Each unit also costs a share, for large runs.
_TWO_ENDS_PENALTY, _PAIR_PENALTY, _SHARE_PER_UNIT = 1, 3, 0.02
_PARTS, _SEARCHED_PARTS = 5, 3
# A larger run is sampled, as it could add only slices of a few items in 10,000.
_MOST_ROWS = 50_000
_SHORTLIST = 3
_SMALLEST_TAIL = 1e-6
# For each round, the most that the chance of a false slice may be.
_ROUNDS = (0.05, 0.025, 0.025, 0.025, 0.025)
# As log-likelihood ratios in the searched groups: the least that is worth a test, and what is very likely found.
_WORTH_TESTING, _DETECTABLE = 4, 12


class Trait(Enum):
    """What an item has besides its columns."""

    LENGTH = auto()
    DAY = auto()


class Feature(NamedTuple):
    """Rows in numbered bins. Condition `i` holds in the bins from `start[i]` up to, but without, `stop[i]`."""

    column: str | Trait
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
    numeric: dict[str | Trait, Floats] = {name: _numbers(column) for name, column in named.items()}
    numeric[Trait.LENGTH] = _lengths(answers)
    if (time := answers.decisions.time) is not None:
        numeric[Trait.DAY] = np.floor(time[answers.item] / timedelta(days=1).total_seconds())
    bands = []
    for name, numbers in numeric.items():
        known = np.sort(numbers[~np.isnan(numbers)])
        if len(known) and known[0] < known[-1]:
            cuts = _cuts(known, _QUANTILES)
            single.append(_ranges(name, numbers, cuts, two_ends=False))
            bands.append(_ranges(name, numbers, cuts, two_ends=True))
            coarse.append(_ranges(name, numbers, _cuts(known, _PAIR_QUANTILES), two_ends=False))
    pairs = [pair for pair in combinations(coarse, 2) if pair[0].column != pair[1].column]
    families = [Family((each,), 0) for each in single] + [Family((each,), _TWO_ENDS_PENALTY) for each in bands]
    families += [Family(pair, _PAIR_PENALTY) for pair in pairs]
    return [family for family in families if all(len(feature.start) for feature in family.features)]


def _values(name: str, column: Column, most: int | None = None) -> Feature:
    start = np.flatnonzero(np.bincount(column.key) >= _FEWEST_ERRORS)[:most]
    return Feature(name, column.key, start, start + 1, column.values)


def _ranges(name: str | Trait, numbers: Floats, cuts: list[float], two_ends: bool) -> Feature:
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
    evidence *= (count[0] >= _FEWEST_ERRORS) & (size[0] <= _LARGEST_SHARE * weight.sum())
    evidence *= clearly_more(rate[0], usual[0] + rate[1] - usual[1])
    parts = np.split(evidence, np.cumsum([each[0].size for each in totals])[:-1])
    for family, each, part in zip(families, totals, parts, strict=True):
        best = part.argmax()
        if part[best] > 0:
            conditions = map(int, np.unravel_index(best, each[0].shape))
            luck = -math.log(np.exp(part - part[best]).mean())
            yield Candidate(
                list(zip(family.features, conditions, strict=True)), family.penalty, float(part[best]), luck
            )


class _Contrast(NamedTuple):
    """The error rates in a slice and outside it, on the questions that both have, and in the slice's mix of them."""

    inside: Mean
    outside: Mean
    rows: tuple[int, int]

    def evidence(self) -> float:
        """The log-likelihood ratio on effective sizes, which allow for groups and weights."""
        inside, outside = sides = self.inside, self.outside
        if inside.clusters < 2 or not clearly_more(inside.mean, outside.mean):
            return 0
        pooled = (inside.mean * inside.n + outside.mean * outside.n) / (inside.n + outside.n)
        return sum(float(log_likelihood_ratio(side.mean, pooled, side.n)) for side in sides)

    def estimates(self, level: Level) -> tuple[Estimate, Estimate]:
        return self.inside.estimate(self.rows[0], level), self.outside.estimate(self.rows[1], level)


class _Errors:
    """Labelled answers. A failure is an error, as it is for accuracy."""

    def __init__(self, answers: Answers) -> None:
        self.wrong, self.group = ~answers.right, answers.group
        self.weight = np.ones(len(answers)) if answers.weight is None else answers.weight
        # A question that only one item asks cannot be told from its item, so those differ by number of options alone.
        question, options = Clusters(answers.decisions.classes.question_id[answers.question]), answers.dists.size
        shared = (question.index + 1) * (question.sizes[question.index] > 1)
        self.question = Clusters(shared * (options.max() + 1) + options).index

    def _by_question(self, rows: Ints, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.question[rows], values[rows], self.question.max() + 1), np.float64)

    def expected(self, rows: Ints) -> Floats:
        """The error rate of each row's question."""
        errors, total = (self._by_question(rows, each) for each in (self.weight * self.wrong, self.weight))
        return errors[self.question[rows]] / total[self.question[rows]]

    def rate(self, flags: Flags, rows: Ints, factor: Floats | float = 1) -> Mean:
        """`factor` multiplies the rows' weights."""
        weight = self.weight[rows] * factor
        unequal = None if (weight == weight[0]).all() else normalised(weight)
        return ClusteredMean(flags[rows], Clusters(self.group[rows], unequal))

    def contrast(self, rows: Ints, in_slice: Flags) -> _Contrast | None:
        inside, outside = rows[in_slice[rows]], rows[~in_slice[rows]]
        mix, other_mix = (self._by_question(side, self.weight) for side in (inside, outside))
        inside, outside = (side[(mix * other_mix)[self.question[side]] > 0] for side in (inside, outside))
        if not len(inside):
            return None
        to_same_mix = mix[self.question[outside]] / other_mix[self.question[outside]]
        rates = self.rate(self.wrong, inside), self.rate(self.wrong, outside, to_same_mix)
        return _Contrast(*rates, (len(inside), len(outside)))


def error_slices(answers: Answers, seed: int) -> ErrorSlices | UnsetType:
    """Without `--by` columns, there is a result only if the text's length or the time shows a slice."""
    rows = np.flatnonzero(answers.labelled)
    if len(rows) > _MOST_ROWS:
        rows = rows[np.random.default_rng(seed).random(len(rows)) < _MOST_ROWS / len(rows)]
    answers = answers[rows]
    if answers.right.all():
        return UNSET
    errors, searched = _Errors(answers), answers.split(_PARTS, seed) < _SEARCHED_PARTS
    families = families_of(answers)
    slices = list(_confirmed_slices(errors, families, searched)) if families else []
    if not slices and not any(item.segments for item in answers.decisions.templates):
        return UNSET
    return ErrorSlices(slices, _detectable(errors.rate(errors.wrong, np.arange(len(answers)))))


def _confirmed_slices(errors: _Errors, families: list[Family], searched: Flags) -> Iterator[ErrorSlice]:
    left, held_out = np.ones(len(searched), bool), np.flatnonzero(~searched)
    for alpha in _ROUNDS:
        if errors.wrong[searched].sum() < _FEWEST_ERRORS:
            return
        shortlist = _shortlist(errors, families, np.flatnonzero(searched))
        # Bonferroni's correction, with the largest part for the likeliest slice.
        parts = np.exp([(each.score() - shortlist[0].score()) / 2 for each in shortlist])
        confirmed = []
        for candidate, tail in zip(shortlist, (alpha * parts / parts.sum()).tolist(), strict=True):
            contrast = errors.contrast(held_out[left[held_out]], candidate.inside())
            if contrast and tail > _SMALLEST_TAIL and (rates := _confirmed(contrast, Level(tail))):
                confirmed.append((candidate._replace(evidence=candidate.evidence + contrast.evidence()), rates))
        if not confirmed:
            return
        # The shortlist often describes one slice in several ways, and all groups together can best tell which is right.
        best, rates = max(confirmed, key=lambda each: each[0].score())
        inside = best.inside() & left
        yield _described(best, errors.rate(inside, held_out).estimate(len(held_out), FIXED), *rates)
        # A range's ends are never exact, and the errors just beyond them are no new slice.
        left, searched = left & ~inside, searched & ~best.inside(widened=True)


def _shortlist(errors: _Errors, families: list[Family], rows: Ints) -> list[Candidate]:
    """The best first. The scan is quick but takes rows as independent, so its evidence is weighed again by group."""
    shortlist: list[Candidate] = []
    candidates = scan(families, rows, errors.wrong[rows], errors.expected(rows), errors.weight[rows])
    for candidate in sorted(candidates, key=Candidate.score, reverse=True):
        if len(shortlist) == _SHORTLIST and candidate.score() <= shortlist[-1].score():
            break
        contrast = errors.contrast(rows, candidate.inside()) if candidate.evidence >= _WORTH_TESTING else None
        if contrast and (evidence := min(contrast.evidence(), candidate.evidence)) >= _WORTH_TESTING:
            shortlist.append(candidate._replace(evidence=evidence))
            shortlist = sorted(shortlist, key=Candidate.score, reverse=True)[:_SHORTLIST]
    return shortlist


def _confirmed(contrast: _Contrast, level: Level) -> tuple[Estimate, Estimate] | None:
    """The two error rates, if the slice's is significantly higher."""
    gap, (inside, outside) = unpaired_difference(*contrast.estimates(level)), contrast.estimates(FIXED)
    if gap.low <= 0:
        return None
    # A slice that only just passes was probably lucky. This is the mean bias of a normal estimate that must pass.
    normal, (variance, other_variance) = NormalDist(), map(_variance, (contrast.inside, contrast.outside))
    error = math.sqrt(variance + other_variance)
    bias = variance / error * normal.pdf(gap.low / error) / normal.cdf(gap.low / error)
    return rounded_estimate(inside.value - bias, max(inside.low - bias, 0), inside.high, inside.n), outside


def _variance(rate: Mean) -> float:
    """With one more error and one more right answer, so that it is never zero."""
    smoothed = (rate.mean * rate.n + 1) / (rate.n + 2)
    return smoothed * (1 - smoothed) / rate.n


def _described(candidate: Candidate, share: Estimate, inside: Estimate, outside: Estimate) -> ErrorSlice:
    columns, length, days = [], None, None
    for feature, condition in candidate.conditions:
        if feature.column is Trait.LENGTH:
            length = feature.range(condition)
        elif feature.column is Trait.DAY:
            ends = feature.range(condition)
            days = Days(_date(ends.at_least), _date(ends.below))
        else:
            value = feature.values[feature.start[condition]] if feature.values else feature.range(condition)
            columns.append(ColumnValue(feature.column, value))
    return ErrorSlice(columns, length, days, share, inside, outside)


def _date(day: float | None) -> str | None:
    return None if day is None else (date(1970, 1, 1) + timedelta(days=day)).isoformat()


def _detectable(overall: Mean) -> float | None:
    """The lowest error rate at which a tenth of the rows would give enough evidence."""
    rates, n = np.arange(1, 101) / 100, overall.n * _SEARCHED_PARTS / _PARTS
    pooled = 0.1 * rates + 0.9 * overall.mean
    evidence = log_likelihood_ratio(rates, pooled, 0.1 * n) + log_likelihood_ratio(overall.mean, pooled, 0.9 * n)
    enough = rates[(evidence >= _DETECTABLE) & clearly_more(rates - 0.01, overall.mean)]
    return float(enough[0]) if len(enough) else None
