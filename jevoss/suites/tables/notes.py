"""The errors and warnings of reading one source of rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jevoss.errors import InputError, brief

MAX_PROBLEMS = 8

Fix = dict[str, Any]
"""Fields of a `Source`, which the user sets with the flags of the same names."""


class FixableError(InputError):
    """A fault that more flags may solve. `fixes` maps each purpose, as the message words it, to candidates."""

    def __init__(self, message: str, fixes: Mapping[str, Sequence[Fix]]) -> None:
        super().__init__(message)
        self.fixes = fixes


class Notes:
    """Collects faults, so that one attempt shows several, and one warning of each kind."""

    def __init__(self, source: str | Path, unit: str = "line", sheet: str | None = None) -> None:
        within = "" if sheet is None else f', sheet "{brief(sheet)}"'
        self.name = f"{source}{within}"
        # Warnings appear in reports that are shared, so they name no folder.
        self._short_name = f"{Path(source).name}{within}"
        self.unit = unit
        self.clear()

    def clear(self) -> None:
        """Forget everything, before the source is read with other settings."""
        self.problems: list[str] = []
        self.warnings: dict[str, str] = {}
        self.left_out: Counter[str] = Counter()
        """The rows left out so far in this pass, by what they lack."""
        self.first_left_out: dict[str, int] = {}

    def problem(self, place: int, cause: object) -> None:
        """Record a fault, and stop at once when there are too many to show."""
        if (message := f"{self.name}, {self.unit} {place}: {cause}") in self.problems:
            return
        if len(self.problems) == MAX_PROBLEMS:
            self.problems[-1] += " (More faults follow.)"
            self.check()
        self.problems.append(message)

    def warn(self, kind: str, text: str, place: int | None = None) -> None:
        """Record a warning, unless there is one of its kind. It must not quote a state."""
        self.warnings.setdefault(kind, text if place is None else f"{self._short_name}, {self.unit} {place}: {text}")

    def check(self) -> None:
        """Raise the faults so far, if there are any."""
        if self.problems:
            raise InputError("\n".join(self.problems))
