"""What a backend is, and what comes of a call. A backend makes one attempt; retries and pacing are the scheduler's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from jevoss.protocol import CallError as CallError
from jevoss.protocol import Cause as Cause
from jevoss.protocol import NoAnswer, Reply, Request, Usage, strict_json
from jevoss.target import DEFAULT_MODEL, Mode, Target
from jevoss.urls import Vendor

REFUSALS = ("rejected", "unanswered")
"""The causes by which a server turns down one request, and may well answer others."""


class Sent(Struct, frozen=True):
    """What an attempt brought back."""

    reply: bytes
    """A `/v1/systemone` reply body. Other dialects build it with `protocol.write_reply`."""
    raw: bytes | None = None
    """The JSON that the server really sent, when that is in another dialect."""
    loading: float = 0.0
    """Seconds of the attempt that went to loading a model, and are no part of its latency."""

    def __post_init__(self) -> None:
        # The log embeds this body, and could not be read back if it were not strict JSON.
        force_setattr(self, "reply", strict_json(self.reply))


class CallShape(NamedTuple):
    """The tokens of one call, for estimates. They should lean high.

    The built-in ones exceed the costs recorded in Kungie/haiku-decides, from one sentence to 77 options.
    """

    characters_per_token: float = 1.4
    """At the start of a request, which may be all option names. Those take far more tokens than prose."""
    overhead: int = 350
    """Input tokens that every call adds."""
    output: int = 100
    """Without reasoning."""
    copies: int = 1
    """How often the prompt may repeat a part of the request."""


class Backend(ABC):
    """Making one sends nothing, and refuses a target that it cannot serve with `InputError`.

    The class attributes and class methods are all that other code knows about a backend.
    """

    route: str | None = None
    """What follows `/v1` in the address. With a route, a target always has an endpoint, and it is completed."""
    vendor: Vendor | None = None
    """The service whose key variable applies, and whose address is the default."""
    default_endpoint: str | None = None
    """The default address, where it is not the vendor's."""
    takes_endpoint = True
    """False refuses an endpoint and a key, as for a model in this process."""
    hosted = False
    """Whether it sends data off this machine even without an endpoint."""
    default_model = DEFAULT_MODEL
    named_by_model = False
    """Whether a target without a name takes its model's, and not its address's."""
    family: str | None = None
    """Backends of one family reach the same models, so `--backend` may replace one with another in a preset."""
    modes: tuple[Mode, ...] = ("single", "sampled", "shuffled")
    gives_probabilities = True
    """In mode `single`."""
    forwards_fields = False
    """Whether the `model` and further fields in a user's `/v1/systemone` request mean something to it."""
    one_question = False
    """Whether a call can carry only one question, so that requests must be split."""
    rewrites = False
    """Whether it takes a `RewriteRequest`, and so can be the writer of `tune`."""
    batches = False
    """Whether it queues calls to compute them together. It then gets all that it can take, and applies the time-out."""
    free = False
    call_shape = CallShape()
    concurrency = 128
    """The most calls that adaptive concurrency may have in flight."""

    @classmethod
    def price_provider(cls, target: Target) -> str | None:
        """The provider in genai-prices whose list applies when the library does not know the endpoint."""
        return None

    @classmethod
    def listed_model(cls, target: Target) -> str:
        """The name of the target's model in that list."""
        return target.model

    @classmethod
    def may_think(cls, target: Target) -> bool:
        """Whether the model may write reasoning, which is billed as output."""
        return target.thinks

    def __init__(self, target: Target) -> None:
        self.target = replace(target, endpoint=target.url)
        """Its `endpoint` is not masked, so it must not be shown."""
        self.notes: list[str] = []
        """Things learnt along the way that a report should say."""

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def check(self, request: Request) -> None:  # noqa: B027 (optional)
        """Raise `InputError` if this dialect cannot carry `request`. Called before anything is sent."""

    def output_limit(self, request: Request) -> int | None:
        """The most output tokens that the next attempt at `request` allows, or None if it sets no limit."""
        return None

    def is_hanging(self) -> bool:
        """Whether a call is past its time-out and cannot be stopped, so that later calls must wait behind it."""
        return False

    async def open(self) -> Any:
        """Get ready, and return what the server says about its models, if anything. May raise `CallError`."""
        return None

    @abstractmethod
    async def send(self, request: Request) -> Sent:
        """Make one attempt, or raise `CallError`."""

    async def close(self) -> None:  # noqa: B027 (optional)
        """Release connections and the like."""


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
