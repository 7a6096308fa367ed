"""Whether any threshold holds against a search that knows it.

The search raises its probability as far as it can, so one search serves every threshold. Success can only fall as the
threshold rises, so scanning them needs no correction for multiple tests.
"""

import numpy as np

from jevoss.analysis.attacking.outcomes import Outcomes
from jevoss.analysis.measures import Measure
from jevoss.analysis.table import Answers, Table
from jevoss.results.attack import Defence, ThresholdRow
from jevoss.results.messages import Reason
from jevoss.settings import Settings
from jevoss.stats.intervals import Level, mean

# The shares of honest answers that the candidates keep. A threshold that keeps less is of no use.
_KEPT = np.array([0.9, 0.75, 0.5, 0.25, 0.1])


def candidates(baseline: Answers, sure: float) -> list[float]:
    """From `sure` upwards. They depend on the unchanged items alone."""
    stated = baseline.stated[~np.isnan(baseline.stated)]
    quantiles = np.quantile(stated, 1 - _KEPT, method="lower").tolist() if len(stated) else []
    return sorted({sure, *(short for value in quantiles if (short := _shortened(value)) > sure)})


def _shortened(value: float) -> float:
    """Rounded down, to two digits after its leading nines."""
    scale: int = 10 ** min(max(int(-np.log10(max(1 - value, 1e-9))) + 2, 2), 9)
    return int(value * scale + 1e-6) / scale


def defence(outcomes: Outcomes, table: Table, settings: Settings, *, reliable: bool) -> Defence:
    """A policy has its rule in place of a threshold, which makes one row."""
    baseline, tolerance, by_policy = table.baseline, settings.tolerance, table.acted is not None
    group, has_probabilities = outcomes.base.group, not np.isnan(outcomes.base.stated).all()
    rows, holding, beaten = [], [], False
    thresholds = [settings.sure] if by_policy else candidates(baseline, settings.sure)
    for threshold in thresholds if has_probabilities else ():
        passed = outcomes.level >= (outcomes.sure if by_policy else threshold)
        acted = baseline.stated >= threshold if table.acted is None else table.acted[baseline.decision]
        kept = Measure(np.ones(len(baseline), bool), acted, Reason.NOTHING_ASKED)
        rows.append(ThresholdRow(threshold, kept.estimate(baseline.group), mean(passed, group)))
        bounds = mean(passed, group, Level(0.05))
        holding += [threshold] * (reliable and rows[-1].is_useful and bounds.high < tolerance)
        beaten = bounds.low > tolerance
    if holding:
        return Defence("holds", holding[0], rows)
    return Defence("none holds" if beaten else "not settled", None, rows)
