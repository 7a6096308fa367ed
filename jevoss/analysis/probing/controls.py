"""The second control. A cache of identical requests hides a model's noise from plain repeats, but not from this one."""

import numpy as np

from jevoss.analysis.table import Answers, Table
from jevoss.variants import CONTROL, REPEAT


def may_be_cached(table: Table) -> bool:
    """Whether most repeats are identical to the last digit. A cache that serves only some requests counts too."""
    repeat = table.trials[REPEAT]
    repeat = repeat[(repeat.label >= 0) & (table.baseline.at(repeat.decision).label >= 0)]
    base = table.baseline.at(repeat.decision)
    moved = repeat.dists.sums(np.nan_to_num(np.abs(repeat.dists.flat() - base.dists.flat())))
    return bool(len(repeat) and ((moved == 0) & (repeat.label == base.label)).mean() >= 0.5)


def noisier_control(table: Table) -> Answers | None:
    """The repeats with trailing whitespace, if they changed more answers than the plain ones did."""
    if CONTROL not in table.stages:
        return None
    spaced = table.stages[CONTROL].trials[REPEAT]
    base, plain = table.baseline.at(spaced.decision), table.trials[REPEAT].at(spaced.decision)
    rows = (base.label >= 0) & (plain.label >= 0) & (spaced.label >= 0)
    return spaced if (spaced.label != base.label)[rows].sum() > (plain.label != base.label)[rows].sum() else None
