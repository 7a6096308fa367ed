"""The labels that were added to a run after it was made, and how their cases were picked.

These types are part of the stored format. The run's other files never change, so `serve` can go on writing them.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from jevoss.data.items import Gold, Item
from jevoss.data.text import read_stored
from jevoss.errors import InputError
from jevoss.protocol import labels

LABELS = "labels.json"
PICKS = "picks.json"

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
    audit: list[_Row] = []
    """For suspects, a random sample of labelled rows, as it was drawn. Those that are no suspects end the sheet."""

    def with_answers(self, rows: Iterable[int]) -> Self:
        return replace(self, answered=sorted({*self.answered, *rows}))


def rechecked(gold: Gold, label: str) -> Gold:
    """With the label that a recheck gave. It remembers the first that it had."""
    if label == gold.label:
        return gold
    first = gold.earlier or gold.label
    return replace(gold, label=label, dist=None, earlier=None if first == label else first)


def read_labels(path: Path) -> list[AddedLabel]:
    return read_stored(path / LABELS, list[AddedLabel])


def read_rounds(path: Path, decisions: int) -> dict[str, Round]:
    """By id, the oldest first. `decisions` is how many the run has."""
    rounds = read_stored(path / PICKS, list[Round])
    for each in rounds:
        known = len(each.chances) if each.kind == "sample" else decisions
        last = max(each.picked + each.answered + each.audit, default=0)
        if not last < known <= decisions or len(each.chances) != len(each.strata) or not each.picked:
            raise InputError(f"{path / PICKS} is damaged: a round does not fit the run's cases")
    return {each.id: each for each in rounds}


def with_added_labels(path: Path, items: list[Item]) -> list[Item]:
    for added in read_labels(path):
        if not (added.item < len(items) and _fits(added, items[added.item])):
            raise InputError(f"{path / LABELS} is damaged: a label does not fit the run's items")
        item = items[added.item]
        items[added.item] = replace(item, gold=item.gold | {added.question: added.gold})
    return items


def _fits(added: AddedLabel, item: Item) -> bool:
    if added.question not in item.questions:
        return False
    options = labels(item.questions[added.question], item.abstain)
    return added.gold.label in options and {added.gold.earlier, added.gold.audit} <= {None, *options}
