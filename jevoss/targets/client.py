"""The only place where calls are sent. A `Client` is a target's modes on top of one scheduler for each server."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

from jevoss.backends.modes import compose
from jevoss.errors import RunError
from jevoss.protocol import Request
from jevoss.target import Target
from jevoss.targets.budget import Budget
from jevoss.targets.scheduler import CallLog, RunLimits, Scheduler

# Each call in flight holds a socket, and a process may start with room for only 256. This is the most on macOS.
_OPEN_FILES = 10_240

T = TypeVar("T")


class Client:
    """Making one sends nothing. See `Scheduler` for `online`."""

    def __init__(self, target: Target, *, online: bool = False) -> None:
        self.target = target
        self.limits = RunLimits()
        self.models: Any = None
        self._schedulers = [Scheduler(link, self.limits, online) for link in target.chain()]
        self._first = self._schedulers[0]
        self.backends = [scheduler.backend for scheduler in self._schedulers]
        self.ask = compose(target, *(scheduler.call for scheduler in self._schedulers))
        self.call = self._first.call
        """One call, with no mode around it."""

    def log_to(self, log: CallLog) -> None:
        for scheduler in self._schedulers:
            scheduler.log = log

    def capacity(self) -> int:
        """How many requests are worth having under way just now."""
        return self._first.concurrency.limit

    @property
    def notes(self) -> list[str]:
        """What the user should be told about how the calls went."""
        return [note for source in (*self.backends, self.limits.budget) if source for note in source.notes]

    def check(self, request: Request) -> None:
        """Raise `InputError` for a request that a backend cannot carry."""
        for backend in self.backends:
            backend.check(request)

    async def current_models(self) -> Any:
        """What the server says about its models by now, if it still says anything."""
        try:
            return await self._first.open() if self.models is not None and self.target.endpoint else None
        except RunError:
            return None

    @asynccontextmanager
    async def connected(self, budget: Budget | None = None) -> AsyncIterator[Self]:
        """Reach the servers, or raise `RunError`."""
        self.limits.budget = budget
        _allow_many_sockets()
        try:
            self.models, *_ = [await scheduler.open() for scheduler in self._schedulers]
            yield self
        finally:
            for scheduler in self._schedulers:
                await scheduler.close()


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))


async def for_each(jobs: Iterator[T], handle: Callable[[T], Awaitable[object]], capacity: Callable[[], int]) -> None:
    """Handle up to `capacity()` jobs at once. The first error ends all work, and is raised as itself."""
    workers = 0
    exhausted = False

    def add_workers() -> None:
        nonlocal workers
        while workers < capacity() and not exhausted:
            workers += 1
            group.create_task(work())

    async def work() -> None:
        nonlocal workers, exhausted
        try:
            while workers <= capacity():
                job = next(jobs, None)
                if job is None:
                    exhausted = True
                    return
                await handle(job)
                add_workers()
        finally:
            workers -= 1

    try:
        async with asyncio.TaskGroup() as group:
            add_workers()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
