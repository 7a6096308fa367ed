"""The columns, cells and sentences that every layout uses."""

from jevoss.report.blocks import Cell, Column, ErrorBar, Sentence, Tone
from jevoss.report.figures import interval, number
from jevoss.results.estimate import Figure

INTERVAL = "95% interval"


def warning(text: object) -> Sentence:
    return Sentence("Warning:", str(text), "unsure")


def numbers(*headings: str) -> list[Column]:
    return [Column(heading, numeric=True) for heading in headings]


def main_number(heading: str) -> Column:
    """A column whose intervals the terminal shows too."""
    return Column(heading, numeric=True, details=INTERVAL)


def cell(figure: Figure, rate: bool = True, signed: bool = False, tone: Tone | None = None) -> Cell:
    return Cell(number(figure.value, rate, signed), interval(figure, rate, signed), tone)


def error_bar(
    figure: Figure, tone: Tone = "plain", reference: float | None = None, band: float | None = None
) -> ErrorBar | None:
    if figure.value is None:
        return None
    return ErrorBar(figure.value, figure.low, figure.high, tone, reference, band)
