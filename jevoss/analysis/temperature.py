"""Fitting the temperatures that `jevoss.calibration` applies."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize

from jevoss.analysis.arrays import Dists, Flags, Floats, group_starts
from jevoss.analysis.table import Answers
from jevoss.calibration import FLOOR, HIGHEST_FLOOR, group_keys
from jevoss.protocol import PLACES

DEFAULT = "default"
LOWEST, HIGHEST = 0.02, 50.0
FEWEST_ITEMS = 10
FEWEST_FOR_GROUP = 50
_MOST_STEPS = 100
# The standard deviation of a prior on the floor's logarithm. It settles what the data leave open.
_FLOOR_SPREAD = 3.0


class Fit(NamedTuple):
    temperature: float
    status: Literal["fitted", "borrowed", "failed"] = "fitted"
    reason: str | None = None
    floor: float = FLOOR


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
        member: Flags = np.array([key in chain for chain in self._chains])[self._code[answers.case]]
        return member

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

    def scales(self, answers: Answers, fits: Mapping[str, Fit]) -> Floats:
        """A row for each answer: its temperature and its floor."""
        each = np.tile([1.0, FLOOR], (len(answers), 1))
        for key, rows in self.served(answers, fits).items():
            each[rows] = fits[key].temperature, fits[key].floor
        return each


def count_items(answers: Answers) -> int:
    return len(group_starts(answers.item))


def _logits(dists: Dists, logs: Floats) -> Floats:
    """`logs`, which are laid out like `flat()`, less each row's largest."""
    logits: Floats = logs - np.repeat(np.maximum.reduceat(logs, dists.starts), dists.size)
    return logits


def _softmax(dists: Dists, logits: Floats) -> Floats:
    weights = np.exp(logits)
    shares: Floats = weights / np.repeat(dists.sums(weights), dists.size)
    return shares


def tempered(answers: Answers, scales: Floats) -> Answers:
    """What `apply_calibration` makes of answers that have probabilities, given `Groups.scales`."""
    old = answers.dists
    temperature, floor = np.repeat(scales, old.size, axis=0).T
    shares = _softmax(old, _logits(old, np.log(np.maximum(old.flat(), floor))) / temperature)
    dists = Dists(shares.round(PLACES), old.starts, old.size)
    return replace(answers, dists=dists, stated=dists.pick(answers.label))


def fit_temperature(answers: Answers) -> Fit:
    """The temperature and floor with the least log loss on labelled answers. A failed fit leaves it at 1.

    The labels are softened by one imagined miss in `items + 2`, as in Platt scaling. Otherwise a sample with no
    wrong answer would send the temperature to zero, and every probability to 1.
    """
    if not len(answers):
        return Fit(1.0, "failed", "it has no labelled answers")
    dists, doubt = answers.dists, 1 / (count_items(answers) + 2)
    truth = np.repeat(doubt / np.maximum(dists.size - 1, 1), dists.size)
    truth[dists.starts + answers.gold] = np.where(dists.size > 1, 1 - doubt, 1)
    logs = np.log(np.maximum(dists.flat(), 10.0**-PLACES / 2))
    floor = _fit_floor(dists, logs, truth)
    logits = _logits(dists, np.maximum(logs, math.log(floor)))
    if logits.min() > -1e-9:
        return Fit(1.0, "failed", "every option always has the same probability")

    def slope(log_temperature: float) -> float:
        # The loss is convex in 1 / T, and this is its derivative, so a root is the one minimum.
        return float(((_softmax(dists, logits * math.exp(-log_temperature)) - truth) * logits).sum())

    low, high = math.log(LOWEST), math.log(HIGHEST)
    if slope(high) >= 0:
        return Fit(1.0, "failed", f"it is hardly better than chance, and too sure even at a temperature of {HIGHEST:g}")
    if slope(low) <= 0:
        return Fit(1.0, "failed", f"it is too unsure even at a temperature of {LOWEST:g}")
    root, search = brentq(slope, low, high, xtol=1e-5, maxiter=_MOST_STEPS, full_output=True, disp=False)
    if not search.converged:
        return Fit(1.0, "failed", "the search for a temperature did not converge")
    return Fit(float(f"{math.exp(root):.4g}"), floor=floor)


def _fit_floor(dists: Dists, logs: Floats, truth: Floats) -> float:
    """What a probability of about zero is worth, judged by how often such options are right.

    With a fixed floor the temperature would have to make up for it, and on replies with two decimals would come out
    some 15% too high. Any floor is valid, so the search need not converge.
    """
    usual, rows = math.log(FLOOR), len(dists.size)
    if logs.min() >= math.log(HIGHEST_FLOOR):
        return FLOOR

    def loss(point: Floats) -> tuple[float, list[float]]:
        sharpness, away = math.exp(-point[0]), float(point[1])
        log_floor = usual + away * _FLOOR_SPREAD
        logits = _logits(dists, np.maximum(logs, log_floor)) * sharpness
        shares = _softmax(dists, logits)
        # Each row's largest logit is 0, so its largest share is one over the softmax's sum.
        total = -np.log(np.maximum.reduceat(shares, dists.starts)).sum() - (truth * logits).sum() + away**2 / 2
        excess = shares - truth
        slopes = [-(excess * logits).sum(), excess[logs < log_floor].sum() * sharpness * _FLOOR_SPREAD + away]
        return total / rows, [slope / rows for slope in slopes]

    least, most = ((math.log(floor) - usual) / _FLOOR_SPREAD for floor in (10.0**-PLACES, HIGHEST_FLOOR))
    bounds = [(math.log(LOWEST), math.log(HIGHEST)), (least, most)]
    best = minimize(loss, [0.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 40})
    return float(f"{math.exp(usual + best.x[1] * _FLOOR_SPREAD):.2g}")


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
