"""Minimising a smooth loss."""

from collections.abc import Callable
from typing import Any

from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from jevoss.stats.arrays import Floats

_BLAS = ThreadpoolController()


def lbfgs(loss: Callable[[Floats], tuple[float, Floats]], start: Floats, **arguments: Any) -> Floats:
    """`loss` also gives its gradient. BLAS threads would make these small fits ten times slower on a busy machine."""
    with _BLAS.limit(limits=1, user_api="blas"):
        solution: Floats = minimize(loss, start, jac=True, method="L-BFGS-B", **arguments).x
    return solution
