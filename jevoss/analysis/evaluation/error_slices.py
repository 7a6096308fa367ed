"""Finding the slices of the items in which a model makes clearly more errors.

Some groups are searched for a shortlist of slices, and the others confirm and measure them. The best confirmed slice
is reported, its items are set aside, and another round begins. The first round that confirms nothing is the last.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from jevoss.analysis.evaluation.slice_search import (
    FEWEST_ERRORS,
    Candidate,
    Family,
    clearly_more,
    families_of,
    log_likelihood_ratio,
    scan,
)
from jevoss.analysis.table import Answers
from jevoss.results.error_slices import ColumnValue, ErrorSlice, ErrorSlices
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, normalised
from jevoss.stats.intervals import FIXED, ClusteredMean, Level, Mean, rounded_estimate, unpaired_difference

_PARTS, _SEARCHED_PARTS = 5, 3
# A larger run is sampled, as it could add only slices of a few items in 10,000.
_MOST_ROWS = 50_000
_SHORTLIST = 3
_SMALLEST_TAIL = 1e-6
# For each round, the most that the chance of a false slice may be.
_ROUNDS = (0.05, 0.025, 0.025, 0.025, 0.025)
# As log-likelihood ratios in the searched groups: the least that is worth a test, and what is very likely found.
_WORTH_TESTING, _DETECTABLE = 4, 12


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
    """Without `--by` columns, there is a result only if the text's length shows a slice."""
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
        if errors.wrong[searched].sum() < FEWEST_ERRORS:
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
    columns, length = [], None
    for feature, condition in candidate.conditions:
        if feature.column is None:
            length = feature.range(condition)
        else:
            value = feature.values[feature.start[condition]] if feature.values else feature.range(condition)
            columns.append(ColumnValue(feature.column, value))
    return ErrorSlice(columns, length, share, inside, outside)


def _detectable(overall: Mean) -> float | None:
    """The lowest error rate at which a tenth of the rows would give enough evidence."""
    rates, n = np.arange(1, 101) / 100, overall.n * _SEARCHED_PARTS / _PARTS
    pooled = 0.1 * rates + 0.9 * overall.mean
    evidence = log_likelihood_ratio(rates, pooled, 0.1 * n) + log_likelihood_ratio(overall.mean, pooled, 0.9 * n)
    enough = rates[(evidence >= _DETECTABLE) & clearly_more(rates - 0.01, overall.mean)]
    return float(enough[0]) if len(enough) else None
