"""Multinomial logistic models: of a model's own logits, by regression or vector scaling, and of sparse features."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from jevoss.stats.arrays import Floats, Ints, Weights

# Keeps the scale finite when every answer is right.
_SCALE_PENALTY = 0.1
# numpy reduces rows shorter than this several times faster when they are stored by column.
_SHORT_ROW = 8
_BLAS = ThreadpoolController()
# Vector scaling has normal priors of these precisions:
# on the logarithm of the common scale, and with four labels, on each label's
# departure from it and on its bias. The last two grow with the number of labels, which then have fewer cases each.
_COMMON, _SCALE, _BIAS = 0.1, 4.0, 0.25
# A Dirichlet prior's imagined cases in each cell of the matrix.
_PSEUDO_CASES = 0.1


class Logistic(NamedTuple):
    """The logits are `scales @ x + features @ weights.T + bias`."""

    scales: Floats
    bias: Floats
    weights: Floats


def log_softmax(logits: Floats) -> Floats:
    # scipy's has ten times the overhead, on the small arrays that cross-validation brings by the thousand.
    logs = np.array(logits, np.float64, order="F" if logits.shape[1] < _SHORT_ROW else "C")
    logs -= logs.max(axis=1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return np.ascontiguousarray(logs)


def _minimum(
    loss: Callable[[Floats], tuple[float, Floats]], start: Floats, tolerance: float, steps: int, memory: int = 10
) -> Floats:
    """`loss` also gives its gradient. BLAS threads would make these small fits ten times slower on a busy machine."""
    options: Any = {"ftol": tolerance, "maxiter": steps, "maxcor": memory}
    with _BLAS.limit(limits=1, user_api="blas"):
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(best.x)


def fit_logistic(
    x: Floats, features: Floats, gold: Ints, penalty: float, bias_penalty: float = 1, weight: Weights = None
) -> Logistic:
    """`x` is a stack of logits, each with a column for each label. `penalty` is L2, on standardised features.

    An infinite `bias_penalty` leaves the bias out. No scale is then negative, so one alone changes no answer.
    """
    (parts, n, labels), width, biased = x.shape, features.shape[1], bias_penalty < math.inf
    # Centred, so that the bias alone sets the base rates, and scaled, so that one penalty suits any model.
    x_mean, mean = x.mean(axis=1, keepdims=True) * biased, features.mean(axis=0) * biased
    x_spread, spread = np.array([_spread(each) for each in x - x_mean]), _spread(features - mean)
    z = (x - x_mean).reshape(parts, -1) / x_spread[:, np.newaxis]
    design = np.column_stack([(features - mean) / spread, np.ones((n, int(biased)))])
    penalties = np.append(np.full(width, penalty), [bias_penalty] if biased else [])
    counts = 1.0 if weight is None else (weight / weight.mean())[:, np.newaxis]
    one_hot = np.eye(labels)[gold] * counts

    def loss(theta: Floats) -> tuple[float, Floats]:
        scales, weights = theta[:parts], theta[parts:].reshape(labels, -1)
        logs = log_softmax((scales @ z).reshape(n, labels) + design @ weights.T)
        shrunk = weights * penalties
        value = -np.vdot(logs, one_hot) + (np.vdot(shrunk, weights) + _SCALE_PENALTY * scales @ scales) / 2
        # In place, since fresh memory for a large array costs as much as the arithmetic.
        errors = np.exp(logs, out=logs)
        errors *= counts
        errors -= one_hot
        slopes = (errors.T @ design + shrunk).ravel()
        return float(value) / n, np.concatenate([z @ errors.ravel() + _SCALE_PENALTY * scales, slopes]) / n

    start = np.append(np.minimum(x_spread, 2) / parts, np.zeros(labels * design.shape[1]))
    # Bounds cost scipy more than the fit does, so a negative scale is put right afterwards.
    theta = _minimum(loss, start, 1e-6, 200)
    scales = (theta[:parts] if biased else np.maximum(theta[:parts], 1e-3)) / x_spread
    fitted = theta[parts:].reshape(labels, -1)
    weights = fitted[:, :width] / spread
    return Logistic(scales, fitted[:, width:].sum(axis=1) - scales @ x_mean[:, 0] - weights @ mean, weights)


def _spread(values: Floats) -> float:
    """1 for values that are constant but for rounding, which must not be scaled up."""
    return spread if values.size and (spread := float(np.sqrt(np.square(values).mean()))) > 1e-6 else 1


def fit_multinomial(
    blocks: Sequence[Any], gold: Ints, labels: int, penalty: float, weight: Weights = None
) -> list[Floats]:
    """The L2-regularised weights of each block of features, sparse or dense. A row without a label does not count."""
    counts = (gold >= 0) * (1.0 if weight is None else weight)
    counts = (counts * (gold >= 0).sum() / (counts.sum() or 1))[:, np.newaxis]
    ends, rows = np.cumsum([block.shape[1] for block in blocks]), np.arange(len(gold))

    def unpack(theta: Floats) -> list[Any]:
        """In single precision, or scipy would convert the whole of a sparse block at every step."""
        return np.split(theta.reshape(-1, labels).astype(np.float32), ends[:-1])

    def loss(theta: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.sum([block @ its for block, its in zip(blocks, unpack(theta), strict=True)], axis=0))
        value = penalty * (theta @ theta) / 2 - np.vdot(counts, logs[rows, gold])
        errors = np.exp(logs, out=logs)
        errors[rows, gold] -= 1
        errors = (errors * counts).astype(np.float32)
        slopes = np.vstack([block.T @ errors for block in blocks]).ravel()
        return float(value) / len(gold), (slopes + penalty * theta) / len(gold)

    # With so many weights, a longer memory would cost more than the steps that it saves.
    return unpack(_minimum(loss, np.zeros(ends[-1] * labels), 1e-4, 50, memory=3))


class VectorScaling(NamedTuple):
    """A case looks like each label by `softmax(scales * logs + bias)`."""

    scales: Floats
    bias: Floats
    hidden: Floats
    """A row for each label, and a column for each of `rare`: the share that look like the one and are the other."""


def fit_vector_scaling(logs: Floats, gold: Ints, rare: list[int], weight: Weights = None) -> VectorScaling:
    """The posterior mode of vector scaling (Guo et al., 2017) with a transition matrix, as in models of label noise.

    Scaling alone makes a rare class ever less likely as the model grows surer of another. The matrix keeps a share of
    such cases for the class, which matters when a model is blind to some. `logs` has a column for each label.
    """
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
    scales, bias, log_shares = unpack(_minimum(loss, start, 1e-8, 300))
    return VectorScaling(scales / spread, bias, np.exp(log_shares[:, 1:]) * (1 - np.eye(k)[:, rare]))
