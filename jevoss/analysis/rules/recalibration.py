"""Fitting the calibration of a rule with costs."""

import numpy as np

from jevoss.analysis.table import Answers
from jevoss.policy.class_calibration import ClassCalibration
from jevoss.policy.rule import Costs
from jevoss.protocol import PLACES
from jevoss.stats.vector_scaling import fit_vector_scaling

_MOST_COSTLY = 10
# A zero stands for all that rounding cut off, which mostly lies far below the least probability that was given.
_ZERO = 0.01


def costly_labels(costs: Costs, labels: tuple[str, ...]) -> list[str]:
    """Those whose misses can cost more than both a review and the cheapest class's, the costliest first."""
    worst = {x: max([costs.missed.get(x, costs.mistake), *costs.wrong.get(x, {}).values()]) for x in labels}
    ordinary = max(min(worst.values()), costs.review)
    return sorted((label for label in labels if worst[label] > ordinary), key=lambda label: (-worst[label], label))


def fit_recalibration(answers: Answers, costs: Costs) -> ClassCalibration:
    """`answers` are to one question, and each has a label and a gold label. Nothing is chosen by trial."""
    labels, known = answers.question_at(0).labels, answers.dists.known
    shares, costly = np.eye(len(labels))[answers.label], costly_labels(costs, labels)[:_MOST_COSTLY]
    shares[known] = answers.dists[known].flat().reshape(-1, len(labels))
    floor = float(f"{max(shares[shares > 0].min() * _ZERO, 10.0**-PLACES):.2g}")
    fit = fit_vector_scaling(
        np.log(np.maximum(shares, floor)), answers.gold, [labels.index(x) for x in costly], answers.weight
    )
    scales, bias = (tuple(values.round(6).tolist()) for values in (fit.scales, fit.bias))
    hidden = dict(zip(costly, map(tuple, fit.hidden.T.round(PLACES).tolist()), strict=True))
    return ClassCalibration(floor, scales, bias, hidden)
