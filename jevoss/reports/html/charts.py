"""Axes for the charts. Positions are percentages, so a chart fits any width while its text keeps one size."""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from typing import NamedTuple

from jevoss.reports.blocks import Plot, Point, Table

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0)
# The least distance between two labels under a plot, which fits a phone.
_LABEL_GAP = 0.13


class Axis(NamedTuple):
    low: float
    high: float
    step: float

    def share(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def across(self, value: float) -> str:
        return f"{self.share(min(value, self.high)):g}%"

    def up(self, value: float) -> str:
        return f"{100 - self.share(value):g}%"

    def path(self, points: Sequence[Point]) -> str:
        """The corners of a line in a box of 100 by 100."""
        return " ".join(f"{100 * point.x:.2f},{100 - self.share(point.y):.2f}" for point in points)

    def ticks(self, signed: bool = False) -> list[tuple[float, str]]:
        values = [n * self.step for n in range(round(self.low / self.step), round(self.high / self.step) + 1)]
        return [(v, (f"{v * 100:+.0f}" if v else "0") if signed else f"{v * 100:.0f}%") for v in values]


def _around(values: Iterable[float | None], most_steps: int) -> Axis:
    """The shortest axis with round ticks that holds `values`."""
    known = [value for value in values if value is not None]
    for step in _STEPS:
        low, high = floor(min(known) / step + 1e-9), ceil(max(known) / step - 1e-9)
        if high - low <= most_steps:
            break
    if low == high:
        low, high = (low - 1, high) if low > 0 else (low, high + 1)
    return Axis(low * step, high * step, step)


def bar_axis(table: Table) -> Axis | None:
    bars = [row.error_bar for row in table.rows if row.error_bar]
    ends = [end for bar in bars for end in (bar.low, bar.high, bar.reference, min(bar.band or 0, 1))]
    if table.signed_bars:
        ends += [-end for end in ends if end]
    return _around(ends, 4) if bars else None


def column_classes(table: Table) -> list[str]:
    """A column is `ranged` when its numbers have intervals beside them."""
    ranged = {index for row in table.rows for index, cell in enumerate(row.cells) if cell.detail}
    return [
        ("number ranged" if index in ranged else "number") if column.numeric else ""
        for index, column in enumerate(table.columns)
    ]


def is_wide(table: Table) -> bool:
    """Whether its rows are too long for one line of a phone."""
    if table.on_phone:
        return table.on_phone == "stacked"
    return len(table.columns) + column_classes(table).count("number ranged") > 5


def y_axis(plot: Plot) -> Axis:
    heights = [y for series in plot.series for point in series.points for y in (point.y, point.low, point.high)]
    return _around([0, 1] if plot.from_zero else heights, 5)


def x_ticks(plot: Plot) -> list[tuple[float, str]]:
    """Those that have room."""
    ticks: list[tuple[float, str]] = []
    for position, label in plot.x_ticks or Axis(0, 1, 0.2).ticks():
        if not ticks or position - ticks[-1][0] >= _LABEL_GAP:
            ticks.append((position, label))
    return ticks


def across(position: float) -> str:
    return f"{100 * position:.2f}%"
