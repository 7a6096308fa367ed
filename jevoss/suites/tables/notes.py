"""What goes wrong, and what is worth a warning, while one source of rows is read."""

from jevoss.errors import InputError

MAX_PROBLEMS = 8


class Notes:
    """Collects faults, so that one attempt shows several, and warnings, each kind once."""

    def __init__(self, name: str, unit: str = "line") -> None:
        self.name = name
        self.unit = unit
        self.problems: list[str] = []
        self.warnings: dict[str, str] = {}

    def at(self, place: int) -> str:
        """A place in the source, as a message names it."""
        return f"{self.name}, {self.unit} {place}"

    def problem(self, place: int, cause: object) -> None:
        """Record a fault, and stop at once when there are too many to show."""
        if len(self.problems) == MAX_PROBLEMS:
            self.problems[-1] += " (More faults follow.)"
            self.check()
        self.problems.append(f"{self.at(place)}: {cause}")

    def warn(self, kind: str, text: str) -> None:
        """Record a warning, unless there is one of its kind."""
        self.warnings.setdefault(kind, text)

    def check(self) -> None:
        """Raise the faults so far, if there are any."""
        if self.problems:
            raise InputError("\n".join(self.problems))
