"""Make a run from a log of calls. Nothing is sent."""

import os
from pathlib import Path
from typing import Any

from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.commands.evaluate.reporting import report_of
from jevoss.data.log_layout import LogSpec
from jevoss.errors import InputError
from jevoss.notices import tell
from jevoss.report.gates import parse_gates
from jevoss.report.report import Report
from jevoss.runs.command import command_line
from jevoss.runs.importer import import_run, with_usual_group
from jevoss.runs.log import Run, saved_run
from jevoss.settings import Settings
from jevoss.settings.groups import IMPORTING, REPORTING


def plan(log: LogSpec, settings: Settings) -> PlannedCommand:
    parse_gates(settings.require)  # A mistyped gate is refused before a long import.
    if saved_run(log):
        raise InputError(f"{log} is a run already. To see it: {command_line('report', log)}")

    def save_and_score() -> Report:
        # Calls from one customer are alike, and a saved run cannot be grouped afterwards.
        path = import_run(log, with_usual_group([log], settings), Path(settings.run) if settings.run else None)
        tell(f"Saved in {path}")
        return report_of(Run(path))

    return PlannedCommand(settings, save_and_score, [os.fspath(log)] if isinstance(log, str | os.PathLike) else [])


COMMAND = Command[Settings](
    plan,
    (Argument("LOG", "JSON Lines, JSON or a table, with one call a line. It may be compressed."),),
    "Usual names, such as request, response and labels, need no flags, and nor do OpenInference spans.",
    takes=(*IMPORTING, "sure", "run", *REPORTING),
    common=("run", "request", "response", "answer", "time", "label", "labels"),
)


@COMMAND.keywords
def import_log(log: LogSpec, **options: Any) -> Report:
    """Save a log of calls as a run, and score it. `log` is a file, any iterable of dicts or a DataFrame."""
    return plan(log, COMMAND.settings(options)).finish()
