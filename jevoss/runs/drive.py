"""Send a stream of jobs through an engine, reading no further ahead than the engine can take."""

import asyncio
from collections.abc import Callable, Iterator

from jevoss.backends.calls import Outcome
from jevoss.runs.engine import Engine
from jevoss.runs.plan import Job


async def drive(
    engine: Engine, jobs: Iterator[Job], done: Callable[[Job, Outcome], None], *, alone: bool = False
) -> None:
    """Tell `done` of each outcome as it comes. The first error ends all work, and is raised as itself."""
    workers = 0
    exhausted = False

    def capacity() -> int:
        return 1 if alone else engine.capacity

    def hire() -> None:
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
                done(job, await engine.ask(job.request, job.slot))
                hire()
        finally:
            workers -= 1

    try:
        async with asyncio.TaskGroup() as group:
            hire()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
