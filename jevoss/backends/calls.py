"""What passes between the scheduler and the modes that wrap it."""

from collections.abc import Callable, Coroutine
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from jevoss.backends.base import Cause
from jevoss.protocol import NoAnswer, Reply, Request, Usage

REFUSALS = ("rejected", "unanswered")
"""The causes by which a server turns down one request, and may well answer others."""


class Slot(NamedTuple):
    """The place of a request, or of one of its calls, in a run."""

    item: int
    """The item's position in the run."""
    key: str = ""
    """Empty for the baseline, otherwise "PROBE/VARIANT"."""
    part: str = ""
    """Empty for the request itself."""

    def sub(self, name: str) -> "Slot":
        """The slot of one call of this request. The same call must get the same name when a run resumes."""
        return Slot(self.item, self.key, f"{self.part}/{name}")


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a call or request has no answer at all. See `CallError` for `message` and `detail`."""

    cause: Cause | Literal["unanswered"]
    message: str
    detail: str = ""
    wait: float | None = None
    """Seconds that the server asked for, kept only for a caller who is waiting. A run sits them out itself."""

    def __str__(self) -> str:
        return f"{self.message}: {self.detail}" if self.detail else self.message


def unanswered(reply: Reply) -> Failure | None:
    """The failure of a reply that answers no question."""
    reasons = [answer.reason for answer in reply.answers.values() if isinstance(answer, NoAnswer)]
    return Failure("unanswered", "no valid answer", reasons[0]) if len(reasons) == len(reply.answers) else None


class Outcome(Struct, frozen=True):
    """The result of a call, or of a request that a mode put together from several."""

    reply: Reply | None = None
    failure: Failure | None = None
    """Set when no question was answered. There may still be a `reply` that says why."""
    body: bytes | None = None
    """`reply` on the wire: as received for a call, and from `protocol.write_reply` for a mode."""
    raw: bytes | None = None
    seconds: float = 0.0
    """The last attempt's time. For a mode, the sum over its calls, as if they were made one after another."""
    load: int = 1
    """The most calls that we had in flight to that server during this one, itself included."""
    attempts: int = 0
    """Zero for what a mode put together, whose calls are logged and paid for one by one."""
    usage: Usage = Usage()
    """With `cost` filled in when the price is known. For a mode, the sum over its calls."""


Ask = Callable[[Request, Slot], Coroutine[Any, Any, Outcome]]
"""The scheduler's way to make a call. A mode takes an `Ask` and returns another, and makes each of its
calls under `slot.sub(name)`. Failures come back as outcomes; only the end of the whole run is raised."""
