"""What a run folder holds. These types are the stored format: a change that old runs cannot meet needs a new FORMAT."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from jevoss.backends.calls import Failure, Outcome, Slot
from jevoss.items import About, Source
from jevoss.probes.base import ProbeOptions
from jevoss.protocol import Usage
from jevoss.target import DEFAULT_SURE, Target
from jevoss.variants import Event, RemedyKind, Variant

FORMAT = 2
DEFAULT_TOLERANCE = 0.05

Status = Literal["running", "complete", "stopped", "interrupted"]
_Count = Annotated[int, Meta(ge=0, le=2**40)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_ABSENT = Raw()


class VariantTraits(Struct, frozen=True, omit_defaults=True):
    """What every `Variant` of one name declares. A field on which items disagree is None."""

    words: int | None = None
    advice: str | None = None


class ProbeInfo(Struct, frozen=True, omit_defaults=True):
    """All that analysis needs to know about a probe."""

    name: str
    change: str
    event: Event
    version: int
    skipped: str | None = None
    """The commonest reason why an item had no variant."""
    remedy: RemedyKind = "threshold"
    original: str = ""
    variants: dict[str, VariantTraits] = {}
    """By name, for the variants that declare anything."""


class Header(Struct, kw_only=True):
    """`run.json`."""

    format: int = FORMAT
    status: Status = "running"
    stopped_by: Failure | None = None
    created: str
    target: Target
    options: dict[str, Any] | None = None
    """The command line's options that name the target and the user's files. None when there are none that could."""
    models: Any = None
    """What `GET /v1/models` said."""
    suite: About
    source: Source | None = None
    seed: int = 0
    limit: int | None = None
    items: _Count | None = None
    """How many lines of `items.jsonl` belong to the run. A crash while it was being extended may have left more."""
    planned: _Count = 0
    """Requests in the full plan."""
    probes: list[ProbeInfo] = []
    probe_options: ProbeOptions = ProbeOptions()
    sure: _Share = DEFAULT_SURE
    tolerance: _Share = DEFAULT_TOLERANCE
    stop_early: bool = False
    settled: dict[str, _Count] = {}
    """Under `stop_early`, the number of items after which each probe stopped."""
    location: str | None = None
    notes: list[str] = []
    versions: dict[str, str] = {}


class Record(Struct, omit_defaults=True, gc=False):
    """A line of `calls.jsonl`. See `Slot` and `Outcome` for the fields.

    A request that took one call is one record. Under a mode, each call has a record with its `part`, and a last
    record with no part holds their combined answer. A failed request may be followed by its retry.
    """

    item: int
    key: str = ""
    part: str = ""
    variant: Variant | None = None
    reply: Raw = _ABSENT
    raw: Raw = _ABSENT
    failure: Failure | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e12)] = 0.0
    load: Annotated[int, Meta(ge=1, le=2**40)] = 1
    attempts: _Count = 0
    usage: Usage = Usage()

    @classmethod
    def of(cls, slot: Slot, outcome: Outcome, variant: Variant | None = None) -> "Record":
        return cls(
            *slot,
            variant,
            _one_line(outcome.body),
            _one_line(outcome.raw),
            outcome.failure,
            round(outcome.seconds, 6),
            outcome.load,
            outcome.attempts,
            outcome.usage,
        )


def _one_line(body: bytes | None) -> Raw:
    # In valid JSON a line break can only be white space.
    return Raw(body.replace(b"\n", b" ").replace(b"\r", b" ")) if body else _ABSENT
