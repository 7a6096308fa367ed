"""When to stop sending: the key is refused, the server is gone, every call fails, or the budget is spent."""

import asyncio
import os
import sys
from contextlib import suppress

from jevoss.backends.calls import REFUSALS, Failure
from jevoss.errors import RunError
from jevoss.scheduler.budget import Budget

# Distinct items that must fail in a row.
STREAK = 5
# The same for refusals by a server that has answered before, which may just dislike many of the items.
LONG_STREAK = 40
# File descriptors that are left for the run's files, name lookups and imports.
_SPARE_FILES = 48


class StopError(RunError):
    """No more calls may start. It is raised only once those in flight have finished and been saved."""

    def __init__(self, failure: Failure, *, after_streak: bool = False) -> None:
        super().__init__(str(failure))
        self.failure = failure
        self.after_streak = after_streak
        """Whether the cause is only that calls kept failing."""


class RunLimits:
    """Shared by every call of one run, or of one server."""

    def __init__(self) -> None:
        self.budget: Budget | None = None
        self.stop: StopError | None = None
        self._in_flight = 0
        self._idle: asyncio.Event | None = None

    def halt(self, failure: Failure, *, after_streak: bool = False) -> StopError:
        self.stop = self.stop or StopError(failure, after_streak=after_streak)
        return self.stop

    def call_started(self) -> None:
        self._in_flight += 1

    def call_ended(self) -> None:
        self._in_flight -= 1
        if self._idle is not None and not self._in_flight:
            self._idle.set()

    async def drain(self) -> None:
        """Return once no call is in flight."""
        while self._in_flight:
            if self._idle is None or self._idle.is_set():
                self._idle = asyncio.Event()
            await self._idle.wait()


def connections_allowed() -> int:
    """How many more sockets this process can hold, under its limit on open files."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = 0
    with suppress(OSError):
        in_use = len(os.listdir("/dev/fd"))  # noqa: PTH208
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit - in_use - _SPARE_FILES


class FailureStreak:
    """The calls to one server that have failed since its last answer."""

    def __init__(self) -> None:
        self.calls = 0
        self._ever_answered = False
        self._items: set[int] = set()
        self._by_cause: dict[str, set[int]] = {}
        self._timeouts = 0

    def answered(self) -> None:
        self._ever_answered = True
        if self.calls:
            self.calls = self._timeouts = 0
            self._items.clear()
            self._by_cause.clear()

    def retries_failed(self, item: int, cause: str) -> bool:
        """Whether retries have just proved useless against `cause`, for this item or for several others."""
        items = self._by_cause.get(cause, ())
        return item in items or len(items) > 1

    def failed(self, item: int, failure: Failure, in_flight: int) -> bool:
        """Count a failure, and say whether the run should stop. One bad item, with all its variants, is not enough."""
        self.calls += 1
        self._items.add(item)
        self._by_cause.setdefault(failure.cause, set()).add(item)
        self._timeouts += failure.cause == "timeout"
        if self._timeouts >= STREAK and len(self._by_cause["timeout"]) > 1:
            return True  # Each of these took the whole time-out, so fewer items are enough.
        excused = REFUSALS if self._ever_answered else ()
        broken = set().union(*(items for cause, items in self._by_cause.items() if cause not in excused))
        needed = STREAK if len(broken) >= STREAK else LONG_STREAK
        # Refusals come back sooner than answers, so a streak must outlast the calls that are still in flight.
        return len(self._items) >= needed and self.calls >= needed + in_flight
