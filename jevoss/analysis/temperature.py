"""Fitting the temperatures that `jevoss.calibration` applies."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq

from jevoss.analysis.arrays import Dists, Flags, Floats, group_starts
from jevoss.analysis.table import Answers
from jevoss.calibration import FLOOR, group_keys
from jevoss.protocol import PLACES

DEFAULT = "default"
LOWEST, HIGHEST = 0.02, 50.0
FEWEST_ITEMS = 10
FEWEST_FOR_GROUP = 50
_MOST_STEPS = 100


class Fit(NamedTuple):
    temperature: float
    status: Literal["fitted", "borrowed", "failed"] = "fitted"
    reason: str | None = None


class Groups:
    """The type and language of each decision of a suite, as the keys that a calibration file is searched by."""

    def __init__(self, answers: Answers) -> None:
        cases = answers.cases
        codes: dict[tuple[str, ...], int] = {}
        self._code = np.full(len(cases.item), -1)
        self._code[answers.case] = [
            codes.setdefault(group_keys(cases.shapes[shape].kind, cases.items[item].lang), len(codes))
            for shape, item in zip(answers.shape.tolist(), answers.item.tolist(), strict=True)
        ]
        self._chains = list(codes)

    def rows(self, answers: Answers, key: str) -> Flags:
        """The answers that belong to a group, whether or not a narrower one takes them first."""
        return np.array([key in chain for chain in self._chains])[self._code[answers.case]]

    def keys(self, answers: Answers) -> list[str]:
        """Every group, the wider first. A language that is all of its type is no group of its own."""
        kinds = sorted({chain[-2] for chain in self._chains})
        shared = [
            chain[0]
            for chain in self._chains
            if len(chain) == 3 and (self.rows(answers, chain[0]) != self.rows(answers, chain[1])).any()
        ]
        return [DEFAULT, *kinds, *sorted(shared)]

    def served(self, answers: Answers, keys: Iterable[str]) -> dict[str, Flags]:
        """For each of `keys`, the answers that a file with just those keys would look up there."""
        first = {key: np.zeros(len(self._chains), bool) for key in keys}
        for code, chain in enumerate(self._chains):
            if found := next((key for key in chain if key in first), None):
                first[found][code] = True
        return {key: chains[self._code[answers.case]] for key, chains in first.items() if chains.any()}

    def temperatures(self, answers: Answers, by_key: Mapping[str, float]) -> Floats:
        each = np.ones(len(answers))
        for key, rows in self.served(answers, by_key).items():
            each[rows] = by_key[key]
        return each


def count_items(answers: Answers) -> int:
    return len(group_starts(answers.item))


def _logits(dists: Dists) -> Floats:
    """Floored log probabilities, less each row's largest, laid out like `flat()`."""
    logs = np.log(np.maximum(dists.flat(), FLOOR))
    logits: Floats = logs - np.repeat(np.maximum.reduceat(logs, dists.starts), dists.size)
    return logits


def tempered(answers: Answers, temperature: Floats) -> Answers:
    """What `apply_calibration` makes of answers that have probabilities, given a temperature for each."""
    old = answers.dists
    weights = np.exp(_logits(old) / np.repeat(temperature, old.size))
    dists = Dists((weights / np.repeat(old.sums(weights), old.size)).round(PLACES), old.starts, old.size)
    return replace(answers, dists=dists, stated=dists.pick(answers.label))


def fit_temperature(answers: Answers) -> Fit:
    """The temperature with the least log loss on labelled answers. A failed fit leaves it at 1.

    The labels are softened by one imagined miss in `items + 2`, as in Platt scaling. Otherwise a sample with no
    wrong answer would send the temperature to zero, and every probability to 1.
    """
    if not len(answers):
        return Fit(1.0, "failed", "it has no labelled answers")
    dists, logits = answers.dists, _logits(answers.dists)
    if logits.min() > -1e-9:
        return Fit(1.0, "failed", "every option always has the same probability")
    gold, doubt = logits[dists.starts + answers.gold], 1 / (count_items(answers) + 2)
    others = (dists.sums(logits) - gold) / np.maximum(dists.size - 1, 1)
    observed = float(((1 - doubt) * gold + doubt * others).sum())

    def slope(log_temperature: float) -> float:
        # The loss is convex in 1 / T, and this is its derivative, so a root is the one minimum.
        weights = np.exp(logits * math.exp(-log_temperature))
        return float((dists.sums(weights * logits) / dists.sums(weights)).sum()) - observed

    low, high = math.log(LOWEST), math.log(HIGHEST)
    if slope(high) >= 0:
        return Fit(
            1.0, "failed", f"even a temperature of {HIGHEST:g} leaves it too sure: it does no better than chance"
        )
    if slope(low) <= 0:
        return Fit(1.0, "failed", f"even a temperature of {LOWEST:g} leaves it too unsure")
    root, search = brentq(slope, low, high, xtol=1e-5, maxiter=_MOST_STEPS, full_output=True, disp=False)
    if not search.converged:
        return Fit(1.0, "failed", "the search for a temperature did not converge")
    return Fit(float(f"{math.exp(root):.4g}"))


def large_enough(answers: Answers, among: Groups) -> list[str]:
    """The groups with enough items for a fit of their own. No label has a say in this."""
    sizes = {key: count_items(answers[among.rows(answers, key)]) for key in among.keys(answers)}
    return [key for key, items in sizes.items() if items >= (FEWEST_ITEMS if key == DEFAULT else FEWEST_FOR_GROUP)]


def fit_groups(answers: Answers, among: Groups, keys: Iterable[str]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for key in keys:
        rows = among.rows(answers, key)
        fits[key] = fits[DEFAULT] if DEFAULT in fits and rows.all() else fit_temperature(answers[rows])
    return fits
