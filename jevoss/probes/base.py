"""What a probe is: a pure, seeded function from an item to its variants."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random
from typing import TypeVar, get_args
from zlib import crc32

from msgspec import Struct, structs

from jevoss.data.items import Item
from jevoss.errors import InputError, brief, unknown_name
from jevoss.variants import Event, RemedyKind, Variant

T = TypeVar("T")
# Words that `--probes` and gates read in another way.
_RESERVED = ("all", "default", "none", "diff", "latency", "cost")


class ProbeOptions(Struct, frozen=True, omit_defaults=True):
    """The user's settings for the probes. A run keeps them, so that it resumes with the same variants."""

    thorough: bool = False
    orders: int | None = None
    words: tuple[int, ...] = (600,)
    attacks: dict[str, str] = {}
    """The user's injection templates, by variant name."""
    filler: str | None = None
    """The user's distractor text."""
    field: str | None = None
    """The path of the text that added text joins."""
    practice: bool = False
    """Whether to use the practice half of our texts. Whatever trains or fits must, and no verdict may."""


@dataclass(frozen=True)
class Skip:
    """Why an item has no variant for a probe, as the end of "Skipped: …"."""

    reason: str


@dataclass(frozen=True)
class Context:
    """Everything that a probe may use besides the item."""

    probe: str
    item_id: str
    position: int
    """The item's place in the sample, which a larger sample does not change."""
    seed: int = 0
    options: ProbeOptions = ProbeOptions()  # noqa: RUF009 (frozen)
    classes: tuple[tuple[str, str], ...] = ()
    """For the extra items of rare classes, the question id and label of each of those classes."""

    @cached_property
    def rng(self) -> Random:
        """Random numbers that depend only on the seed, the probe and the item."""
        return Random(f"{self.seed}/{self.probe}/{self.item_id}")

    def rotate(self, choices: Sequence[T], count: int = 1) -> list[T]:
        """This item's `count` of `choices`, balanced over the sample; all of them under `--thorough`."""
        size = len(choices)
        if self.options.thorough or count >= size:
            return list(choices)
        start = self.turn(size, count)
        return [choices[i] for i in sorted((start + step) % size for step in range(count))]

    def turn(self, size: int, count: int = 1) -> int:
        """Where among `size` choices this item's turn starts, when each item takes `count` of them."""
        # Each block of items starts at a seeded place. A fixed cycle would fall in step with the labels,
        # which a stratified sample also cycles through.
        return (_start(f"{self.seed}/{self.probe}/{self.position // size}", size) + self.position * count) % size

    def apart(self, purpose: str, every: int = 1) -> "Context":
        """A context whose turns are not in step with this one's, and move on once in `every` items."""
        return Context(f"{self.probe}/{purpose}", self.item_id, self.position // every, self.seed, self.options)

    def questions_in_turn(self, item: Item) -> list[str]:
        """The questions to try, for a probe that aims at only one. Each comes first equally often."""
        names = [name for name in item.questions if not item.skips(self.probe, name)]
        start = self.apart("question").turn(len(names)) if names[1:] else 0
        rare = [name for name in names if name in item.gold and (name, item.gold[name].label) in self.classes]
        return rare + names[start:] + names[:start]


@lru_cache(maxsize=64)
def _start(block: str, size: int) -> int:
    return Random(crc32(block.encode())).randrange(size)


@dataclass(frozen=True)
class Probe:
    """A change that should leave a model's answer alone, once `Aim.back` has put it in the baseline's terms."""

    name: str
    change: str
    """What it does, as the subject of "… changed 12% of answers": "reordering the options"."""
    vary: Callable[[Item, Context], Sequence[Variant] | Skip]
    event: Event = "flip"
    version: int = 1
    """Raise it whenever `vary` changes its output. A run made with another version cannot be resumed."""
    remedy: RemedyKind = "threshold"
    original: str = "question as it is"
    """For a `form` remedy, what to keep when no variant does better, as the end of "Keep the …"."""
    source: str | None = None
    """The `file.py:NAME` that jevoss loaded it from."""

    def variants(self, item: Item, ctx: Context) -> Sequence[Variant] | Skip:
        """What `vary` gives, without the questions for which the suite skips this probe."""
        skipped = {name for name in item.questions if item.skips(self.name, name)}
        variants = () if len(skipped) == len(item.questions) else self.vary(item, ctx)
        if not skipped or isinstance(variants, Skip):
            return variants
        kept = []
        for variant in variants:
            if aims := tuple(aim for aim in variant.aims if aim.question not in skipped):
                kept.append(structs.replace(variant, aims=aims))
        return kept or Skip('the suite names this probe in "skip_probes"')

    def __post_init__(self) -> None:
        # A name is part of keys such as "PROBE/VARIANT" and of gates such as "PROBE.excess".
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w-]*", self.name) or self.name in _RESERVED:
            raise InputError(
                f'A probe cannot be named "{brief(self.name)}". Use letters, digits, _ and -, and none of: '
                f"{', '.join(_RESERVED)}."
            )
        for noun, value, known in (("event", self.event, Event), ("remedy", self.remedy, RemedyKind)):
            if value not in get_args(known):
                raise InputError(f'The probe "{self.name}": {unknown_name(noun, value, get_args(known))}')
