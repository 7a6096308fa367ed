"""What a backend is: one attempt at one call, in one wire dialect. Retries and pacing are the scheduler's."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from msgspec import Struct

from jevoss.protocol import Request, Usage
from jevoss.target import Target

Cause = Literal[
    "rejected",  # this request was refused; another may be fine
    "denied",  # the key, the credit or the address is wrong, so every request will be refused
    "limited",  # too many requests for now
    "overloaded",  # too many at once
    "unreachable",  # no connection could be made
    "timeout",
    "broken",  # the server or the connection failed, perhaps only this once
    "adjusted",  # the backend has dropped an optional field that the server refused, and can try again
]


class CallError(Exception):
    """An attempt failed. `message` is ours and safe to post; `detail` is the server's, and may echo a state."""

    def __init__(
        self,
        cause: Cause,
        message: str,
        detail: str = "",
        wait: float | None = None,
        usage: Usage | None = None,
        model: str | None = None,
    ) -> None:
        super().__init__(f"{message}: {detail}" if detail else message)
        self.cause: Cause = cause
        self.message = message
        self.detail = detail
        self.wait = wait
        """Seconds that the server asked us to wait."""
        self.usage = usage
        """What the failed attempt was billed, if the server said so. `model` is the model that it named."""
        self.model = model


class Sent(Struct, frozen=True):
    """What an attempt brought back."""

    reply: bytes
    """A `/v1/systemone` reply body. Other dialects build it with `protocol.write_reply`."""
    raw: bytes | None = None
    """The JSON that the server really sent, when that is in another dialect."""


class Backend(ABC):
    """Making one sends nothing, and refuses a target that it cannot serve with `InputError`."""

    one_question = False
    """Whether a call can carry only one question, so that requests must be split."""
    concurrency = 128
    """The most calls that adaptive concurrency may have in flight."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.notes: list[str] = []
        """Things learnt along the way that a report should say."""

    def check(self, request: Request) -> None:  # noqa: B027 (optional)
        """Raise `InputError` if this dialect cannot carry `request`. Called before anything is sent."""

    def output_limit(self, request: Request) -> int | None:
        """The most output tokens that the next attempt at `request` allows, or None if it sets no limit."""
        return None

    async def open(self) -> Any:
        """Get ready, and return what the server says about its models, if anything. May raise `CallError`."""
        return None

    @abstractmethod
    async def send(self, request: Request) -> Sent:
        """Make one attempt, or raise `CallError`."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """Release connections and the like."""
