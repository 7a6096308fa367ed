"""Counting the lines of a log that cannot be read."""

from collections import Counter, defaultdict

from jevoss.runs.records import LogProblem

MAX_CAUSES = 20
_LINES_KEPT = 20


class BrokenLineError(Exception):
    """The line is left out. The message is saved with the run, so it must not quote the line, which may hold a key."""


class Problems:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._lines: dict[str, list[int]] = defaultdict(list)

    def add(self, line: int, cause: str) -> None:
        if cause not in self._counts and len(self._counts) >= MAX_CAUSES:
            cause = "another fault"
        self._counts[cause] += 1
        if len(lines := self._lines[cause]) < _LINES_KEPT and line not in lines:
            lines.append(line)

    @property
    def total(self) -> int:
        return self._counts.total()

    def listed(self) -> tuple[LogProblem, ...]:
        """The commonest first."""
        return tuple(LogProblem(cause, n, tuple(self._lines[cause])) for cause, n in self._counts.most_common())
