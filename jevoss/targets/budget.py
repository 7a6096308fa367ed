"""Keeping spending under a cap. Each call reserves what it could cost, and is then charged what it did cost."""

import asyncio
import math
from functools import lru_cache
from typing import NamedTuple

import msgspec

from jevoss.backends.base import Backend, CallError, Outcome
from jevoss.backends.prices import estimate_cost, most_cost, pricer
from jevoss.protocol import Request, Usage

CONSENT_ABOVE = 1.0
"""The most dollars that a command spends unless the user has agreed to more."""
# Where we cannot limit a reply's length, calls in flight are allowed for as if each were this many times the most
# expensive so far, or a reply of this many tokens. That leaves few in flight near the cap.
_SURPRISE = 10
_LONG_REPLY = Usage(0, 4096)
# Sizes are rounded up to this many bytes, because looking a price up takes longer than a call.
_SIZE_STEP = 64


class OverBudgetError(Exception):
    """A call does not fit in what is left of the budget."""


class Forecast(NamedTuple):
    """What one call may cost, in dollars."""

    likely: float = 0.0
    worst: float = 0.0
    bounded: bool = False
    """Whether `worst` is a true upper bound."""
    size: int = 0


class Budget:
    """One that is not `explicit` is the most that the user has agreed to, or that needs no consent."""

    def __init__(self, cap: float = CONSENT_ABOVE, *, explicit: bool = False) -> None:
        self.cap, self.explicit = cap, explicit
        self.spent = 0.0
        self._reserved = 0.0
        self._calls = 0
        self._settled = asyncio.Event()

    async def reserve(self, forecast: Forecast) -> Forecast:
        """Return once the call may start, or raise `OverBudgetError`. Each reservation must be settled."""
        needed = forecast.worst if forecast.bounded and self.explicit else forecast.likely
        while True:
            if needed and self.spent + needed > self.cap:
                raise OverBudgetError(self._refusal(needed))
            if not self._calls or not forecast.worst or self.spent + self._reserved + forecast.worst <= self.cap:
                break
            await self._settled.wait()
        self._reserved += forecast.worst
        self._calls += 1
        return forecast

    def settle(self, forecast: Forecast, cost: float) -> None:
        self._reserved -= forecast.worst
        self._calls -= 1
        self.spent += cost
        self._settled.set()  # Wakes the calls that are waiting now.
        self._settled.clear()

    def _refusal(self, needed: float) -> str:
        if not self.explicit:
            return f"spending came close to ${self.cap:,.2f}, the most that it may reach without --budget or --yes"
        refusal = f"the budget of ${self.cap:g} allows no more calls"
        return f"{refusal}: the next could cost ${needed:.2g}" if needed > self.cap / 10 else refusal

    @property
    def notes(self) -> list[str]:
        if self.spent <= self.cap * (1 + 1e-9):
            return []
        what = "budget" if self.explicit else "spending limit"
        return [
            f"The {what} of ${self.cap:g} was passed by ${self.spent - self.cap:.2g}, "
            "because a call cost more than the earlier ones suggested."
        ]


class CostModel:
    """Forecasts the calls to one backend, from its price and from what earlier calls cost."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._listed = lru_cache(1024)(self._look_up)
        self._priced = bool(estimate_cost(backend.target, 1, 0))
        self._long_reply = pricer(backend.target)(None, _LONG_REPLY) or 0.0
        self._most = self._most_per_byte = 0.0
        self.measured = False
        """Whether a reply has shown what calls cost, or that the server does not say."""

    def _look_up(self, size: int, output_limit: int | None) -> tuple[float, float | None]:
        target = self._backend.target
        bound = None if output_limit is None else most_cost(target, size, output_limit)
        return estimate_cost(target, 1, size) or 0.0, bound

    def forecast(self, request: Request) -> Forecast:
        if self.measured and not (self._priced or self._most):
            return Forecast()
        size = len(msgspec.json.encode(request))
        listed, bound = self._listed(math.ceil(size / _SIZE_STEP) * _SIZE_STEP, self._backend.output_limit(request))
        # A shorter request costs no more than an earlier one did, and a longer one no more for each byte.
        likely = max(listed, self._most, size * self._most_per_byte)
        # A server that reports its own cost may charge more than the price that we know.
        if bound is not None and self._most <= bound:
            return Forecast(min(likely, bound), bound, True, size)
        return Forecast(likely, max(_SURPRISE * likely, likely + self._long_reply), False, size)

    def charge(self, forecast: Forecast, result: Outcome | CallError | None) -> float:
        """What an attempt counts for. One that the server failed, and reported no usage for, is not billed."""
        usage = None if result is None else result.usage
        if usage is None:
            if isinstance(result, CallError) and result.cause == "timeout":
                # The server may still finish, and bill, a call that we stopped waiting for.
                return forecast.likely if self.measured else forecast.worst
            return 0.0
        self.measured = True
        if usage.cost is None:
            return forecast.likely
        self._most = max(self._most, usage.cost)
        if forecast.size:
            self._most_per_byte = max(self._most_per_byte, usage.cost / forecast.size)
        return usage.cost
