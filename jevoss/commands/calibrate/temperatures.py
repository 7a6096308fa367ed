"""Temperatures and conformal sets for each fit group, and what they gain in cross-validation."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jevoss.analysis.groups import FOLDS
from jevoss.analysis.measures import equal_chances
from jevoss.analysis.metrics import brier_scores, log_losses, metrics
from jevoss.analysis.table import Answers
from jevoss.commands.calibrate.result import CalibrationChange, CalibrationMetrics, ConformalCheck, HeldOut
from jevoss.policy.calibration import STEP, group_keys
from jevoss.protocol import FLOOR, PLACES
from jevoss.stats.arrays import Clusters, Flags, Floats
from jevoss.stats.intervals import FIXED, difference, mean
from jevoss.stats.temperature import Fit, fit_temperature, temper_rows

DEFAULT = "default"
FEWEST_ITEMS = 10
FEWEST_FOR_GROUP = 50
# As text, since JevAlt looks a level up by Python's `str(float)`.
LEVELS = ("0.8", "0.9", "0.95", "0.99")


class FitGroups:
    """The decisions that get a temperature each: all of them, a question type, or a type in one language.

    Methods take any subset of `answers`. Wider groups always come first, so a narrower one overrides them.
    """

    def __init__(self, answers: Answers) -> None:
        members, decisions = defaultdict(list), answers.decisions
        for decision, question, item in np.transpose([answers.decision, answers.question, answers.item]).tolist():
            for key in group_keys(decisions.questions[question].kind, decisions.items[item].lang):
                members[key].append(decision)
        self.members = {
            key: np.array(members[key])
            for key in sorted(members, key=lambda key: (":" in key, key != DEFAULT, key))
            # A language that is all of its type is no separate group.
            if ":" not in key or members[key] != members[wider(key)]
        }
        self.large_enough = [
            key
            for key in self.members
            if answers[self.rows(answers, key)].count_groups() >= (FEWEST_ITEMS if key == DEFAULT else FEWEST_FOR_GROUP)
        ]

    def rows(self, answers: Answers, key: str) -> Flags:
        return np.isin(answers.decision, self.members.get(key, ()))

    def fit(self, answers: Answers) -> dict[str, Fit]:
        fits: dict[str, Fit] = {}
        for key in self.large_enough:
            part = answers[self.rows(answers, key)]
            if DEFAULT in fits and len(part) == len(answers):
                fits[key] = fits[DEFAULT]
            else:
                fits[key] = fit_temperature(part.dists, part.gold, part.group, part.weight)
        return fits

    def scales(self, answers: Answers, fits: Mapping[str, Fit]) -> Floats:
        """A row for each answer: its temperature and its floor."""
        scales = np.tile([1.0, FLOOR], (len(answers), 1))
        for key, fit in fits.items():
            scales[self.rows(answers, key)] = fit.temperature, fit.floor
        return scales

    def conformal(self, answers: Answers) -> dict[str, dict[str, float]]:
        """The cutoffs by group and level. `answers` are tempered. A noul gets no set."""
        answers, cutoffs = equal_chances(answers[~self.rows(answers, "noul")]), {}
        for key in self.large_enough:
            part = answers[self.rows(answers, key)]
            if len(part) and (levels := conformal_cutoffs(part)):
                cutoffs[key] = levels
        return cutoffs


def wider(key: str) -> str:
    return key.partition(":")[0] if ":" in key else DEFAULT


def tempered(answers: Answers, scales: Floats) -> Answers:
    """What `apply_calibration` makes of answers that have probabilities."""
    dists = temper_rows(answers.dists, scales)
    return replace(answers, dists=dists, stated=dists.pick(answers.label))


def cross_validate(raw: Answers, groups: FitGroups, seed: int) -> tuple[Answers, HeldOut]:
    """Each answer tempered by a fit that saw nothing of its group, and how those answers fare."""
    fold, has_set = raw.split(FOLDS, seed), ~groups.rows(raw, "noul")
    scales, cutoffs = groups.scales(raw, {}), {level: np.full(len(raw), np.nan) for level in LEVELS}
    for number in range(FOLDS):
        test, train = fold == number, raw[fold != number]
        fits = groups.fit(train)
        scales[test] = groups.scales(raw[test], fits)
        for key, levels in groups.conformal(tempered(train, groups.scales(train, fits))).items():
            for level, cutoff in cutoffs.items():
                cutoff[test & has_set & groups.rows(raw, key)] = levels.get(level, np.nan)
    after = tempered(raw, scales)
    sets = {level: check_sets(after, cutoff) for level, cutoff in cutoffs.items() if not np.isnan(cutoff).all()}
    return after, HeldOut(FOLDS, _metrics(raw), _metrics(after), _change(raw, after), sets)


def _metrics(answers: Answers) -> CalibrationMetrics:
    figures = metrics(answers, 1, FIXED)
    return CalibrationMetrics(figures.brier, figures.log_loss, figures.ece, figures.ece_if_calibrated)


def _change(before: Answers, after: Answers) -> CalibrationChange:
    old, new, p, q = log_losses(before), log_losses(after), before.dists, after.dists
    # The most that the Brier score of any answer could have moved, whatever its label. Far under 2, as a rule.
    moves = np.repeat(p.sums(q.flat() ** 2 - p.flat() ** 2), p.size) - 2 * (q.flat() - p.flat())
    return CalibrationChange(
        brier=difference(
            brier_scores(after),
            brier_scores(before),
            before.group,
            upper=float(np.abs(moves).max()) + 1e-6,
            weight=before.weight,
        ),
        log_loss=difference(new, old, before.group, upper=max(float(np.abs(new - old).max()), 2), weight=before.weight),
    )


def check_sets(answers: Answers, cutoff: Floats) -> ConformalCheck:
    """The coverage, as a mean over items, and the size of the sets. `cutoff` is NaN where an answer gets none."""
    answers, cutoff = answers[~np.isnan(cutoff)], cutoff[~np.isnan(cutoff)]
    dists, items = answers.dists, Clusters(answers.group)
    # The likeliest option is always kept.
    least = np.minimum(1 - cutoff, np.maximum.reduceat(dists.flat(), dists.starts)) - STEP
    hit, size = (
        dists.pick(answers.gold) >= least,
        dists.sums((dists.flat() >= np.repeat(least, dists.size)).astype(float)),
    )
    weight = None if answers.weight is None else items.sums(answers.weight) / items.sizes
    coverage = mean(items.sums(hit) / items.sizes, np.arange(len(items)), weight=weight)
    mean_size, single = (round(float(np.average(x, weights=answers.weight)), 4) for x in (size, size == 1))
    return ConformalCheck(coverage, mean_size, single)


def conformal_cutoffs(answers: Answers) -> dict[str, float]:
    """For each level that there are enough clusters for, the q of "keep each option with 1 - p <= q".

    This is conformal risk control (Angelopoulos et al., 2022), where a cluster's loss is the share of its rows whose
    set misses. With one row a cluster it is ordinary split conformal prediction.
    """
    clusters, scores = Clusters(answers.group), (1 - answers.dists.pick(answers.gold)).round(PLACES)
    order = np.argsort(scores)
    covered = np.cumsum((1 / clusters.sizes)[clusters.index][order])
    places = {level: np.searchsorted(covered, (len(clusters) + 1) * float(level) - 1e-7) for level in LEVELS}
    return {level: float(scores[order[at]]) for level, at in places.items() if at < len(scores)}
