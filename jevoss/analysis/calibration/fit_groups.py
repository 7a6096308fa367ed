"""The groups of decisions that get a temperature each: all of them, a question type, or a type in one language."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from jevoss.analysis.table import Answers
from jevoss.policy.calibration import FLOOR, group_keys
from jevoss.results.calibrate import GroupFit
from jevoss.stats.arrays import Flags, Floats
from jevoss.stats.temperature import Fit, fit_temperature, temper_rows

DEFAULT = "default"
FEWEST_ITEMS = 10
FEWEST_FOR_GROUP = 50


class FitGroups:
    """The keys under which a calibration file is searched for each decision. Methods take any subset of `answers`."""

    def __init__(self, answers: Answers) -> None:
        decisions = answers.decisions
        codes: dict[tuple[str, ...], int] = {}
        self._code = np.full(len(decisions.item), -1)
        self._code[answers.decision] = [
            codes.setdefault(group_keys(decisions.questions[question].kind, decisions.items[item].lang), len(codes))
            for question, item in zip(answers.question.tolist(), answers.item.tolist(), strict=True)
        ]
        self._chains = list(codes)
        # A language that is all of its type is no separate group.
        languages = [
            chain[0]
            for chain in self._chains
            if len(chain) == 3 and (self.rows(answers, chain[0]) != self.rows(answers, chain[1])).any()
        ]
        keys = [DEFAULT, *sorted({chain[-2] for chain in self._chains}), *sorted(languages)]
        self.sizes = {key: answers[self.rows(answers, key)].count_items() for key in keys}
        """The number of items in every group, the wider groups first."""
        different = {key: answers[self.rows(answers, key)].count_groups() for key in keys}
        self.large_enough = [k for k in keys if different[k] >= (FEWEST_ITEMS if k == DEFAULT else FEWEST_FOR_GROUP)]
        """The groups to fit. This does not depend on the labels."""

    def rows(self, answers: Answers, key: str) -> Flags:
        """The answers that belong to a group, whether or not a narrower one takes them first."""
        member: Flags = np.array([key in chain for chain in self._chains])[self._code[answers.decision]]
        return member

    def served(self, answers: Answers, keys: Iterable[str]) -> dict[str, Flags]:
        """For each of `keys`, the answers that a file with just those keys would look up there."""
        first = {key: np.zeros(len(self._chains), bool) for key in keys}
        for code, chain in enumerate(self._chains):
            if match := next((key for key in chain if key in first), None):
                first[match][code] = True
        return {key: chains[self._code[answers.decision]] for key, chains in first.items() if chains.any()}

    def fit(self, answers: Answers) -> dict[str, Fit]:
        fits: dict[str, Fit] = {}
        for key in self.large_enough:
            part = answers[self.rows(answers, key)]
            same_as_default = DEFAULT in fits and len(part) == len(answers)
            fits[key] = (
                fits[DEFAULT] if same_as_default else fit_temperature(part.dists, part.gold, part.group, part.weight)
            )
        return fits

    def scales(self, answers: Answers, fits: Mapping[str, Fit | GroupFit]) -> Floats:
        """A row for each answer: its temperature and its floor."""
        scales = np.tile([1.0, FLOOR], (len(answers), 1))
        for key, rows in self.served(answers, fits).items():
            scales[rows] = fits[key].temperature, fits[key].floor
        return scales


def tempered(answers: Answers, scales: Floats) -> Answers:
    """What `apply_calibration` makes of answers that have probabilities."""
    dists = temper_rows(answers.dists, scales)
    return replace(answers, dists=dists, stated=dists.pick(answers.label))
