"""Sending a stream of jobs concurrently, reading no further ahead than the scheduler can take."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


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
