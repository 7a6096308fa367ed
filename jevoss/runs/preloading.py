"""Importing what the report needs while the first calls wait for a server."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module

from jevoss.backends.calls import Outcome
from jevoss.runs.stage import Context

# Importing delays a reply by a fraction of a millisecond, which would show in the latency of a quicker server.
SLOW_SECONDS = 0.02
_SWITCH_SECONDS = 0.0001
_FOR_ANY_REPORT = ("numpy", "numpy.random", "numpy.ma", "jevoss.api.report")
_FOR_THE_TERMINAL = ("jevoss.reports.terminal", "jevoss.reports.layouts.run")

_importing = False


@asynccontextmanager
async def preloading(context: Context) -> AsyncIterator[None]:
    """Nothing inside may import these modules itself. They would slow a model in this process, so it gets none."""
    global _importing
    wanted = [*_FOR_ANY_REPORT, *(_FOR_THE_TERMINAL if "jevoss.cli" in sys.modules else ())]
    names, settings = [name for name in wanted if name not in sys.modules], context.header.settings
    remote = all(link.endpoint for link in context.client.target.chain())
    if _importing or not (names and remote) or settings.stop_early:
        yield
        return

    def stop_if_quick(outcome: Outcome) -> None:
        if outcome.seconds < SLOW_SECONDS:
            names.clear()

    def begin() -> None:
        started.extend([loop.run_in_executor(None, _import, names)] if names else [])

    loop, started, _importing = asyncio.get_running_loop(), list[asyncio.Future[None]](), True
    timer = loop.call_later(SLOW_SECONDS, begin)
    context.listeners.append(stop_if_quick)
    try:
        yield
    finally:
        timer.cancel()
        names.clear()
        context.listeners.remove(stop_if_quick)
        _importing = False
    await asyncio.gather(*started)


def _import(names: list[str]) -> None:
    """Until `names` is empty. A module that fails is left for the code that needs it to report."""
    usual = sys.getswitchinterval()
    # The event loop would otherwise wait up to 5 ms for each turn.
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with suppress(Exception):
            while names:
                import_module(names.pop(0))
    finally:
        sys.setswitchinterval(usual)
