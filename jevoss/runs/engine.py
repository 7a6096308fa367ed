"""A target, ready to be asked: its modes on top of one scheduler for each server."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from jevoss.backends.calls import Ask, Outcome, Slot
from jevoss.backends.modes import compose
from jevoss.errors import RunError
from jevoss.protocol import MalformedReplyError, Request, read_reply
from jevoss.runs.channel import Channel
from jevoss.runs.guard import Guard
from jevoss.runs.records import Record
from jevoss.target import Target


class Engine:
    """Making one sends nothing. Entering it reaches the servers, or raises `RunError`.

    An engine that is not `patient` answers a waiting caller: it retries little, and never stops for good.
    """

    def __init__(self, target: Target, *, patient: bool = True, budget: float | None = None) -> None:
        self.guard = Guard(budget)
        self.models: Any = None
        self.save_part: Callable[[Record], None] | None = None
        """Told of each call that a mode makes."""
        self.saved_parts: dict[Slot, Record] = {}
        """Calls of unfinished requests that an earlier command paid for."""
        self._channels = {id(link): Channel(link, self.guard, patient) for link in target.chain()}
        self._first = self._channels[id(target)]
        self.ask: Ask = compose(target, self._connect)

    def _connect(self, target: Target) -> Ask:
        channel = self._channels[id(target)]

        async def ask(request: Request, slot: Slot) -> Outcome:
            if not slot.part or self.save_part is None:
                return await channel.call(request, slot)
            if saved := self.saved_parts.pop(slot, None):
                body = bytes(saved.reply)
                with suppress(MalformedReplyError):  # A damaged one is asked again.
                    reply = read_reply(body, request)
                    return Outcome(reply, None, body, None, saved.seconds, saved.load, 0, saved.usage)
            outcome = await channel.call(request, slot)
            self.save_part(Record.of(slot, outcome))
            return outcome

        return ask

    @property
    def capacity(self) -> int:
        """How many requests are worth having under way just now."""
        return self._first.concurrency.limit

    @property
    def notes(self) -> list[str]:
        return [note for channel in self._channels.values() for note in channel.backend.notes]

    def check(self, request: Request) -> None:
        """Raise `InputError` for a request that a backend cannot carry."""
        for channel in self._channels.values():
            channel.backend.check(request)

    async def models_now(self) -> Any:
        """What the server says about its models by now, if it still says anything."""
        try:
            return await self._first.open() if self.models is not None and self._first.target.endpoint else None
        except RunError:
            return None

    async def __aenter__(self) -> Self:
        try:
            self.models, *_ = [await channel.open() for channel in self._channels.values()]
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for channel in self._channels.values():
            await channel.backend.close()
