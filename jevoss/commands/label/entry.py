"""Pick the cases that are most worth labelling, and take their labels back."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevoss.api.labelling.books import open_books
from jevoss.api.outputs import files_read
from jevoss.api.report import Report
from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.errors import InputError, flag
from jevoss.runs.log import Run
from jevoss.settings import FilePath, Settings, keywords, parse_settings

DEFAULT_SHEET = "sheet.csv"
_REPORTS = (".json", ".html", ".md", ".tex", ".xml")


def plan(runs: Sequence[FilePath], settings: Settings) -> PlannedCommand:
    inputs = [path for run in runs for path in files_read(Run(run).header)]
    if settings.from_ is not None:
        if unused := list(settings.explicit("count", "suspects", "show_answers")):
            raise InputError(f"{flag(unused[0])} is for a new sheet, and --from reads one. Give one of them.")
        return PlannedCommand(settings, lambda: _take_back(runs, settings), inputs)
    if unused := list(settings.explicit("require", "sure")):
        raise InputError(f"{flag(unused[0])} is for the report that --from prints. A new sheet has no figures.")
    sheets = [path for path in settings.out if Path(path).suffix.lower() not in _REPORTS]
    if len(sheets) > 1:
        raise InputError(f"--out names two sheets, {sheets[0]} and {sheets[1]}. Give one.")
    sheet = Path(sheets[0] if sheets else DEFAULT_SHEET)
    reports = tuple(path for path in settings.out if path not in sheets)
    return PlannedCommand(settings.updated(out=reports), lambda: _pick(runs, sheet, settings), inputs)


def _pick(runs: Sequence[FilePath], sheet: Path, settings: Settings) -> Report:
    from jevoss.api.labelling.picking import pick

    with open_books(runs) as books:
        return pick(books, sheet, settings)


def _take_back(runs: Sequence[FilePath], settings: Settings) -> Report:
    from jevoss.api.labelling.taking_back import take_back

    with open_books(runs) as books:
        return take_back(books, Path(str(settings.from_)), settings)


COMMAND = Command(
    plan,
    (Argument("RUN [RUN]", "A saved run. With two, it picks where they disagree.", "several"),),
    "It writes sheet.csv. Fill in its label column, and give it back with --from. Nothing is sent.",
)


@keywords("label")
def label(run: FilePath, other: FilePath | None = None, *, out: FilePath | None = None, **options: Any) -> Report:
    """Write `count` cases of a saved run to the sheet `out`, for people to label. With `other`, those where two differ.

    `suspects` picks the labels that are most likely wrong. `from_` adds a filled-in sheet's labels to the run, and
    returns its report.
    """
    settings = parse_settings("label", options)
    if out is not None:
        if settings.from_ is not None or Path(out).suffix.lower() in _REPORTS:
            raise InputError("out names a new sheet, as .csv or .xlsx. To write the report, call its save().")
        settings = settings.updated(out=(os.fspath(out),))
    return plan([run] if other is None else [run, other], settings).finish()
