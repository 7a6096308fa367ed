"""The scheduler for one server: it paces, sends, retries and prices each call."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from time import perf_counter as clock
from typing import Any

from msgspec.structs import replace

from jevoss.backends import BACKENDS
from jevoss.backends.base import CallError
from jevoss.backends.calls import Failure, Outcome, Slot
from jevoss.backends.prices import pricer
from jevoss.errors import RunError, UnreachableError
from jevoss.protocol import Answer, MalformedReplyError, NoAnswer, Request, Usage, read_reply
from jevoss.scheduler.budget import CostModel, OverBudgetError
from jevoss.scheduler.concurrency import Concurrency
from jevoss.scheduler.limits import FailureStreak, RunLimits, StopError
from jevoss.scheduler.rate_limit import RateLimiter
from jevoss.target import Target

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


class Scheduler:
    """An `online` one answers callers who are waiting: it retries little, keeps to a deadline and never halts."""

    def __init__(self, target: Target, limits: RunLimits, online: bool) -> None:
        self.target = target
        self.backend = BACKENDS.get(target.backend)(target)
        # Callers of a server set its load themselves.
        pinned = target.workers or (self.backend.concurrency if online else None)
        self.concurrency = Concurrency(pinned, self.backend.concurrency, self.backend.batches)
        self.on_billed_failure: Callable[[Slot, Usage], None] = lambda *_: None
        """Told of each attempt that was billed and brought no usable reply."""
        self._rate = RateLimiter(target.rate, online)
        self._price = pricer(target)
        self._costs = CostModel(self.backend)
        self._first_call = asyncio.Lock()
        self._tasks: set[asyncio.Task[Outcome]] = set()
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
        try:
            try:
                outcome = await self._with_retries(request, slot)
            except OverBudgetError as error:
                raise self._limits.halt(Failure("denied", str(error))) from None
        except StopError:
            # Whoever meets this error cancels all other work, which must not lose a reply that is paid for.
            await self._limits.drain()
            raise
        if outcome.failure is None:
            self._streak.answered()
        elif self._streak.failed(slot.item, outcome.failure, self._sending):
            calls, name = self._streak.calls, self.target.name
            message = f"{calls} calls in a row failed at {name}, the last with: {outcome.failure.message}"
            self._limits.halt(replace(outcome.failure, message=message), after_streak=True)
        return outcome

    async def _with_retries(self, request: Request, slot: Slot) -> Outcome:
        failed: Counter[str] | None = None
        while True:
            try:
                return await self._attempt(request, failed.total() + 1 if failed else 1)
            except CallError as error:
                if error.usage is not None:
                    self.on_billed_failure(slot, error.usage)
                failed = failed or Counter()
                failed[error.cause] += 1
                if (wait := self._wait_after(error, failed[error.cause], slot.item)) is None:
                    return Outcome(failure=self._failure(error), attempts=failed.total())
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
        if self._online:
            return failure
        if error.cause in ("denied", "unreachable"):
            # No model saw this request, so it is left for `resume` rather than counted as a miss.
            raise self._limits.halt(failure)
        if error.cause in ATTEMPTS and self._waits_too_long(error):
            raise self._limits.halt(replace(failure, message=f"{error.message}, with a wait of {error.wait:.0f} s"))
        return failure

    async def _attempt(self, request: Request, attempts: int) -> Outcome:
        budget, forecast, first = self._limits.budget, None, False
        await self.concurrency.acquire()

        def finish(usage: Usage | None, timed_out: bool = False) -> None:
            if budget is not None and forecast is not None:
                budget.settle(forecast, self._costs.charge(forecast, usage, timed_out))
            if first:
                self._first_call.release()
            self.concurrency.release()

        try:
            if budget is not None:
                # Calls go one at a time until one has shown what they really cost.
                if not self._costs.measured and await self._first_call.acquire():
                    first = not self._costs.measured
                    if not first:
                        self._first_call.release()
                forecast = await budget.reserve(self._costs.forecast(request))
            if self._limits.stop is None:
                await self._rate.wait()
            if self._limits.stop is not None:
                raise self._limits.stop
        except BaseException:
            finish(None)
            raise
        sending = self._send_and(finish, request, attempts)
        # A caller may hang up, and the call is billed all the same. So it runs on, to show what it cost.
        return await (self._detached(sending) if self._online and budget is not None else sending)

    async def _send_and(self, finish: Callable[[Usage | None, bool], None], request: Request, attempts: int) -> Outcome:
        usage, timed_out = None, False
        try:
            outcome = await self._send(request, attempts)
            usage = outcome.usage
            return outcome
        except CallError as error:
            usage, timed_out = error.usage, error.cause == "timeout"
            raise
        finally:
            finish(usage, timed_out)

    def _detached(self, sending: Coroutine[Any, Any, Outcome]) -> asyncio.Future[Outcome]:
        task = asyncio.ensure_future(sending)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return asyncio.shield(task)

    def _forget(self, task: asyncio.Task[Outcome]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Marks the error as seen, for a call that nobody waits for any more.

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.backend.close()

    async def _send(self, request: Request, attempts: int) -> Outcome:
        ticket, started, seconds = self.concurrency.starting(), clock(), None
        allowed = self.target.timeout
        if self._sending and not self._online:
            # Time spent queueing behind our own calls is not the server's fault.
            allowed = 2 * allowed + self._sending * self._slowest
        self._sending = load = self._sending + 1
        self._limits.call_started()
        try:
            async with asyncio.timeout(None if self.backend.batches else allowed):
                sent = await self.backend.send(request)
            seconds, load = clock() - started - sent.loading, max(load, self._sending)
            reply = read_reply(sent.reply, request)
        except MalformedReplyError as error:
            error.usage = error.usage and self._priced(error.model, error.usage)
            raise CallError.from_malformed(error) from None
        except TimeoutError:
            self.concurrency.overloaded(ticket)
            raise self._timed_out() from None
        except CallError as error:
            if error.cause == "overloaded" or (error.cause == "limited" and not self._rate.pacing):
                self.concurrency.overloaded(ticket)
            if error.cause == "limited" and not self._waits_too_long(error):
                self._rate.refused(started, clock(), error.wait)
            error.usage = error.usage and self._priced(error.model, error.usage)
            raise
        finally:
            self._sending -= 1
            self._limits.call_ended()
            self.concurrency.ended(ticket, seconds, load)
        self._slowest = max(self._slowest, seconds / load)
        self._rate.accepted(started, started + seconds)
        usage = self._priced(reply.model, reply.usage)
        return Outcome(reply, _unanswered(reply.answers), sent.reply, sent.raw, seconds, load, attempts, usage)

    def _priced(self, model: str | None, usage: Usage) -> Usage:
        cost = self._price(model, usage)
        return usage if cost == usage.cost else replace(usage, cost=cost)


def _unanswered(answers: dict[str, Answer | NoAnswer]) -> Failure | None:
    reason = ""
    for answer in answers.values():
        if isinstance(answer, Answer):
            return None
        reason = reason or answer.reason
    return Failure("unanswered", "no valid answer", reason)
