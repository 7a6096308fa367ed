"""What every reader of items shares."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Item
from jevoss.protocol import Content, check_content
from jevoss.suites.labels import LabelReader
from jevoss.suites.manifest import Manifest
from jevoss.suites.tables.cells import trim
from jevoss.suites.tables.notes import Notes

# Enough for every question set and label of a real suite; a suite whose rows all differ gains nothing from more.
MAX_SHARED = 4096

Paraphrases = dict[str, list[Content]] | None


class IncompleteRowError(Exception):
    """The row is left out and counted. The message is what it lacks."""


class Reader:
    """Gives a source's items, each with its place. Each pass makes new items, and a missing id is left empty."""

    def __init__(self, notes: Notes, manifest: Manifest) -> None:
        self.notes, self.manifest = notes, manifest
        self.labels = LabelReader(notes, manifest.score_labels)
        self.skip_empty = manifest.source.skip_empty is not False
        self.inferred_options: dict[str, list[str]] = {}
        self.labelled: set[str] = set()
        """The ids of the questions for which some row has a label."""

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        raise NotImplementedError

    def unread_labels(self) -> tuple[str, list[str]] | None:
        """If labels may have been missed: a warning, and the columns that may hold them."""
        return None

    def settle(self, count: int) -> bool:
        """After a pass that gave `count` items: whether what it showed calls for another."""
        if self.notes.left_out["text"] > count and self.manifest.source.skip_empty is None:
            self.mostly_empty()
            return True
        return self.labels.settle()

    def mostly_empty(self) -> None:
        """Items that bring their questions may need no state, so keep them all."""
        self.skip_empty = False

    def leave_out(self, place: int, lacking: str) -> None:
        """Count a row that makes no item."""
        self.notes.left_out[lacking] += 1
        self.notes.first_left_out.setdefault(lacking, place)


@lru_cache(maxsize=MAX_SHARED)
def shared_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """The tags without padding or blanks, as one object for all the items that have them."""
    return tuple(filter(None, map(trim, tags)))


def check_paraphrases(value: Any, questions: Collection[str]) -> Paraphrases:
    """Other wordings of the questions, by question id."""
    if not value:
        return None
    if not isinstance(value, dict) or not all(isinstance(wordings, list) for wordings in value.values()):
        raise InputError('"paraphrases" must be an object from a question\'s id to an array of other wordings')
    for name, wordings in value.items():
        if name not in questions:
            raise InputError(f'"paraphrases" names "{brief(name)}", which is not a question.{suggest(name, questions)}')
        for wording in wordings:
            check_content(wording, "a paraphrase")
    return value
