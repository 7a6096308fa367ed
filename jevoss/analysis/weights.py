"""Labels that were picked with unequal chances. Each stands for as many cases as its weight."""

from copy import copy
from dataclasses import replace

import numpy as np

from jevoss.analysis.table import NONE, Answers
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Ints, Weights
from jevoss.stats.intervals import Level
from jevoss.stats.sampling import regression_mean


def traffic_weight(answers: Answers) -> Weights:
    """For a figure that reads no label. It needs weights only where the unlabelled rows have been left out."""
    return answers.weight if answers.weight is not None and answers.labelled.all() else None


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
    if answers.weight is None or labelled.all() or not (labelled & answers.dists.known).any():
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
