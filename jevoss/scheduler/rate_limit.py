"""How many calls to start a second: the user's cap, and a share of any limit that the server reveals."""

import asyncio
import math
from collections import deque
from time import perf_counter as clock
from typing import Literal

# The limit is shared with the user's production traffic, so about a third of it is left alone. The share is a little
# over two thirds because the rate that the search finds is seldom the whole limit.
SHARE = 0.7
# With `--rate`, the user has said how much to take. The margin keeps jitter from crossing a limit of that size.
SHARE_WITH_CAP = 0.97
# The least that a first refusal brings the pace to, in calls a second.
LOWEST_GUESS = 10
# The search ends when a rate that was refused is within this factor of one that was sustained.
NEAR = 1.45
# After so many rates pass with none refused, the refusal was a one-off.
MOST_PASSES = 4
# After so many refusals below a sustained rate, they are not about our rate.
MOST_UNEXPLAINED = 2
# After this many seconds without a call, what was learnt about the limit no longer holds calls back.
IDLE = 15

Phase = Literal["free", "trying", "settled", "ignoring"]
SECONDS: dict[Phase, float] = {"free": math.inf, "trying": 5, "settled": 300, "ignoring": 30}


class RateLimiter:
    """Finds a server's rate limit from a few refusals.

    The calls accepted just before a 429 may overstate the limit (a burst allowance) or understate it (the run had just
    begun). So rates are *tried* for a few seconds each, closing in on the limit from both sides, and the pace then
    *settles* on a share of it. When slowing down does not end the refusals, it is *ignoring* them for a while, and
    only their `Retry-After` holds.
    """

    def __init__(self, cap: float | None, online: bool = False) -> None:
        self._online = online
        self._cap = cap * SHARE_WITH_CAP if cap else math.inf
        self._share = SHARE_WITH_CAP if cap else SHARE
        self._enter("free", math.inf, 0)
        self._sustained, self._too_fast = 0.0, math.inf
        self._passes = self._unexplained = 0
        self._due = self._paused_until = self._refused_at = -math.inf
        self._recent: deque[float] = deque()
        """When the last second's calls began, less those that were refused."""
        self._since_refusal = 0
        self._accepted_since = True
        self._turn = asyncio.Lock()

    @property
    def pacing(self) -> bool:
        """Whether pacing is the answer to 429s. When it is not, fewer calls at once may be."""
        return self._phase in ("trying", "settled")

    async def wait(self) -> None:
        """Return when the next call may start."""
        active = max(self._due, self._paused_until, self._refused_at)
        if self.pacing and not self._turn.locked() and clock() > active + IDLE:
            self._enter("free", math.inf, clock())
        if self._rate < math.inf or clock() < self._paused_until:
            async with self._turn:
                while (delay := max(self._due, self._paused_until) - clock()) > 0:
                    await asyncio.sleep(delay)
                # A sleep ends a little late. Making up for at most 5 ms of that keeps the rate, and allows no burst.
                self._due = max(self._due, clock() - 0.005) + 1 / self._rate
        now = clock()
        self._recent.append(now)
        self._since_refusal += 1
        while self._recent[0] <= now - 1:
            self._recent.popleft()

    def accepted(self, started: float, now: float) -> None:
        """Learn from an answer to a call that began at `started`."""
        self._accepted_since |= started > self._refused_at
        if now < self._until:
            return
        self._passes += 1
        if self._phase != "trying" or (self._too_fast == math.inf and self._passes >= MOST_PASSES):
            self._enter("free", math.inf, now)
        else:
            # Concurrency may have held the calls below the rate on trial.
            self._sustained = min(self._rate, len(self._recent) + 1)
            self._bisect(now)

    def refused(self, started: float, now: float, wait: float | None) -> None:
        """Learn from a 429 to a call that began at `started`."""
        if wait:
            self._paused_until = max(self._paused_until, now + wait)
        if self._recent:
            self._recent.pop()
        if started > self._refused_at:
            self._since_refusal -= 1
        if not self._accepted_since or (self._phase == "ignoring" and now < self._until):
            return  # It belongs to the refusal that last slowed us down.
        resumes = now + (wait or 0)
        # Any allowance was empty at both refusals, so the server sustains at least the rate between them.
        between = min(max(self._since_refusal / max(now - self._refused_at, 1), 1), self._rate)
        isolated = now - self._refused_at > SECONDS["trying"]
        self._refused_at, self._since_refusal, self._accepted_since = now, 0, False
        if self._online and isolated and self._phase == "free":
            # Callers would wait through a search for the limit, so only a second refusal starts one.
            self._accepted_since = True
            return
        if self._phase in ("free", "ignoring"):
            self._sustained, self._too_fast, self._passes, self._unexplained = 0, math.inf, 0, 0
            self._enter("trying", 0.9 * max(len(self._recent), LOWEST_GUESS), resumes)
            return
        if self._passes == 1 and self._too_fast == math.inf:
            self._sustained = 0  # The first trial proves little: it also spent what built up in the pause before it.
        if self._phase == "settled":
            self._unexplained += 1
            self._sustained = 0
        self._sustained, self._too_fast = max(between, self._sustained), self._rate
        if self._unexplained >= MOST_UNEXPLAINED:
            self._enter("ignoring", math.inf, resumes)
        else:
            self._bisect(resumes)

    def _bisect(self, now: float) -> None:
        low, high = self._sustained, self._too_fast
        if high <= low * NEAR * 1.001:
            self._enter("settled", low * self._share, now)
        else:
            self._enter("trying", low * NEAR if high == math.inf else math.sqrt(low * high), now)

    def _enter(self, phase: Phase, rate: float, now: float) -> None:
        self._phase, self._rate, self._until = phase, min(rate, self._cap), now + SECONDS[phase]
