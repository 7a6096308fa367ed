"""A failed call is wrong whatever its label would be, and in a log it seldom has one."""

import math

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.table import NONE, Answers
from jevoss.analysis.weights import assisted_accuracy
from jevoss.results.estimate import Estimate
from jevoss.results.log import LogWarning
from jevoss.results.messages import Message
from jevoss.stats.arrays import Flags, Floats, Ints, weights_at
from jevoss.stats.intervals import Level, mean

# A smaller share changes no figure as it is shown.
_LEAST_SHARE = 0.0005


def _questions(answers: Answers) -> tuple[Ints, Flags] | None:
    """Each row's question id, and whether a labelled answer to it exists. None unless such a row failed unlabelled."""
    failed = answers.label == NONE
    if not (unlabelled := failed & ~answers.labelled).any():
        return None
    question = answers.decisions.classes.question_id[answers.question]
    scored = np.isin(question, np.unique(question[answers.labelled & ~failed]))
    return (question, scored) if (unlabelled & scored).any() else None


def accuracy_with_failures(answers: Answers, level: Level) -> Estimate | None:
    """The share that was answered, times the accuracy of the answers. None if every failure has a label.

    The two intervals are combined by squaring and adding their distances (MOVER; Zou and Donner, 2008).
    """
    if (found := _questions(answers)) is None:
        return None
    scored, answered = found[1], answers.label != NONE
    rows, share = answered & answers.labelled, mean(answered[scored], answers.group[scored], level)
    right = None if answers.weight is None else assisted_accuracy(answers[answered], level)
    right = right or mean(answers.right[rows], answers.group[rows], level, weight=weights_at(answers.weight, rows))
    value = share.value * right.value
    below = math.hypot(share.value * (right.value - right.low), right.value * (share.value - share.low))
    above = math.hypot(share.value * (right.high - right.value), right.value * (share.high - share.value))
    return Estimate(value, max(value - below, 0.0), min(value + above, 1.0), int(answers.labelled.sum()))


def failure_warnings(answers: Answers, *, counted: bool) -> list[Message]:
    """`counted` says whether the overall accuracy beside the warning allows for the failures."""
    if (found := _questions(answers)) is None:
        return []
    (question, scored), answered = found, answers.label != NONE

    def answered_share(weight: Flags | Floats) -> Floats:
        totals = np.bincount(question, weight)
        shares: Floats = (np.bincount(question, weight * answered) / np.where(totals, totals, 1))[asked]
        return shares

    asked, labelled = np.unique(question[scored]), answers.labelled
    among_labelled = answered_share(labelled if answers.weight is None else np.where(labelled, answers.weight, 0))
    share = float((1 - answered_share(scored) / among_labelled).max())
    failed = answers[scored & ~answered & ~answers.labelled].count_items()
    warning = Message(LogWarning.UNLABELLED_FAILURES, failed=failed, share=share, counted=counted)
    return [warning] if share >= _LEAST_SHARE else []


def lowered(figure: Estimate, share: float) -> Estimate:
    """For a figure that left out a `share` of failures. Their classes are unknown, so the upper end stays."""
    return replace(figure, value=figure.value * (1 - share), low=figure.low * (1 - share))
