"""How many calls to keep in flight, and how many to start a second."""

import asyncio
import math
from collections import deque
from time import perf_counter as clock
from typing import Literal, NamedTuple

# For `Concurrency`.
# The first calls go alone. They are the run's measure of what one caller would see.
ALONE = 3
# Where `MOST_ALONE` take less than this many seconds in all, that many go alone: enough for a p95.
ALONE_SECONDS = 0.3
MOST_ALONE = 25
# A latency below this is as good as none. Our own work for a call is cheaper in batches, and a queue so short
# hurts no one.
NEGLIGIBLE = 0.01
# When calls alone take less than `QUICK` seconds, even a queue of `FIRST_STEP` is short, so small steps are skipped.
QUICK = 0.5
FIRST_STEP = 8
# A step up must keep this share of the throughput for each call in flight (a doubling must gain a fifth), or is undone.
WORTHWHILE = 0.6
# A round that used less than this share of its limit had too little to ask, as in an attack's first waves.
BUSY = 0.75
MAX_BACKOFF = 32

# For `RateLimiter`.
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


class Ticket(NamedTuple):
    """Of one attempt."""

    round: int
    sampled: bool


class Concurrency:
    """A semaphore whose size climbs by doubling, one round of calls at a time.

    By Little's law, throughput is the number in flight over the latency. A round is judged on the first calls to
    *start* in it, once all have ended: the first to end would hide those that a full listen queue has stalled.
    """

    def __init__(self, pinned: int | None, ceiling: int, batched: bool = False) -> None:
        """`batched` goes from the first calls straight to the ceiling, since a longer queue makes better batches."""
        self._batched = batched
        self.limit = pinned or 1
        self._round = 0
        self._adaptive = pinned is None
        self._ceiling = ceiling
        self.one_at_a_time = False
        """Holds calls to one in flight, whatever the limit."""
        self._permits = asyncio.Semaphore(1)
        self._issued = 1
        self.release = self._permits.release
        self._seconds: list[float] = []
        self._loads = self._awaited = self._sample_size = 0
        self._throughput: dict[int, float] = {}
        self._hold_rounds = 0
        self._backoff = self._proven = 1
        self._hold_until = 0.0

    async def acquire(self) -> None:
        """Take a permit. Whoever gets one also retires or issues permits, until their number is the limit."""
        while True:
            await self._permits.acquire()
            allowed = 1 if self.one_at_a_time else self.limit
            if self._issued <= allowed:
                break
            self._issued -= 1
        while self._issued < allowed:
            self._issued += 1
            self.release()

    def starting(self) -> Ticket:
        sampled = self._adaptive and self._wants(len(self._seconds) + self._awaited)
        if sampled:
            self._awaited += 1
        return Ticket(self._round, sampled)

    def _wants(self, count: int) -> bool:
        """Whether the round needs more than `count` calls."""
        if self._round:
            return count < self._sample_size
        affordable = sum(self._seconds) + (MOST_ALONE - count) * min(self._seconds, default=0) < ALONE_SECONDS
        return count < ALONE or (count < MOST_ALONE and affordable)

    def ended(self, ticket: Ticket, seconds: float | None, load: int) -> None:
        """Learn from a call that had `load` calls in flight. `seconds` is None if it failed."""
        if not ticket.sampled or ticket.round != self._round:
            return
        self._awaited -= 1
        if seconds is not None:
            self._seconds.append(seconds)
            self._loads += load
        if not self._awaited and not self._wants(len(self._seconds)):
            self._evaluate_round(sorted(self._seconds))

    def _evaluate_round(self, seconds: list[float]) -> None:
        if self._batched:
            self._adaptive = False
            self._begin(self._ceiling)
            return
        count = len(seconds)
        # The median keeps a few long requests from passing for a queue. The mean counts only when stalls dominate it.
        latency = max(seconds[count // 2], sum(seconds) / count / 2, NEGLIGIBLE)
        below = max((limit for limit in self._throughput if limit < self.limit), default=None)
        load, least = self._loads / count, WORTHWHILE * self._throughput[below] / below if below else 0
        if load < BUSY * self.limit and 1 / latency >= least:
            self._begin(self.limit)  # The server kept up, but was not shown this limit.
            return
        throughput = self._throughput[self.limit] = load / latency
        if below and throughput / self.limit < least:
            if self.limit > below * 2:
                self._begin(below)  # The first step was too large, so small ones follow.
                return
            if latency > max(seconds[count // 2], NEGLIGIBLE):
                # Each try stalls some calls, however quickly the rounds go by.
                self._hold_until = clock() + self._backoff * 2 * seconds[-1]
            self._halve()
            return
        if self.limit > self._proven:
            self._proven, self._backoff = self.limit, 1
        if self._hold_rounds or clock() < self._hold_until:
            self._hold_rounds = max(self._hold_rounds - 1, 0)
            self._begin(self.limit)
        else:
            wanted = FIRST_STEP if not self._round and latency < QUICK else self.limit * 2
            self._begin(min(wanted, self._ceiling))

    def overloaded(self, ticket: Ticket) -> None:
        """Yield to a server that refused a call, or let it time out."""
        if self._adaptive and ticket.round == self._round:
            self._halve()

    def _halve(self) -> None:
        self._hold_rounds = self._backoff
        self._backoff = min(self._backoff * 2, MAX_BACKOFF)
        self._begin(max(1, self.limit // 2))

    def _begin(self, limit: int) -> None:
        # The calls that a step up admits start at once, under its full load, and can judge it a turn sooner. Larger
        # steps wait that turn, or they would run far past a rate limit's burst allowance.
        climbing = limit > self.limit == self._proven == FIRST_STEP
        self._sample_size = max(limit - self.limit if climbing else limit, 4)
        self.limit = limit
        self._round += 1
        self._seconds, self._loads, self._awaited = [], 0, 0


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
