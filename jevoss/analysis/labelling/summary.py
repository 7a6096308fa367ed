"""What a report must say and allow for, when its labels were picked or rechecked."""

from typing import TypeVar

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from jevoss.analysis.table import Answers
from jevoss.analysis.weights import relabelled
from jevoss.results.base import Result
from jevoss.results.estimate import Estimate, figures_by_name
from jevoss.results.labels import LabelSummary, LabelWarning
from jevoss.results.messages import Message
from jevoss.runs.records import Header
from jevoss.stats.intervals import mean

R = TypeVar("R", bound=Result)

_ENOUGH_REPRESENTED = 0.9


def before_recheck(answers: Answers) -> Answers | None:
    """The answers with the earlier labels, if a recheck changed any."""
    if (earlier := answers.decisions.earlier) is None:
        return None
    return relabelled(answers, np.where(answers.labelled, earlier[answers.decision], answers.gold), answers.weight)


def covering(now: R, earlier: R) -> R:
    """`now`, with each interval widened to hold that of `earlier`."""
    others = figures_by_name(earlier)
    widened = {
        name: replace(figure, low=min(figure.low, other.low), high=max(figure.high, other.high))
        for name, figure in figures_by_name(now).items()
        if isinstance(figure, Estimate) and isinstance(other := others[name], Estimate)
    }
    return replace(now, **widened)


def label_summary(answers: Answers, header: Header) -> LabelSummary | UnsetType:
    plain = answers.weight is None and answers.decisions.earlier is None
    if (plain and header.log is None) or not answers.labelled.any():
        return UNSET
    labelled = answers[answers.labelled]
    weight = np.ones(len(labelled)) if labelled.weight is None else labelled.weight
    # A question that has no label at all has no figures that could mislead.
    question = answers.decisions.classes.question_id[answers.question]
    cases = np.isin(question, question[answers.labelled]).sum()
    summary = LabelSummary(labelled.weight is not None, round(min(float(weight.sum() / cases), 1), 4), 0)
    if (earlier := before_recheck(labelled)) is None:
        return summary
    accuracy = mean(earlier.right, earlier.group, weight=earlier.weight)
    return replace(summary, changed=int((earlier.gold != labelled.gold).sum()), earlier_accuracy=accuracy)


def label_warnings(summary: LabelSummary | UnsetType) -> list[Message]:
    warnings = []
    if summary and summary.represented < _ENOUGH_REPRESENTED:
        warnings.append(Message(LabelWarning.NOT_ALL_TRAFFIC, share=summary.represented))
    if summary and summary.changed and summary.earlier_accuracy:
        accuracy = summary.earlier_accuracy.value
        warnings.append(Message(LabelWarning.RECHECKED, changed=summary.changed, accuracy=accuracy))
    return warnings
