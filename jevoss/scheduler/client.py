"""A target, ready to be asked: its modes on top of one scheduler for each server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Protocol, Self

from jevoss.backends.calls import Ask, Outcome, Slot
from jevoss.backends.modes import compose
from jevoss.errors import RunError
from jevoss.protocol import Request, Usage
from jevoss.scheduler.budget import Budget
from jevoss.scheduler.limits import RunLimits, connections_allowed
from jevoss.scheduler.scheduler import Scheduler
from jevoss.target import Target


class CallLog(Protocol):
    """Keeps the calls that make up a request, so that none is paid for twice or left out of the bill."""

    def saved_call(self, request: Request, slot: Slot) -> Outcome | None: ...

    def save_call(self, slot: Slot, outcome: Outcome) -> None: ...

    def save_billed_failure(self, slot: Slot, usage: Usage) -> None: ...


class Client:
    """Making one sends nothing. See `Scheduler` for `online`."""

    def __init__(self, target: Target, *, online: bool = False) -> None:
        self.target = target
        self.limits = RunLimits()
        self.models: Any = None
        self._log: CallLog | None = None
        self._schedulers = {id(link): Scheduler(link, self.limits, online) for link in target.chain()}
        self._first = self._schedulers[id(target)]
        self.ask: Ask = compose(target, self._connect)
        self.call: Ask = self._connect(target)
        """One call, with no mode around it."""

    def _connect(self, target: Target) -> Ask:
        scheduler = self._schedulers[id(target)]

        async def ask(request: Request, slot: Slot) -> Outcome:
            if not slot.part or self._log is None:
                return await scheduler.call(request, slot)
            if (outcome := self._log.saved_call(request, slot)) is None:
                outcome = await scheduler.call(request, slot)
                self._log.save_call(slot, outcome)
            return outcome

        return ask

    def log_to(self, log: CallLog) -> None:
        self._log = log
        for scheduler in self._schedulers.values():
            scheduler.on_billed_failure = log.save_billed_failure

    def capacity(self) -> int:
        """How many requests are worth having under way just now."""
        return self._first.concurrency.limit

    @property
    def notes(self) -> list[str]:
        """What the user should be told about how the calls went."""
        backends = [note for scheduler in self._schedulers.values() for note in scheduler.backend.notes]
        return backends + self.limits.budget.notes if self.limits.budget else backends

    def check(self, request: Request) -> None:
        """Raise `InputError` for a request that a backend cannot carry."""
        for scheduler in self._schedulers.values():
            scheduler.backend.check(request)

    async def current_models(self) -> Any:
        """What the server says about its models by now, if it still says anything."""
        try:
            return await self._first.open() if self.models is not None and self.target.endpoint else None
        except RunError:
            return None

    @asynccontextmanager
    async def connected(self, budget: Budget | None = None, *, shared_by: int = 1) -> AsyncIterator[Self]:
        """Reach the servers, or raise `RunError`. `shared_by` is how many use this process's connections."""
        self.limits.budget = budget
        most = max(connections_allowed() // (shared_by * len(self._schedulers)), 1)
        for scheduler in self._schedulers.values():
            scheduler.concurrency.restrict(most)
            if most < (scheduler.target.workers or 0):
                scheduler.backend.note(f"The limit on open files (ulimit -n) allowed only {most} calls at once.")
        try:
            self.models, *_ = [await scheduler.open() for scheduler in self._schedulers.values()]
            yield self
        finally:
            for scheduler in self._schedulers.values():
                await scheduler.close()
