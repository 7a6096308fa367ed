"""Vector scaling (Guo et al., 2017), followed by a transition matrix as in models of label noise.

Scaling alone makes a rare class ever less likely as the model grows surer of another. The matrix keeps a share of such
cases for the class, which matters when a model is blind to some of them.
"""

import math
from typing import NamedTuple

import numpy as np

from jevoss.stats.arrays import Floats, Ints, Weights
from jevoss.stats.logistic import log_softmax
from jevoss.stats.optimising import lbfgs

# The precisions of normal priors: on the logarithm of the common scale, and with four labels, on each label's
# departure from it and on its bias. The last two grow with the number of labels, which then have fewer cases each.
_COMMON, _SCALE, _BIAS = 0.1, 4.0, 0.25
# A Dirichlet prior's imagined cases in each cell of the matrix.
_PSEUDO_CASES = 0.1


class VectorScaling(NamedTuple):
    """A case looks like each label by `softmax(scales * logs + bias)`."""

    scales: Floats
    bias: Floats
    hidden: Floats
    """A row for each label, and a column for each of `rare`: the share that look like the one and are the other."""


def fit_vector_scaling(logs: Floats, gold: Ints, rare: list[int], weight: Weights = None) -> VectorScaling:
    """The posterior mode. `logs` has a column of log-probabilities for each label."""
    (n, k), spread = logs.shape, float(logs.std()) or 1.0
    z, one_hot, growth = logs / spread, np.eye(k)[gold], math.sqrt(k) / 2
    counts = np.ones((n, 1)) if weight is None else (weight / weight.mean())[:, np.newaxis]
    precision = np.r_[_COMMON, np.repeat([_SCALE * growth, _BIAS * growth, 0], [k, k, k * len(rare)])]

    def unpack(theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The first column of the shares is for the cases that are what they look like."""
        log_shares = log_softmax(np.column_stack([np.zeros(k), theta[2 * k + 1 :].reshape(k, len(rare))]))
        return np.exp(np.minimum(theta[0] + theta[1 : k + 1], 20)), theta[k + 1 : 2 * k + 1], log_shares

    def loss(theta: Floats) -> tuple[float, Floats]:
        scales, bias, log_shares = unpack(theta)
        looks, shares = np.exp(log_softmax(z * scales + bias)), np.exp(log_shares)
        routes = one_hot * shares[:, 0] + one_hot[:, rare] @ shares[:, 1:].T
        likelihood = (looks * routes).sum(axis=1, keepdims=True) + 1e-100
        weights = counts * looks / likelihood
        errors = counts * looks - weights * routes
        by_scale = (errors * z).sum(axis=0) * scales
        cases = (
            shares * np.column_stack([(weights * one_hot).sum(axis=0), weights.T @ one_hot[:, rare]]) + _PSEUDO_CASES
        )
        by_share = (cases.sum(axis=1, keepdims=True) * shares - cases)[:, 1:]
        value = (
            np.vdot(precision * theta, theta) / 2
            - (counts * np.log(likelihood)).sum()
            - _PSEUDO_CASES * log_shares.sum()
        )
        return float(value) / n, (
            np.r_[by_scale.sum(), by_scale, errors.sum(axis=0), by_share.ravel()] + precision * theta
        ) / n

    start = np.r_[math.log(min(spread, 3)), np.zeros(2 * k), np.full(k * len(rare), -5.0)]
    scales, bias, log_shares = unpack(lbfgs(loss, start, options={"ftol": 1e-8, "maxiter": 300}))
    return VectorScaling(scales / spread, bias, np.exp(log_shares[:, 1:]) * (1 - np.eye(k)[:, rare]))
