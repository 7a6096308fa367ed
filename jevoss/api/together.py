"""Sending several prepared runs as one command."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from jevoss.api.prepared import Prepared
from jevoss.runs.engine import Engine
from jevoss.target import Target, is_loopback
from jevoss.targets.urls import origin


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
    turns: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(run: Prepared) -> None:
        async with run.session.opened():
            await ready.wait()
            async with turns[server_of(run.session.target)]:
                await run.session.send(alone=run.options.get("latency", 0))

    # Not a TaskGroup, which would wrap the error in an ExceptionGroup.
    tasks = [asyncio.ensure_future(send(run)) for run in runs]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
