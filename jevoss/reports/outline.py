"""A report as sections of sentences, tables and plots. The page and the Markdown are both drawn from this."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jevoss.reports.figures import Estimate, interval, value
from jevoss.reports.kinds import Json, drawn_by
from jevoss.reports.words import Sentence, Tone, gates

# A sentence may name a command in backticks. Nothing else in it is markup.
OWN_COMMAND = re.compile(r"`(jevoss [a-z]+)`")


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """Shown smaller, such as an interval."""
    tone: Tone | None = None


class Bar(NamedTuple):
    """A figure drawn with its interval, on an axis that its table shares."""

    figure: Estimate
    tone: Tone = "plain"
    mark: float | None = None
    """What to read the figure against."""
    band: float | None = None
    """The axis is shaded from zero to this."""


class Row(NamedTuple):
    cells: Sequence[Cell | str]
    bar: Bar | None = None
    minor: bool = False
    """A part of the row above."""

    def as_cells(self) -> list[Cell]:
        return [own if isinstance(own, Cell) else Cell(own) for own in self.cells]


@dataclass(frozen=True)
class Grid:
    headings: Sequence[str]
    """One that starts with `>` is of a column of numbers."""
    rows: Sequence[Row]
    note: str = ""
    key: str = ""
    """How to read the bars, for formats that draw them."""
    title: str = ""
    folded: bool = False
    signed: bool = False
    """Whether the bars are differences in points."""


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    style: Literal["line", "dots", "both", "guide"] = "both"


@dataclass(frozen=True)
class Plot:
    """Rates against something. Text formats leave it out."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    note: str = ""
    x_ticks: Sequence[tuple[float, str]] = ()
    """Places from 0 to 1, with their labels. Percentages by default."""
    from_zero: bool = True
    shade: tuple[float, str] | None = None
    """The plot is shaded from this place rightwards, with this label."""


class Code(NamedTuple):
    text: str
    language: str = "sh"


class Facts(NamedTuple):
    pairs: Sequence[tuple[str, str]]


Block = Sentence | Grid | Plot | Code | Facts


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def cell(figure: Estimate, rate: bool = True, signed: bool = False) -> Cell:
    return Cell(value(figure, rate, signed), interval(figure, rate, signed))


def title(report: Json) -> str:
    return str(drawn_by("words", "title", report))


def opening(report: Json) -> list[Sentence]:
    """The verdict: the gates, if there are any, then the figures in words."""
    return [*gates(report), *drawn_by("words", "opening", report)]


def sections(report: Json) -> list[Section]:
    """Those that have something to show. The last is how to repeat the work."""
    return [section for section in drawn_by("sections", "sections", report) if section.blocks]
