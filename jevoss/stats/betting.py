"""Tests by betting (Shafer, 2021; Waudby-Smith and Ramdas, 2024). An e-value of 1 / alpha rejects at level alpha.

Each cluster's score has mean 0 under the null hypothesis, however its rows depend on each other. So the product of
1 + stake * score over clusters is a martingale, and by Ville's inequality it stays valid when more data is added
because of what was seen.
"""

import math

import numpy as np

from jevoss.stats.arrays import Clusters, Flags, Ints

# The e-value is the mean over these stakes, as shares of the most that can be staked. The largest suits an effect with
# no noise, and the smallest a small effect in a large, noisy sample.
_STAKES = np.array([0.15, 0.4, 0.7, 0.96])


def log_e_value(wins: Flags, losses: Flags, trial: Ints, cluster: Ints, odds: float = 1) -> float:
    """Evidence that wins are more frequent than `odds` losses to each win, which exchangeability would give.

    The rows of a `trial` are exchanged together. A cluster counts once, by its trials' mean net share of wins.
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
