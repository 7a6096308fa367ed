"""Rounds of picked labels on answers whose labels are all known, without files."""

import numpy as np

from jevoss.analysis.measures import relabelled
from jevoss.analysis.sample import sampling_weights
from jevoss.analysis.table import NONE
from jevoss.commands.label.sampling import pick_sample


def picked(answers, rng, counts=(100,), filled=1.0, differ=None):
    """`answers` with only the labels of a round for each of `counts`. A share `filled` of each sheet comes back."""
    labelled, rounds = np.zeros(len(answers), bool), []
    differ = np.zeros(len(answers), bool) if differ is None else differ
    for count in counts:
        new = pick_sample(answers, ~labelled, count, rng, differ, False)
        answered = new.picked[: round(filled * len(new.picked))]
        labelled[answered] = True
        rounds.append(new.with_answers(answered))
    return relabelled(answers, np.where(labelled, answers.gold, NONE), sampling_weights(rounds, labelled))
