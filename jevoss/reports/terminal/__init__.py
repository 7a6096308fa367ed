"""Reports in 80 columns."""

from collections.abc import Iterator

from rich.console import RenderableType

from jevoss.reports import words
from jevoss.reports.kinds import Json, drawn_by
from jevoss.reports.terminal import screen


def parts(report: Json) -> Iterator[RenderableType]:
    """Any kind of report, ready for `screen.show`."""
    yield from drawn_by("terminal", "parts", report)
    if gates := words.gates(report):
        yield ""
        yield from map(screen.sentence, gates)
