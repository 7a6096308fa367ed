"""The promises that a fit's labels can probably prove, so that a next step does not ask for more."""

import math

import numpy as np

from jevoss.results.fit_messages import RuleReason
from jevoss.results.rule import Guarantee
from jevoss.results.run import RunResult, SuiteSummary
from jevoss.stats.certification import RISK, most_mistakes
from jevoss.stats.miss_rate import fewest_cases

LOWEST_ACCURACY = 0.7
_ACCURACIES = (0.95, 0.9, 0.85, 0.8, 0.75, LOWEST_ACCURACY)
_MISS_RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


def likely_accuracy(run: RunResult, suite: SuiteSummary, guarantees: int, below: float = 1) -> float | None:
    """The highest that the reserved half of `suite` would prove, if its answers were like those of `run`."""
    if not run.coverage_curve:
        return None
    reserved = suite.groups * suite.labelled / suite.decisions / 2
    coverage, right = np.array(sorted((point.coverage, point.accuracy) for point in run.coverage_curve)).T
    counts = np.maximum(np.floor(reserved * coverage), 1)
    mistakes = np.ceil(counts * (1 - right))
    aims = (aim for aim in _ACCURACIES if aim < below)
    return next((aim for aim in aims if (mistakes <= most_mistakes(counts, 1 - aim, RISK / guarantees)).any()), None)


def provable_miss_rate(refused: Guarantee, guarantees: int) -> float | None:
    """The lowest above the refused one for which the class has enough cases."""
    if refused.reason is None or refused.reason.code not in (RuleReason.FEW_CASES, RuleReason.FEW_GROUPS):
        return None
    cases, needed, in_all = (refused.reason.values[name] for name in ("cases", "needed", "in_all"))
    for rate in (rate for rate in _MISS_RATES if rate > refused.rate):
        if math.ceil(fewest_cases(0, rate, RISK / guarantees) * in_all / needed) <= cases:
            return rate
    return None
