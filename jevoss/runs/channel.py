"""The scheduler for one server: the only place where a call is paced, sent, retried and priced."""

import asyncio
import random
from collections import Counter
from time import perf_counter as clock
from typing import Any

import msgspec
from msgspec.structs import replace

from jevoss.backends import BACKENDS
from jevoss.backends.base import CallError
from jevoss.backends.calls import Failure, Outcome, Slot
from jevoss.backends.prices import estimate_cost, pricer
from jevoss.errors import RunError, UnreachableError
from jevoss.protocol import Answer, MalformedReplyError, NoAnswer, Request, read_reply
from jevoss.runs.concurrency import Concurrency
from jevoss.runs.guard import Guard, StopError, Streak
from jevoss.runs.pace import Pace
from jevoss.target import Target

# A call is given up when it has failed this often by one cause. Other causes get one attempt.
ATTEMPTS = {"limited": 12, "overloaded": 12, "broken": 6, "unreachable": 6, "adjusted": 8, "timeout": 2}
# For a caller who is waiting, and against a cause that has just outlasted other calls' retries.
FEW_ATTEMPTS = 2
FIRST_WAIT = 0.15
LONGEST_BACKOFF = 8.0
# The longest `Retry-After` that a run, and a waiting caller, will sit out.
LONGEST_WAIT = 300.0
LONGEST_IMPATIENT_WAIT = 5.0
OPEN_SECONDS = 10.0


class Channel:
    def __init__(self, target: Target, guard: Guard, patient: bool) -> None:
        self.target = target
        self.backend = BACKENDS.get(target.backend)(target)
        # Callers of a server set its load themselves.
        pinned = target.workers or (None if patient else self.backend.concurrency)
        self.concurrency = Concurrency(pinned, self.backend.concurrency)
        self._pace = Pace(target.rate)
        self._price = pricer(target)
        self._guard = guard
        self._patient = patient
        self._streak = Streak()
        self._sending = 0
        self._slowest = 0.0
        self._dearest: float | None = None
        self._dearest_byte = 0.0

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
        """Make one call, with retries. Raises `StopError` when the run has to end."""
        try:
            try:
                outcome = await self._attempt(request, 1)
            except CallError as error:
                outcome = await self._retry(request, slot, error)
        except StopError:
            # Whoever meets this error cancels all other work, which must not cost a reply that is paid for.
            while self._guard.in_flight:
                await self._guard.next_landing()
            raise
        if outcome.failure is None:
            self._streak.answered()
        elif self._patient and self._streak.failed(slot.item, outcome.failure, self._sending):
            message = f"{self._streak.calls} calls in a row failed, the last with: {outcome.failure.message}"
            self._guard.halt(replace(outcome.failure, message=message), hopeless=True)
        return outcome

    async def _retry(self, request: Request, slot: Slot, error: CallError) -> Outcome:
        failed = Counter([error.cause])
        while (wait := self._wait_after(error, failed[error.cause], slot.item)) is not None:
            await asyncio.sleep(wait)
            try:
                return await self._attempt(request, failed.total() + 1)
            except CallError as again:
                error = again
                failed[error.cause] += 1
        return Outcome(failure=self._failure(error), attempts=failed.total())

    def _wait_after(self, error: CallError, attempts: int, item: int) -> float | None:
        """Seconds until the next attempt, or None when there is none. `attempts` have failed by this cause."""
        allowed = ATTEMPTS.get(error.cause, 1)
        if error.cause == "adjusted":
            return 0 if attempts < allowed else None
        if not self._patient:
            allowed = min(allowed, FEW_ATTEMPTS)
        elif self._streak.foretells(item, error.cause):
            allowed = min(allowed - 1, FEW_ATTEMPTS)
        if attempts >= allowed or self._too_long(error):
            return None
        backoff = min(FIRST_WAIT * 2.0 ** (attempts - 1), LONGEST_BACKOFF) * random.uniform(0.75, 1)
        # A server that keeps refusing is backed away from, however short a wait it names.
        return error.wait if error.wait is not None and attempts <= 3 else max(error.wait or 0, backoff)

    def _too_long(self, error: CallError) -> bool:
        return (error.wait or 0) > (LONGEST_WAIT if self._patient else LONGEST_IMPATIENT_WAIT)

    def _failure(self, error: CallError) -> Failure:
        failure = Failure(error.cause, error.message, error.detail, None if self._patient else error.wait)
        if self._patient and error.cause in ("denied", "unreachable"):
            # No model saw this request, so it is left for `resume` rather than counted as a miss.
            raise self._guard.halt(failure)
        if self._patient and error.cause in ATTEMPTS and self._too_long(error):
            raise self._guard.halt(replace(failure, message=f"{error.message}, with a wait of {error.wait:.0f} s"))
        return failure

    async def _attempt(self, request: Request, attempts: int) -> Outcome:
        guard = self._guard
        await self.concurrency.acquire()
        try:
            if guard.stop is None:
                await self._pace.wait()
            if guard.stop is not None:
                raise guard.stop
            return await (self._send if guard.budget is None else self._send_on_budget)(request, attempts)
        finally:
            self.concurrency.release()

    async def _send_on_budget(self, request: Request, attempts: int) -> Outcome:
        guard = self._guard
        size = len(msgspec.json.encode(request))
        listed = estimate_cost(self.target, 1, size) or 0
        while True:
            # A shorter request costs no more than an earlier one did, and a longer one no more for each byte.
            estimate = max(listed, self._dearest or 0, size * self._dearest_byte)
            # Calls go one at a time until one has shown what they really cost.
            if (self._dearest is not None or not self._sending) and guard.reserve(estimate):
                break
            await guard.next_landing()
            await self._pace.wait()
            if guard.stop is not None:
                raise guard.stop
        try:
            outcome = await self._send(request, attempts)
        except CallError as error:
            # A call that timed out or broke off may have been billed all the same.
            guard.committed -= 0 if error.cause in ("timeout", "broken") else estimate
            raise
        cost = outcome.usage.cost
        self._dearest = max(self._dearest or 0, cost or 0)
        if cost is not None:
            guard.committed += cost - estimate
            self._dearest_byte = max(self._dearest_byte, cost / size)
        return outcome

    async def _send(self, request: Request, attempts: int) -> Outcome:
        ticket, started, seconds = self.concurrency.starting(), clock(), None
        # Time spent queueing behind our own calls is not the server's fault.
        allowed = self.target.timeout * (2 if self._sending else 1) + self._sending * self._slowest
        self._sending = load = self._sending + 1
        self._guard.in_flight += 1
        try:
            async with asyncio.timeout(allowed):
                sent = await self.backend.send(request)
            seconds, load = clock() - started, max(load, self._sending)
        except TimeoutError:
            self.concurrency.overloaded(ticket)
            raise CallError("timeout", f"no reply within {self.target.timeout:g} s") from None
        except CallError as error:
            if error.cause == "overloaded" or (error.cause == "limited" and not self._pace.in_charge):
                self.concurrency.overloaded(ticket)
            if error.cause == "limited" and not self._too_long(error):
                self._pace.refused(started, clock(), error.wait)
            raise
        finally:
            self._sending -= 1
            self._guard.landed()
            self.concurrency.ended(ticket, seconds, load)
        try:
            reply = read_reply(sent.reply, request)
        except MalformedReplyError as error:
            raise CallError("broken", str(error)) from None
        self._slowest = max(self._slowest, seconds / load)
        self._pace.accepted(started, started + seconds)
        cost = self._price(reply.model, reply.usage)
        usage = reply.usage if cost == reply.usage.cost else replace(reply.usage, cost=cost)
        return Outcome(reply, _unanswered(reply.answers), sent.reply, sent.raw, seconds, load, attempts, usage)


def _unanswered(answers: dict[str, Answer | NoAnswer]) -> Failure | None:
    reason = ""
    for answer in answers.values():
        if isinstance(answer, Answer):
            return None
        reason = reason or answer.reason
    return Failure("unanswered", "no valid answer", reason)
