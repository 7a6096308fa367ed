"""Choosing a report's one next step, along the loop: measure, improve, decide, deploy and watch."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from jevoss.api.next_step.commands import Commands
from jevoss.api.next_step.runs import after_run
from jevoss.errors import InputError
from jevoss.results.next_step import NextStep
from jevoss.settings import Settings

if TYPE_CHECKING:
    from jevoss.results.kinds import CommandResult


def with_next_step(result: "CommandResult", settings: Settings) -> "CommandResult":
    """`settings` are those of the command that shows the report. They say which files it writes."""
    try:
        step = _choose(result, settings)
    except InputError:  # The run's folder is gone, and a report in memory can still be shown.
        return result
    return replace(result, next_step=step) if step else result


def _choose(result: "CommandResult", settings: Settings) -> NextStep | None:
    """None for a command whose layout knows the step."""
    if result.kind == "compare" or result.kind == "leaderboard":
        from jevoss.api.next_step.comparisons import after_comparison, after_table

        return after_comparison(result, settings) if result.kind == "compare" else after_table(result, settings)
    if result.kind == "tune" or result.kind == "calibrate":
        from jevoss.api.next_step.fits import after_fit

        return after_fit(result, Commands(result.run, settings))
    if (result.kind == "eval" or result.kind == "probe" or result.kind == "attack") and result.run:
        return after_run(result, Commands(result.run, settings))
    return None
