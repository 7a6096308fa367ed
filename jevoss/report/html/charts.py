"""Axes for the charts. Positions are percentages, so a chart fits any width while its text keeps one size."""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from typing import NamedTuple

from jevoss.report.blocks import Plot, Point, Series, Table

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0)
# In pixels: the least width of a plot on a phone, in a pair and alone, and the room that its labels need.
_PHONE, _PAIRED, _ALONE = 260, 340, 620
_CHARACTER, _LABEL_GAP, _LEFT_MARGIN, _RIGHT_MARGIN = 6.6, 8, 40.0, 30
# With more points than this, intervals are drawn as one band.
_FEW_POINTS = 24
# In characters. A longer name needs a phone's whole line.
_SHORT_NAME = 20


class Axis(NamedTuple):
    low: float = 0
    high: float = 1
    step: float = 0.2

    def share(self, value: float) -> float:
        return (min(value, self.high) - self.low) / (self.high - self.low)

    def across(self, value: float) -> str:
        return f"{self.share(value):.2%}"

    def up(self, value: float) -> str:
        return f"{1 - self.share(value):.2%}"

    def path(self, points: Sequence[Point]) -> str:
        """The corners of a line in a box of 1 by 1."""
        return " ".join(f"{point.x:.4f},{1 - self.share(point.y):.4f}" for point in points)

    def band(self, points: Sequence[Point]) -> str:
        """The outline of the points' intervals."""
        ends = [(point.x, point.high) for point in points] + [(point.x, point.low) for point in reversed(points)]
        return self.path([Point(x, y) for x, y in ends if y is not None])

    def ticks(self, signed: bool = False) -> list[tuple[float, str]]:
        values = [n * self.step for n in range(round(self.low / self.step), round(self.high / self.step) + 1)]
        return [(v, (f"{v * 100:+.0f}" if v else "0") if signed else f"{v:.0%}") for v in values]


across = Axis().across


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
    classes = []
    for index, column in enumerate(table.columns):
        is_ranged = any(row.cells[index].detail for row in table.rows)
        classes.append(("number ranged" if is_ranged else "number") if column.numeric else "")
    return classes


def is_wide(table: Table) -> bool:
    """Whether its rows are too long for one line of a phone."""
    width = len(table.columns) + column_classes(table).count("number ranged")
    long_names = any(len(row.cells[0].text) > _SHORT_NAME for row in table.rows)
    return table.on_phone == "stacked" or width > (4 if long_names else 5)


def y_axis(plot: Plot) -> Axis:
    heights = [y for series in plot.series for point in series.points for y in (point.y, point.low, point.high)]
    return Axis() if plot.from_zero or not heights else _around(heights, 5)


def is_dense(series: Series) -> bool:
    return series.style != "dots" and len(series.points) > _FEW_POINTS


def covered(plot: Plot, index: int) -> set[tuple[float, float]]:
    """Where the dots of later series would hide those of this one."""
    later = (series for series in plot.series[index + 1 :] if series.style not in ("guide", "line"))
    return {(point.x, point.y) for series in later for point in series.points}


def is_long(plot: Plot) -> bool:
    """Whether it has so many periods or steps that it takes the page's whole width."""
    return bool(plot.x_ticks) and (len(plot.x_ticks) > 12 or any(map(is_dense, plot.series)))


def x_ticks(plot: Plot) -> list[tuple[float, str, bool]]:
    """Those that have room, each with whether it has room on a phone too."""
    ticks = _spaced(plot.x_ticks or Axis().ticks(), _ALONE if is_long(plot) else _PAIRED)
    on_phone = _spaced(ticks, _PHONE)
    return [(*tick, tick in on_phone) for tick in ticks]


def _spaced(ticks: Sequence[tuple[float, str]], width: int) -> list[tuple[float, str]]:
    kept, free_from = [], -_LEFT_MARGIN
    for position, label in ticks:
        middle, half = position * width, len(label) * _CHARACTER / 2
        if middle - half >= free_from and middle + half <= width + _RIGHT_MARGIN:
            kept.append((position, label))
            free_from = middle + half + _LABEL_GAP
    return kept


def shade(count: int, total: int) -> int:
    """From 1 to 4, by a cell's share of its row."""
    return 1 + sum(count >= share * total for share in (0.1, 0.25, 0.6))
