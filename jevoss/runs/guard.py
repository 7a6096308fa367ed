"""When to stop sending: the key is refused, the server is gone, every call fails, or the budget is spent."""

import asyncio

from jevoss.backends.calls import Failure
from jevoss.errors import RunError

# Distinct items that must fail in a row.
STREAK = 5
# The same for refusals by a server that has answered before, which may just dislike many of the items.
LONG_STREAK = 40
REFUSALS = ("rejected", "unanswered")


class StopError(RunError):
    """No more calls may start. It is raised only once those in flight have finished and been saved."""

    def __init__(self, failure: Failure, *, hopeless: bool = False) -> None:
        super().__init__(str(failure))
        self.failure = failure
        self.hopeless = hopeless
        """Whether the cause is only that calls kept failing."""


class Guard:
    """Shared by every call of one command."""

    def __init__(self, budget: float | None = None) -> None:
        self.budget = budget
        self.stop: StopError | None = None
        self.committed = 0.0
        """Dollars spent, plus the estimates of the calls in flight."""
        self.in_flight = 0
        self._landing: asyncio.Event | None = None

    def halt(self, failure: Failure, *, hopeless: bool = False) -> StopError:
        self.stop = self.stop or StopError(failure, hopeless=hopeless)
        return self.stop

    def reserve(self, estimate: float) -> bool:
        """Set `estimate` aside. False when that must wait for the calls in flight, which may cost less than feared."""
        if self.budget is not None and self.committed + estimate > self.budget:
            if self.in_flight:
                return False
            raise self.halt(Failure("denied", f"the budget of ${self.budget:g} allows no more calls"))
        self.committed += estimate
        return True

    def landed(self) -> None:
        """A call in flight has ended, in any way."""
        self.in_flight -= 1
        if self._landing is not None:
            self._landing.set()
            self._landing = None

    async def next_landing(self) -> None:
        self._landing = self._landing or asyncio.Event()
        await self._landing.wait()


class Streak:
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

    def foretells(self, item: int, cause: str) -> bool:
        """Whether retries have just proved useless against `cause`, for this item or for several others."""
        items = self._by_cause.get(cause, ())
        return item in items or len(items) > 1

    def failed(self, item: int, failure: Failure, in_flight: int) -> bool:
        """Whether going on is hopeless. One bad item, with all its variants, is no reason to stop."""
        self.calls += 1
        self._items.add(item)
        self._by_cause.setdefault(failure.cause, set()).add(item)
        self._timeouts += failure.cause == "timeout"
        if self._timeouts >= STREAK and len(self._by_cause["timeout"]) > 1:
            return True  # Each of these took the whole time-out, so fewer items will do.
        excused = REFUSALS if self._ever_answered else ()
        broken = set().union(*(items for cause, items in self._by_cause.items() if cause not in excused))
        needed = STREAK if len(broken) >= STREAK else LONG_STREAK
        # Refusals come back sooner than answers, so a streak must outlast the calls that are still out.
        return len(self._items) >= needed and self.calls >= needed + in_flight
