"""When to stop sending: the key is refused, the server is gone, every call fails, or the budget is spent."""

from collections.abc import Iterable

from jevoss.backends.calls import REFUSALS, Failure
from jevoss.errors import RunError
from jevoss.scheduler.budget import Budget

# Distinct items that must fail in a row.
STREAK = 5
# The same for refusals by a server that has answered before, which may just dislike many of the items.
LONG_STREAK = 40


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
        self.in_flight = 0

    def halt(self, failure: Failure, *, after_streak: bool = False) -> StopError:
        self.stop = self.stop or StopError(failure, after_streak=after_streak)
        return self.stop


class FailureStreak:
    """The calls to one server that have failed since its last answer."""

    def __init__(self) -> None:
        self._ever_answered = False
        self._items_by_cause: dict[str, list[int]] = {}

    @property
    def calls(self) -> int:
        return sum(map(len, self._items_by_cause.values()))

    def answered(self) -> None:
        self._ever_answered = True
        self._items_by_cause.clear()

    def retries_failed(self, item: int, cause: str) -> bool:
        """Whether retries have just proved useless against `cause`, for this item or for several others."""
        items = self._items([cause])
        return item in items or len(items) > 1

    def failed(self, item: int, cause: str, in_flight: int) -> bool:
        """Count a failure, and say whether the run should stop. One bad item, with all its variants, is not enough."""
        self._items_by_cause.setdefault(cause, []).append(item)
        timeouts = self._items_by_cause.get("timeout", [])
        if len(timeouts) >= STREAK and len(set(timeouts)) > 1:
            return True  # Each of these took the whole time-out, so fewer items are enough.
        causes = self._items_by_cause.keys()
        broken = self._items(causes - REFUSALS if self._ever_answered else causes)
        needed = STREAK if len(broken) >= STREAK else LONG_STREAK
        # Refusals come back sooner than answers, so a streak must outlast the calls that are still in flight.
        return len(self._items(causes)) >= needed and self.calls >= needed + in_flight

    def _items(self, causes: Iterable[str]) -> set[int]:
        return {item for cause in causes for item in self._items_by_cause.get(cause, [])}
