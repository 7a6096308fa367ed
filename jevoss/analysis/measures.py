"""A figure that is a mean over rows, and the weights of labels that were picked with unequal chances."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import NONE, Answers
from jevoss.results.estimate import Estimate, Figure, missing
from jevoss.results.messages import Reason
from jevoss.stats.arrays import Flags, Floats, Ints, Weights, weights_at
from jevoss.stats.intervals import FIXED, Level, difference, mean, regression_mean


class Measure(NamedTuple):
    rows: Flags
    """Where it is defined."""
    values: Floats | Flags
    if_empty: Reason
    minus: Floats | Flags | None = None
    """Paired values to subtract."""
    upper: float = 1
    """The most that a value can be."""
    weight: Weights = None
    """For a figure that reads labels, `Answers.weight`."""

    def estimate(self, cluster: Ints, level: Level = FIXED) -> Figure:
        if not self.rows.any():
            return missing(self.if_empty)
        values, cluster, weight = self.values[self.rows], cluster[self.rows], weights_at(self.weight, self.rows)
        if self.minus is None:
            return mean(values, cluster, level, self.upper, weight)
        return difference(values, self.minus[self.rows], cluster, level, self.upper, weight)

    def take(self, rows: Ints) -> "Measure":
        """These rows alone, at a cost that does not depend on the number of others."""
        minus = None if self.minus is None else self.minus[rows]
        return self._replace(
            rows=self.rows[rows], values=self.values[rows], minus=minus, weight=weights_at(self.weight, rows)
        )

    def within(self, rows: Flags | bool) -> "Measure":
        return self._replace(rows=self.rows & rows)


def traffic_weight(answers: Answers) -> Weights:
    """For a figure that reads no label. It needs the labels' weights only where the others have been left out."""
    if answers.weight is not None and answers.labelled.all():
        return answers.weight
    return None if answers.decisions.mix is None else answers.decisions.mix.factor[answers.decision]


def unscored_weight(answers: Answers) -> float:
    """How many labelled decisions have no probability, by their weights."""
    rows = answers.labelled & ~answers.dists.known
    return float(rows.sum() if answers.weight is None else answers.weight[rows].sum())


def equal_chances(answers: Answers) -> Answers:
    """The rows that an exact test may use."""
    return answers if answers.weight is None else answers[answers.representative]


def assisted_accuracy(answers: Answers, level: Level) -> Estimate | None:
    """The accuracy, made more precise by the probabilities of the unlabelled answers. None where they add nothing."""
    labelled = answers.labelled
    if answers.weight is None or answers.decisions.mix or labelled.all() or not (labelled & answers.dists.known).any():
        return None
    guess = np.nan_to_num(answers.stated)
    return regression_mean(answers.right, labelled, guess, answers.group, answers.weight, level)


def relabelled(answers: Answers, gold: Ints, weight: Weights) -> Answers:
    """The same answers, with other labels and weights for their rows."""
    decisions = copy(answers.decisions)
    decisions.gold = np.full(len(decisions.gold), NONE)
    decisions.gold[answers.decision] = gold
    decisions.weight = None if weight is None else np.ones(len(decisions.gold))
    if decisions.weight is not None:
        decisions.weight[answers.decision] = weight
    return replace(answers, decisions=decisions)
