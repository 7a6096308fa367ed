"""The labels that were added to a run after it was made."""

from pathlib import Path

from jevoss.items import Item


def with_added_labels(path: Path, items: list[Item]) -> list[Item]:
    return items
