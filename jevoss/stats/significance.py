"""Tests of whether treatments cause more events than a control does: by randomisation, and by betting.

Under the null hypothesis a cluster's control and treatments are exchangeable. So the control's count of events is
compared with what it would be if each cluster's control were drawn at random. That is exact for any noise and any
correlation within clusters. With one treatment and one value a cluster it is McNemar's exact test.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, segment_starts

# Above this many discordant clusters, the normal limit is as good as the exact sum.
_EXACT_CLUSTERS = 2000
# The effects, as log odds, over which the e-value is averaged.
_EFFECTS = np.array([0.25, 0.5, 1.0, 2.0, 4.0])


def log_likelihood_ratio(rate: Any, expected: Any, n: Any) -> Any:
    """Of a binomial rate in `n` trials against the expected one, for numbers or arrays."""
    rate, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (rate, expected))
    return n * (rate * np.log(rate / expected) + (1 - rate) * np.log((1 - rate) / (1 - expected)))


def counts_by_cluster(cluster: Ints, treatment: Ints, subject: Ints, event: Flags, control: Flags) -> Floats:
    """A row a cluster: the events of its control, then of each treatment (NaN where it has none).

    Only treatments of the same `subject`s as the cluster's first are exchangeable, so the others are left out.
    """
    width = int(treatment.max()) + 1
    cells, row = np.unique(cluster * width + treatment, return_inverse=True)
    # Each subject gets a large random number, so that equal sums mean equal sets.
    tokens = np.random.default_rng(0).integers(2**32, size=len(subject))
    subjects = np.bincount(row, tokens[Clusters(subject).index])
    firsts, index = segment_starts(cells // width), Clusters(cells // width).index
    exchangeable = subjects == subjects[firsts][index]
    counts = np.full((len(firsts), width + 1), np.nan)
    counts[:, 0] = np.bincount(row, control)[firsts]
    counts[index[exchangeable], cells[exchangeable] % width + 1] = np.bincount(row, event)[exchangeable]
    return counts


def p_value(counts: Floats, sequential: bool) -> float:
    """One-sided, for `counts_by_cluster`. A `sequential` one stays valid however often it is looked at."""
    counts = counts - np.nanmin(counts, axis=1, keepdims=True)
    counts = counts[np.nanmax(counts, axis=1) > 0]
    if not len(counts):
        return 1.0
    if sequential:
        return math.exp(-max(_log_e_of_counts(counts), 0))
    observed = int(counts[:, 0].sum())
    if len(counts) > _EXACT_CLUSTERS:
        spread = math.sqrt(np.nanvar(counts, axis=1).sum())
        return NormalDist(float(np.nanmean(counts, axis=1).sum()), spread).cdf(observed + 0.5)
    total = np.ones(1)
    for row in counts:
        slots = row[~np.isnan(row)].astype(np.int64)
        total = np.convolve(total, np.bincount(slots) / len(slots))[: observed + 1]
    return min(float(total.sum()), 1.0)


def _log_e_of_counts(counts: Floats) -> float:
    """Each cluster's factor has mean 1 under the null hypothesis, so Ville's inequality bounds the product."""
    shares = counts / np.nanmax(counts, axis=1, keepdims=True)
    logs = [(-e * shares[:, 0] - np.log(np.nanmean(np.exp(-e * shares), axis=1))).sum() for e in _EFFECTS]
    return float(np.logaddexp.reduce(logs)) - math.log(len(logs))


# The e-value is the mean over these stakes, as shares of the most that can be staked. The largest suits an effect with
# no noise, and the smallest a small effect in a large, noisy sample.
_STAKES = np.array([0.15, 0.4, 0.7, 0.96])


def log_e_value(wins: Flags, losses: Flags, trial: Ints, cluster: Ints, odds: float = 1) -> float:
    """Evidence that wins are more frequent than `odds` losses to each win, which exchangeability would give.

    It is a test by betting (Shafer, 2021; Waudby-Smith and Ramdas, 2024): an e-value of 1 / alpha rejects at level
    alpha. The rows of a `trial` are exchanged together, and a cluster's score is its trials' mean net share of wins.
    That has mean 0 under the null hypothesis, so the product of 1 + stake * score is a martingale. By Ville's
    inequality it stays valid when more data is added because of what was seen.
    """
    if not wins.any():
        return -math.inf
    trials = Clusters(trial)
    won, lost = trials.sums(wins), trials.sums(losses)
    clusters = Clusters(trials.shared(cluster))
    # Against the trial's events, a lone win counts in full. Against its rows, many wins together outweigh stray ones.
    scales = [np.maximum(won + lost, 1)]
    if len(trials) < len(trial):
        scales.append(trials.sizes.astype(np.float64))
    scores = [clusters.sums((odds * won - lost) / scale) / clusters.sizes for scale in scales]
    wealth = np.concatenate([np.log1p(np.outer(_STAKES, each[each != 0])).sum(axis=1) for each in scores])
    return float(np.logaddexp.reduce(wealth)) - math.log(len(wealth))
