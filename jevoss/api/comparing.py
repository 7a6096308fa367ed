"""Kept for `label`, until that moves to its folder."""

from pkgutil import resolve_name
from typing import Any, Protocol

from jevoss.api.report import Report
from jevoss.settings import Settings


class _Grid(Protocol):
    def report(self) -> Report: ...


def plan_comparison(runs: Any, _: Any, settings: Settings) -> _Grid:
    grid: _Grid = resolve_name("jevoss.commands.compare.grid:arrange")(runs, settings)
    return grid
