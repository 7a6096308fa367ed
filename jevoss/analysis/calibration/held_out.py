"""What a calibration gains, by cross-validation over items."""

import numpy as np

from jevoss.analysis.calibration.fit_groups import FitGroups, tempered
from jevoss.analysis.measures import equal_chances
from jevoss.analysis.metrics import brier_scores, log_losses, metrics
from jevoss.analysis.table import Answers
from jevoss.results.calibrate import CalibrationChange, CalibrationMetrics, ConformalCheck, HeldOut
from jevoss.stats import conformal
from jevoss.stats.arrays import Clusters, Floats
from jevoss.stats.intervals import FIXED, difference, mean

FOLDS = 5


def fit_conformal(answers: Answers, groups: FitGroups) -> dict[str, dict[str, float]]:
    """The cutoffs by group and level. `answers` are tempered. A noul gets no set."""
    answers = answers[~groups.rows(answers, "noul")]
    parts = {key: equal_chances(answers[groups.rows(answers, key)]) for key in groups.large_enough}
    return {
        key: levels for key, x in parts.items() if len(x) and (levels := conformal.cutoffs(x.dists, x.gold, x.group))
    }


def cross_validate(raw: Answers, groups: FitGroups, seed: int) -> tuple[Answers, HeldOut]:
    """Each answer tempered by a fit that saw nothing of its group, and how those answers fare."""
    fold = raw.split(FOLDS, seed)
    scales, cutoffs = groups.scales(raw, {}), {level: np.full(len(raw), np.nan) for level in conformal.LEVELS}
    for number in range(FOLDS if groups.large_enough else 0):
        held_out = fold == number
        train = raw[~held_out]
        fits = groups.fit(train)
        scales[held_out] = groups.scales(raw[held_out], fits)
        fitted = fit_conformal(tempered(train, groups.scales(train, fits)), groups)
        for key, rows in groups.served(raw, fitted).items():
            for level, cutoff in fitted[key].items():
                cutoffs[level][held_out & rows & ~groups.rows(raw, "noul")] = cutoff
    after = tempered(raw, scales)
    change = _change(raw, after)
    brier, loss = change.brier, change.log_loss
    helps = (brier.high < 0 and loss.value < 0) or (loss.high < 0 and brier.value < 0)
    return after, HeldOut(
        folds=FOLDS,
        verdict="helps" if helps else "hurts" if brier.low > 0 or loss.low > 0 else "no_clear_gain",
        before=_metrics(raw),
        after=_metrics(after),
        change=change,
        conformal={level: check_sets(after, cutoff) for level, cutoff in cutoffs.items() if not np.isnan(cutoff).all()},
    )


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
    (hit, size), items = conformal.prediction_sets(answers.dists, answers.gold, cutoff), Clusters(answers.group)
    weight = None if answers.weight is None else items.sums(answers.weight) / items.sizes
    coverage = mean(items.sums(hit) / items.sizes, np.arange(len(items)), weight=weight)
    mean_size, single = (round(float(np.average(x, weights=answers.weight)), 4) for x in (size, size == 1))
    return ConformalCheck(coverage, mean_size, single)
