"""The labels that were added to a run after it was made, and how their cases were picked.

These types are part of the stored format. The run's other files never change, so `serve` can go on writing them.
"""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from jevoss.errors import InputError
from jevoss.items import Gold, Item
from jevoss.protocol import labels

LABELS = "labels.json"
PICKS = "picks.json"

T = TypeVar("T")
_Row = Annotated[int, Meta(ge=0, le=2**40)]


class AddedLabel(Struct, frozen=True, omit_defaults=True, gc=False):
    item: _Row
    """Its line in `items.jsonl`, from 0."""
    question: str
    gold: Gold
    replaced: tuple[str, ...] = ()
    """Every label that it had before, the oldest first."""


class Round(Struct, frozen=True, omit_defaults=True):
    """One sheet. Its numbers are those of the run's decisions: each item's questions, in order."""

    id: str
    kind: Literal["sample", "suspects"]
    picked: list[_Row]
    answered: list[_Row] = []
    """Those of `picked` that came back with a label."""
    chances: list[Annotated[float, Meta(ge=0, le=1)]] = []
    """For a sample, the chance of each decision that the run had at the time."""
    strata: list[_Row] = []
    """Likewise its stratum. Within one, the rows that came back stand for those that did not."""


def read_labels(path: Path) -> list[AddedLabel]:
    return _read(path / LABELS, list[AddedLabel])


def read_rounds(path: Path) -> list[Round]:
    rounds = _read(path / PICKS, list[Round])
    for each in (each for each in rounds if each.kind == "sample"):
        if not max([*each.picked, *each.answered], default=0) < len(each.chances) == len(each.strata):
            raise InputError(f"{path / PICKS} is damaged: a sample lacks the chances of its cases")
    return rounds


def _read(path: Path, kind: type[list[T]]) -> list[T]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else []
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def with_added_labels(path: Path, items: list[Item]) -> list[Item]:
    for added in read_labels(path):
        item = items[added.item] if added.item < len(items) else None
        question = item and item.questions.get(added.question)
        if not (
            item and question and {added.gold.label, added.gold.earlier} - {None} <= {*labels(question, item.abstain)}
        ):
            raise InputError(f"{path / LABELS} is damaged: a label does not fit the run's items")
        items[added.item] = replace(item, gold=item.gold | {added.question: added.gold})
    return items
