"""How many calls to keep in flight: more while that raises throughput, fewer when the server only queues."""

import asyncio
from time import perf_counter as clock
from typing import NamedTuple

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
