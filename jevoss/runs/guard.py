"""When to stop sending: the key is refused, the server is gone, every call fails, or the budget is spent."""

from jevoss.backends.calls import Failure
from jevoss.errors import RunError

# Distinct items that must fail in a row, beyond those that were in flight together.
STREAK = 5


class StopError(RunError):
    """No more calls may start. Those in flight finish and are saved."""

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

    def halt(self, failure: Failure, *, hopeless: bool = False) -> StopError:
        self.stop = self.stop or StopError(failure, hopeless=hopeless)
        return self.stop

    def reserve(self, estimate: float) -> None:
        if self.budget is not None and self.committed + estimate > self.budget:
            raise self.halt(Failure("denied", f"the budget of ${self.budget:g} allows no more calls"))
        self.committed += estimate


class Streak:
    """The calls to one server that have failed since its last answer."""

    def __init__(self) -> None:
        self.calls = 0
        self._ever_answered = False
        self._items: set[int] = set()
        self._timeouts = 0

    def answered(self) -> None:
        self._ever_answered = True
        if self.calls:
            self.calls = self._timeouts = 0
            self._items.clear()

    def failed(self, item: int, failure: Failure, in_flight: int) -> bool:
        """Whether going on is hopeless. One bad item, with all its variants, is no reason to stop."""
        if self._ever_answered and failure.cause in ("rejected", "unanswered"):
            return False
        self.calls += 1
        self._items.add(item)
        self._timeouts += failure.cause == "timeout"
        # Refusals come back sooner than answers, so a streak must outlast the calls that are still out.
        return len(self._items) >= STREAK + in_flight or self._timeouts >= STREAK
