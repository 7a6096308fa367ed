"""Multinomial logistic regression that is shrunk towards a model's own logits, and not towards zero."""

import math
from typing import NamedTuple

import numpy as np

from jevoss.stats.arrays import Floats, Ints, Weights
from jevoss.stats.optimising import lbfgs

# Keeps the scale finite when every answer is right.
_SCALE_PENALTY = 0.1
# numpy reduces rows shorter than this several times faster when they are stored by column.
_SHORT_ROW = 8


class Logistic(NamedTuple):
    """The logits are `scale * x + features @ weights.T + bias`."""

    scale: float
    bias: Floats
    weights: Floats

    def logits(self, x: Floats, features: Floats) -> Floats:
        logits: Floats = self.scale * x + features @ self.weights.T + self.bias
        return logits


def log_softmax(logits: Floats) -> Floats:
    # scipy's has ten times the overhead, on the small arrays that cross-validation brings by the thousand.
    logs = np.array(logits, np.float64, order="F" if logits.shape[1] < _SHORT_ROW else "C")
    logs -= logs.max(axis=1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return np.ascontiguousarray(logs)


def fit_logistic(
    x: Floats, features: Floats, gold: Ints, penalty: float, bias_penalty: float = 1, weight: Weights = None
) -> Logistic:
    """`x` has a column for each label. `penalty` is that of an L2 norm of the weights, on standardised features.

    An infinite `bias_penalty` leaves the bias out. The scale is never negative, so alone it changes no answer.
    """
    (n, labels), width, biased = x.shape, features.shape[1], bias_penalty < math.inf
    # Centred, so that the bias alone sets the base rates, and scaled, so that one penalty suits any model.
    x_mean, mean = (values.mean(axis=0) * biased for values in (x, features))
    x_spread, spread = (
        float(np.sqrt(np.square(v).mean())) or 1 if v.size else 1 for v in (x - x_mean, features - mean)
    )
    z, design = (x - x_mean) / x_spread, np.column_stack([(features - mean) / spread, np.ones((n, int(biased)))])
    penalties = np.array([penalty] * width + [bias_penalty] * biased)
    counts = 1.0 if weight is None else (weight / weight.mean())[:, np.newaxis]
    one_hot = np.eye(labels)[gold] * counts

    def loss(theta: Floats) -> tuple[float, Floats]:
        scale, weights = theta[0], theta[1:].reshape(labels, -1)
        logs = log_softmax(scale * z + design @ weights.T)
        shrunk = weights * penalties
        value = -np.vdot(logs, one_hot) + (np.vdot(shrunk, weights) + _SCALE_PENALTY * scale**2) / 2
        # In place, since fresh memory for a large array costs as much as the arithmetic.
        errors = np.exp(logs, out=logs)
        errors *= counts
        errors -= one_hot
        slopes = (errors.T @ design + shrunk).ravel()
        return float(value) / n, np.concatenate([[np.vdot(errors, z) + _SCALE_PENALTY * scale], slopes]) / n

    start = np.append(min(x_spread, 2), np.zeros(labels * design.shape[1]))
    # Bounds cost scipy more than the fit does, so a negative scale is put right afterwards.
    theta = lbfgs(loss, start, options={"ftol": 1e-6, "maxiter": 200})
    scale = float(theta[0] if biased else max(theta[0], 1e-3)) / x_spread
    fitted = theta[1:].reshape(labels, -1)
    weights = fitted[:, :width] / spread
    return Logistic(scale, fitted[:, width:].sum(axis=1) - scale * x_mean - weights @ mean, weights)
