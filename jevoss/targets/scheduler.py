"""The scheduler for one server: it paces, sends, retries and prices each call, and knows when a run must stop."""

import asyncio
import random
from collections.abc import Iterable
from time import perf_counter as clock
from typing import Any, Protocol

from msgspec.structs import replace

from jevoss.backends import backend_of
from jevoss.backends.base import REFUSALS, CallError, Failure, Outcome, Slot, unanswered
from jevoss.backends.prices import pricer
from jevoss.errors import RunError, UnreachableError
from jevoss.protocol import Request, Usage, read_reply
from jevoss.target import Target
from jevoss.targets.budget import Budget, CostModel, Forecast, OverBudgetError
from jevoss.targets.pacing import Concurrency, RateLimiter, Ticket

# Distinct items that must fail in a row.
STREAK = 5
# The same for refusals by a server that has answered before, which may just dislike many of the items.
LONG_STREAK = 40

# A call is given up when it has failed this often by one cause. Other causes get one attempt.
ATTEMPTS = {"limited": 12, "overloaded": 12, "broken": 6, "unreachable": 6, "adjusted": 8, "timeout": 2}
# For a caller who is waiting, and against a cause that has just outlasted other calls' retries.
FEW_ATTEMPTS = 2
FIRST_WAIT = 0.15
LONGEST_BACKOFF = 8.0
# The longest `Retry-After` that a run, and a waiting caller, will accept.
LONGEST_WAIT = 300.0
LONGEST_ONLINE_WAIT = 5.0
OPEN_SECONDS = 10.0
_DRAIN_POLL_SECONDS = 0.01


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


class CallLog(Protocol):
    """Keeps the calls that make up a request, so that none is paid for twice or left out of the bill."""

    def saved_call(self, request: Request, slot: Slot) -> Outcome | None: ...

    def save_call(self, slot: Slot, outcome: Outcome) -> None: ...

    def save_billed_failure(self, slot: Slot, usage: Usage) -> None: ...


class Scheduler:
    """An `online` one answers callers who are waiting: it retries little, keeps to a deadline and never halts."""

    def __init__(self, target: Target, limits: RunLimits, online: bool) -> None:
        self.target = target
        self.backend = backend_of(target)(target)
        # Callers of a server set its load themselves.
        pinned = target.workers or (self.backend.concurrency if online else None)
        self.concurrency = Concurrency(pinned, self.backend.concurrency, self.backend.batches)
        self.log: CallLog | None = None
        self._rate = RateLimiter(target.rate, online)
        self._price = pricer(target)
        self._costs = CostModel(self.backend)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._limits = limits
        self._online = online
        self._streak = FailureStreak()
        self._sending = 0
        self._slowest = 0.0

    async def open(self) -> Any:
        """What the server says about its models."""
        try:
            # A model that runs here may have to be downloaded first.
            async with asyncio.timeout(min(self.target.timeout, OPEN_SECONDS + 1) if self.target.endpoint else None):
                return await self.backend.open()
        except TimeoutError:
            return None
        except CallError as error:
            raise (UnreachableError if error.cause == "unreachable" else RunError)(str(error)) from None

    async def call(self, request: Request, slot: Slot) -> Outcome:
        """Make one call, with retries. Raises `StopError` when a run has to end, and online, `OverBudgetError`."""
        if self._online:
            try:
                async with asyncio.timeout(self.target.timeout):
                    return await self._with_retries(request, slot)
            except TimeoutError:
                return Outcome(failure=self._failure(self._timed_out()), attempts=1)
        log = self.log if slot.part else None
        if log and (saved := log.saved_call(request, slot)):
            return saved
        try:
            outcome = await self._with_retries(request, slot)
        except (StopError, OverBudgetError) as error:
            stop = self._limits.halt(Failure("denied", str(error)))  # The first reason to stop stands.
            # Whoever meets this error cancels all other work, which must not lose a reply that is paid for.
            while self._limits.in_flight:
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
            raise stop from None
        if log:
            log.save_call(slot, outcome)
        if outcome.failure is None:
            self._streak.answered()
        elif self._streak.failed(slot.item, outcome.failure.cause, self._sending):
            calls, name = self._streak.calls, self.target.name
            message = f"{calls} calls in a row failed at {name}, the last with: {outcome.failure.message}"
            self._limits.halt(replace(outcome.failure, message=message), after_streak=True)
        return outcome

    async def _with_retries(self, request: Request, slot: Slot) -> Outcome:
        failed: list[str] = []
        while True:
            result = await self._attempt(request, len(failed) + 1)
            if isinstance(result, Outcome):
                return result
            if self.log and result.usage:
                self.log.save_billed_failure(slot, result.usage)
            failed.append(result.cause)
            wait = self._wait_after(result, failed.count(result.cause), slot.item)
            if wait is None:
                return Outcome(failure=self._failure(result), attempts=len(failed))
            await asyncio.sleep(wait)

    def _wait_after(self, error: CallError, attempts: int, item: int) -> float | None:
        """Seconds until the next attempt, or None when there is none. `attempts` have failed by this cause."""
        allowed = ATTEMPTS.get(error.cause, 1)
        if error.cause == "adjusted":
            return 0 if attempts < allowed else None
        if self._online:
            allowed = 1 if error.cause == "timeout" else min(allowed, FEW_ATTEMPTS)
        elif self._streak.retries_failed(item, error.cause):
            allowed = min(allowed - 1, FEW_ATTEMPTS)
        if attempts >= allowed or self._waits_too_long(error):
            return None
        backoff = min(FIRST_WAIT * 2.0 ** (attempts - 1), LONGEST_BACKOFF) * random.uniform(0.75, 1)
        # A server that keeps refusing gets the backoff, however short a wait it names.
        return error.wait if error.wait is not None and attempts <= 3 else max(error.wait or 0, backoff)

    def _waits_too_long(self, error: CallError) -> bool:
        return (error.wait or 0) > (min(LONGEST_ONLINE_WAIT, self.target.timeout) if self._online else LONGEST_WAIT)

    def _timed_out(self) -> CallError:
        return CallError("timeout", f"no reply within {self.target.timeout:g} s")

    def _failure(self, error: CallError) -> Failure:
        failure = Failure(error.cause, error.message, error.detail, error.wait if self._online else None)
        cannot_ask = error.cause in ("denied", "unreachable")
        if self._online:
            if cannot_ask:
                self.backend.note(f"{self.target.name} cannot be asked: {error.message}.")
            return failure
        if cannot_ask:
            # No model saw this request, so it is left for `resume` rather than counted as a miss.
            raise self._limits.halt(failure)
        if error.cause in ATTEMPTS and self._waits_too_long(error):
            raise self._limits.halt(replace(failure, message=f"{error.message}, with a wait of {error.wait:.0f} s"))
        return failure

    async def _attempt(self, request: Request, attempts: int) -> Outcome | CallError:
        budget, forecast = self._limits.budget, None
        # Calls go one at a time until one has shown what they really cost.
        self.concurrency.one_at_a_time = budget is not None and not self._costs.measured
        await self.concurrency.acquire()
        try:
            if budget is not None:
                forecast = await budget.reserve(self._costs.forecast(request))
            if self._limits.stop is None:
                await self._rate.wait()
            if self._limits.stop is not None:
                raise self._limits.stop
        except BaseException:
            self._release(forecast, None)
            raise
        sending = self._send(request, forecast, attempts)
        if budget is None or not self._online:
            return await sending
        # A caller may hang up, and the call is billed all the same. So it runs on, to show what it cost.
        task = asyncio.create_task(sending)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    def _release(self, forecast: Forecast | None, result: Outcome | CallError | None) -> None:
        if self._limits.budget and forecast:
            self._limits.budget.settle(forecast, self._costs.charge(forecast, result))
            self.concurrency.one_at_a_time = not self._costs.measured
        self.concurrency.release()

    async def _send(self, request: Request, forecast: Forecast | None, attempts: int) -> Outcome | CallError:
        ticket, started, allowed = self.concurrency.starting(), clock(), self.target.timeout
        if self._sending and not self._online:
            # Time spent queueing behind our own calls is not the server's fault.
            allowed = 2 * allowed + self._sending * self._slowest
        self._sending = load = self._sending + 1
        self._limits.in_flight += 1
        result: Outcome | CallError | None = None
        try:
            async with asyncio.timeout(None if self.backend.batches else allowed):
                sent = await self.backend.send(request)
            seconds, load = clock() - started - sent.loading, max(load, self._sending)
            reply = read_reply(sent.reply, request)
            usage = self._priced(reply.model, reply.usage)
            result = Outcome(reply, unanswered(reply), sent.reply, sent.raw, seconds, load, attempts, usage)
            self._slowest = max(self._slowest, seconds / load)
            self._rate.accepted(started, started + seconds)
        except TimeoutError:
            result = self._learn_from(self._timed_out(), ticket, started)
        except CallError as error:
            result = self._learn_from(error, ticket, started)
        finally:
            self._sending -= 1
            self._limits.in_flight -= 1
            self.concurrency.ended(ticket, result.seconds if isinstance(result, Outcome) else None, load)
            self._release(forecast, result)
        return result

    def _learn_from(self, error: CallError, ticket: Ticket, started: float) -> CallError:
        """Slow down if the error calls for it, and price what the attempt used."""
        if error.cause in ("timeout", "overloaded") or (error.cause == "limited" and not self._rate.pacing):
            self.concurrency.overloaded(ticket)
        if error.cause == "limited" and not self._waits_too_long(error):
            self._rate.refused(started, clock(), error.wait)
        error.usage = error.usage and self._priced(error.model, error.usage)
        return error

    def _priced(self, model: str | None, usage: Usage) -> Usage:
        return replace(usage, cost=self._price(model, usage))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.backend.close()
