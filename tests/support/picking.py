"""Rounds of picked labels on answers whose labels are all known, without files."""

import numpy as np

from jevoss.analysis.labelling.adding import sampling_weights
from jevoss.analysis.labelling.picking import pick_sample
from jevoss.analysis.measures import relabelled
from jevoss.analysis.table import NONE
from jevoss.runs.labels import Round


def picked(answers, rng, counts=(100,), filled=1.0, differ=None):
    """`answers` with only the labels of a round for each of `counts`. A share `filled` of each sheet comes back."""
    labelled, rounds = np.zeros(len(answers), bool), []
    for count in counts:
        rows, chances, strata = pick_sample(answers, ~labelled, count, rng, differ, False)
        answered = rows[: round(filled * len(rows))]
        labelled[answered] = True
        rounds.append(Round("", "sample", rows.tolist(), answered.tolist(), chances, strata))
    return relabelled(answers, np.where(labelled, answers.gold, NONE), sampling_weights(rounds, labelled))
