"""How many calls to keep in flight: more while that raises throughput, fewer when the server only queues."""

import asyncio
from collections import deque

# The first calls go alone. They are the run's measure of what one caller would see.
ALONE = 5
# While they have taken less than this many seconds in all, more go alone: enough for a p95.
ALONE_SECONDS = 0.2
MOST_ALONE = 25
# A latency below this is as good as none. Our own work for a call is cheaper in batches, and a queue so short
# hurts no one.
NEGLIGIBLE = 0.01
# Doubling the calls in flight must raise throughput by this factor, or it is undone.
WORTHWHILE = 1.2
MAX_PATIENCE = 32


class Concurrency:
    """A semaphore whose size climbs by doubling, one round of calls at a time.

    By Little's law, throughput is the number in flight over the latency. Taking the median latency of a round
    keeps a few long requests from passing for a queue.
    """

    def __init__(self, pinned: int | None, ceiling: int) -> None:
        self.limit = pinned or 1
        self.round = 0
        """Changes with `limit`. Only calls that start in a round say anything about it."""
        self._adaptive = pinned is None
        self._ceiling = ceiling
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._seconds: list[float] = []
        self._loads = 0
        self._throughput: dict[int, float] = {}
        self._rest = 0
        self._patience = 1

    async def acquire(self) -> None:
        if self._taken < self.limit and not self._waiting:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._taken -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._taken < self.limit:
            turn = self._waiting.popleft()
            if not turn.done():
                self._taken += 1
                turn.set_result(None)

    def answered(self, round: int, seconds: float, load: int) -> None:
        """Learn from a call that succeeded with `load` calls in flight."""
        if not self._adaptive or round != self.round:
            return
        self._seconds.append(seconds)
        self._loads += load
        count = len(self._seconds)
        if count < max(self.limit, 4):
            return
        if not self.round and (count < ALONE or (count < MOST_ALONE and sum(self._seconds) < ALONE_SECONDS)):
            return
        throughput = self._loads / count / max(sorted(self._seconds)[count // 2], NEGLIGIBLE)
        self._throughput[self.limit] = throughput
        if throughput < WORTHWHILE * self._throughput.get(self.limit // 2, 0):
            self._retreat()
        elif self._rest:
            self._rest -= 1
            self._begin(self.limit)
        else:
            self._begin(self.limit * 2 if self.limit * 2 <= self._ceiling else self.limit)

    def overloaded(self, round: int) -> None:
        """Yield to a server that refused a call, or let it time out."""
        if self._adaptive and round == self.round:
            self._retreat()

    def _retreat(self) -> None:
        self._rest = self._patience
        self._patience = min(self._patience * 2, MAX_PATIENCE)
        self._begin(max(1, self.limit // 2))

    def _begin(self, limit: int) -> None:
        self.limit = limit
        self.round += 1
        self._seconds, self._loads = [], 0
        self._admit()
