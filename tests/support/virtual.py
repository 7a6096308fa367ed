"""A scheduler and a simulated server on a clock that jumps, so that hours of pacing take no time."""

import asyncio
import random
import selectors

from jevoss.backends.base import Backend, Sent, Slot
from jevoss.protocol import Request
from jevoss.target import Target
from jevoss.targets.client import Client, for_each

REPLY = Sent(b'{"answers": {"q": {"noul": 0.9}}}')
REQUEST = Request("text", {"q": {"type": "noul", "instructions": "Is it?"}})


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += max(timeout or 0, 1e-6)
        return []


def now():
    return asyncio.get_running_loop().time()


def simulate(monkeypatch, serve, *stages, **settings):
    """Send each stage's number of requests to the async function `serve`. Returns each outcome after its time."""

    class Simulated(Backend):
        async def send(self, request):
            await serve()
            return REPLY

    async def work():
        async def ask(item):
            outcome = await client.ask(REQUEST, Slot(item))
            outcomes.append((now(), outcome))

        async with Client(Target(name="simulated", **settings)).connected() as client:
            for requests in stages:
                await for_each(iter(range(requests)), ask, client.capacity)

    outcomes, selector = [], _Jumping()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    monkeypatch.setattr("jevoss.backends._backend_named", lambda _: Simulated)
    # The jitter of retries is seeded, so that a simulation always ends the same way.
    monkeypatch.setattr("jevoss.targets.scheduler.random", random.Random(0))
    for module in ("scheduler", "pacing"):
        monkeypatch.setattr(f"jevoss.targets.{module}.clock", loop.time)
    try:
        loop.run_until_complete(work())
    finally:
        loop.close()
    return outcomes
