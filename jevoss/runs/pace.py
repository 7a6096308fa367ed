"""How many calls to start a second: the user's cap, and a share of any limit that the server reveals."""

import asyncio
import math
from collections import deque
from typing import Literal

# The limit is shared with the user's production traffic, so a third of it is left alone.
SHARE = 2 / 3
# With `--rate`, the user has said how much to take.
SHARE_WITH_CAP = 0.95
TRIAL_SECONDS = 4.0
SEARCH_SECONDS = 10.0
SETTLED_SECONDS = 300.0
DEAF_SECONDS = 30.0
MAX_CUTS = 3

Phase = Literal["free", "search", "trial", "settled", "deaf"]


class Pace:
    """Finds a server's rate limit from a few refusals.

    A first 429 says little, because a burst allowance hides the steady limit. So the pace *searches* upwards until
    it is refused again, *tries* just under the rate that was accepted then, and *settles* on a share of it once the
    trial passes. When cutting the pace does not end the refusals, they are not about our rate: it turns *deaf* to
    them for a while, and only their `Retry-After` holds.
    """

    def __init__(self, cap: float | None) -> None:
        self._cap = cap or math.inf
        self._share = SHARE_WITH_CAP if cap else SHARE
        self._phase: Phase = "free"
        self._until = math.inf
        self._rate = self._cap
        self._limit = math.inf
        self._cuts = 0
        self._due = self._paused_until = self._refused_at = -math.inf
        self._accepted: deque[float] = deque()
        self._since_refusal = 0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        """Return when the next call may start."""
        clock = asyncio.get_running_loop().time
        if self._rate == math.inf and clock() >= self._paused_until:
            return
        async with self._turn:
            while (delay := max(self._due, self._paused_until) - clock()) > 0:
                await asyncio.sleep(delay)
            # A sleep ends a little late. Making up to 5 ms of that good keeps the rate without allowing a burst.
            self._due = max(self._due, clock() - 0.005) + 1 / self._rate

    def accepted(self, now: float) -> None:
        self._accepted.append(now)
        self._since_refusal += 1
        self._last_second(now)
        if now >= self._until:
            if self._phase == "trial":
                self._enter("settled", self._limit * self._share, now + SETTLED_SECONDS)
            else:
                self._enter("free", math.inf, math.inf)
            self._cuts = 0
        elif self._phase == "search":
            self._rate = min(self._rate + 0.25, self._cap)

    def refused(self, started: float, now: float, wait: float | None) -> None:
        """Learn from a 429 to a call that began at `started`."""
        if wait:
            self._paused_until = max(self._paused_until, now + wait)
        if started <= self._refused_at or (self._phase == "deaf" and now < self._until):
            return  # It was already on its way when we last slowed down.
        resumes = now + (wait or 0)
        recent = max(self._last_second(now), 1)
        if self._phase in ("free", "deaf"):
            self._enter("search", max(0.9 * recent, 10), resumes + SEARCH_SECONDS)
        elif self._cuts == MAX_CUTS:
            self._enter("deaf", math.inf, resumes + DEAF_SECONDS)
        else:
            # Any allowance was empty at both refusals, so the server sustains at least the rate between them.
            sustained = self._since_refusal / max(now - self._refused_at, 1)
            self._limit = recent if self._phase == "search" else max(min(sustained, self._rate), 0.7 * self._rate, 1)
            self._cuts += 1
            self._enter("trial", 0.9 * self._limit, resumes + TRIAL_SECONDS)
        self._refused_at, self._since_refusal = now, 0

    def _last_second(self, now: float) -> int:
        while self._accepted and self._accepted[0] <= now - 1:
            self._accepted.popleft()
        return len(self._accepted)

    def _enter(self, phase: Phase, rate: float, until: float) -> None:
        self._phase, self._rate, self._until = phase, min(rate, self._cap), until
