"""Sending several prepared runs as one command."""

import asyncio
from collections.abc import Sequence

from jevoss.api.prepared import Prepared
from jevoss.backends.calls import Failure, Outcome
from jevoss.runs.engine import Engine
from jevoss.runs.guard import StopError
from jevoss.target import Target, is_loopback
from jevoss.urls import origin


def server_of(target: Target) -> object:
    """Equal for targets that would slow each other down. Those without an address share this process."""
    _, host, port = origin(target.endpoint)
    return ("localhost" if is_loopback(target.endpoint) else host), port


def share_budget(runs: Sequence[Prepared], budget: float) -> None:
    """Each run's part follows its estimate, so that all get about as far and what was paid for can be paired."""
    costs = [run.estimated_cost or 0.0 for run in runs]
    for run, cost in zip(runs, costs, strict=True):
        run.session.engine.guard.budget = budget * (cost / sum(costs) if any(costs) else 1 / len(runs))


async def reach(target: Target) -> None:
    """Raise `RunError` if nothing answers at its address. No decision is asked, and no folder made."""
    if target.endpoint:
        async with Engine(target):
            pass


async def send_together(runs: Sequence[Prepared]) -> None:
    """Side by side on different servers, and in turn on the same one.

    None starts until all are open, so nothing is paid for if one cannot begin, and each has a folder to resume from.
    """
    ready = asyncio.Barrier(max(len(runs), 1))
    servers = [server_of(run.session.target) for run in runs]

    async def send(at: int, run: Prepared) -> None:
        async with run.session.opened():
            await ready.wait()
            if ahead := [tasks[other] for other in range(at) if servers[other] == servers[at]]:
                await asyncio.wait(ahead)
            await _send_or_stop_all(run, runs)

    # Not a TaskGroup, which would wrap the error in an ExceptionGroup.
    tasks: list[asyncio.Task[None]] = [asyncio.create_task(send(at, run)) for at, run in enumerate(runs)]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def _send_or_stop_all(run: Prepared, runs: Sequence[Prepared]) -> None:
    """A refused key shows only at the first call. The others' answers would then have nothing to be paired with."""
    session, tell, answered = run.session, run.session.on_outcome, False

    def watch(outcome: Outcome) -> None:
        nonlocal answered
        answered = answered or outcome.failure is None
        tell(outcome)

    session.on_outcome = watch
    try:
        await session.send(alone=run.options.get("latency", 0))
    except StopError:
        for other in () if answered else runs:
            other.session.engine.guard.halt(Failure("denied", f"{session.target.name} gave no answer"))
        raise
