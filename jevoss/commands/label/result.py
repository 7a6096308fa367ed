"""The result of `label`."""

from typing import Literal

from jevoss.results.base import Command, FilePath, Name, Result
from jevoss.results.command import CommandResult, View


class PickedCase(Result):
    item: Name
    question: Name
    chance: float | None
    """That of being picked. None in a recheck."""


class LabelResult(CommandResult, kw_only=True):
    kind: Literal["label"] = "label"
    runs: list[FilePath]
    complete: bool = True
    method: Literal["sample", "disagreements", "suspects"]
    sheet: FilePath
    candidates: int
    """The decisions that could be picked."""
    disagreements: int | None
    """With two runs, the picked cases on which they differ."""
    picked: list[PickedCase]
    added: int
    """Those of `picked` beyond the count: after suspects, a random sample; otherwise, first, rows that were skipped."""
    options: dict[Name, list[Name]]
    """The labels to choose from, by question. Empty if each row of the sheet lists its own."""
    command: Command
    """Takes the sheet back."""

    def views(self) -> dict[View, str]:
        return {"layout": "label.layout:lay_out"}
