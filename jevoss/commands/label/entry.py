"""Pick the cases that are most worth labelling, and take their labels back."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.commands.evaluate.reporting import report_of
from jevoss.commands.label.labelled_run import Case, LabelledRun, locked_runs
from jevoss.commands.label.options import LabelSettings
from jevoss.commands.label.picking import write_new_sheet
from jevoss.commands.label.sheet_reader import read_sheet
from jevoss.errors import InputError, flag
from jevoss.notices import tell
from jevoss.report.figures import count
from jevoss.report.outputs import files_read
from jevoss.report.report import Report
from jevoss.runs import rechecked_labels
from jevoss.runs.command import short_path
from jevoss.runs.log import Run
from jevoss.settings import FilePath, Settings
from jevoss.settings.groups import REPORTING

DEFAULT_SHEET = "sheet.csv"
_REPORTS = (".json", ".html", ".md", ".tex", ".xml")


def plan(paths: Sequence[FilePath], settings: LabelSettings) -> PlannedCommand:
    if len(paths) > 2 or len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("Give one run, or two different runs of the same cases.")
    inputs = [file for path in paths for file in files_read(Run(path).header)]
    if filled := settings.from_:
        if unused := list(settings.explicit("count", "suspects", "show_answers")):
            raise InputError(f"{flag(unused[0])} is for a new sheet, and --from reads one. Give one of them.")
        return PlannedCommand(settings, lambda: _take_back(paths, Path(filled), settings), inputs)
    if unused := list(settings.explicit("require", "sure")):
        raise InputError(f"{flag(unused[0])} is for the report that --from prints. A new sheet has no figures.")
    reports = tuple(filter(_is_report, settings.out))
    sheet, *more = [Path(path) for path in settings.out if path not in reports] or [Path(DEFAULT_SHEET)]
    if more:
        raise InputError(f"--out names two sheets, {sheet} and {more[0]}. Give one.")
    if sheet.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"Cannot tell the format of {sheet}. End the sheet's name with .csv or .xlsx.")
    return PlannedCommand(
        settings.updated(out=reports), lambda: Report(write_new_sheet(paths, sheet, settings)), inputs
    )


def _is_report(path: FilePath) -> bool:
    return Path(path).suffix.lower() in _REPORTS


def _take_back(paths: Sequence[FilePath], sheet: Path, settings: Settings) -> Report:
    """The run's new report, or with two runs their comparison."""
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}.")
    with locked_runs(paths) as runs:
        if len(runs) == 2:
            runs[0].share_rounds(runs[1])
            runs[1].share_rounds(runs[0])
        _add_sheet(runs, sheet, settings.encoding)
    given = settings.explicit("sure")
    if len(paths) == 2:
        from jevoss.commands.compare.grid import arrange

        return arrange(list(map(Path, paths)), Settings().updated(**given)).report()
    run = Run(paths[0])
    run.header = run.header.with_settings(**given)
    return report_of(run)


def _add_sheet(runs: Sequence[LabelledRun], sheet: Path, encoding: str | None) -> None:
    first = runs[0]
    filled = read_sheet(sheet, first.items, first.picked_items(), encoding)
    labels: dict[Case, str] = {(first.items[at].id, name): label for (at, name), label in filled.labels.items()}
    listed = labels.keys() | {(first.items[at].id, name) for at, name in filled.empty}
    changes = [
        rechecked_labels.Change(first.items[at], name, label)
        for (at, name), label in filled.labels.items()
        if name in first.items[at].gold and first.items[at].gold[name].label != label
    ]
    notes = list(filled.warnings)
    # Before the runs get the labels, or a second try after a failure would find no change to remember.
    if changes and (source := rechecked_labels.source_behind(first)):
        file = rechecked_labels.remember(source, first.items, changes)
        notes.append(
            f"Later runs of {short_path(source.name)} take the changes from {file}. Keep it with your project."
        )
    for run in runs:
        run.add_sheet(listed, labels)
        run.save()
    known = sum(name in first.items[at].gold for at, name in filled.labels)
    parts = {"new": len(labels) - known, "changed": len(changes), "confirmed": known - len(changes)}
    counts = ", ".join(f"{number:,} {what}" for what, number in parts.items() if number)
    empty = f" {count(len(listed) - len(labels), 'row')} had no label." if len(listed) > len(labels) else ""
    tell(f"Read {count(len(labels), 'label')} from {sheet}: {counts}.{empty}", *notes)


COMMAND = Command(
    plan,
    (Argument("RUN [RUN]", "A saved run. With two, it picks where they disagree.", "several"),),
    "It writes sheet.csv. Fill in its label column, and give it back with --from. Nothing is sent.",
    takes=("encoding", "seed", "sure", *REPORTING),
    defaults=LabelSettings(),
    common=("count", "suspects", "out", "from_"),
    help={"out": "The sheet to write, as .csv or .xlsx. With --from, the report's files."},
)


@COMMAND.keywords
def label(run: FilePath, other: FilePath | None = None, *, out: FilePath | None = None, **options: Any) -> Report:
    """Write `count` cases of a saved run to the sheet `out`, for people to label. With `other`, those where two differ.

    `suspects` picks the labels that are most likely wrong. `from_` adds a filled-in sheet's labels to the run, and
    returns its report.
    """
    settings = COMMAND.settings(options)
    if out is not None:
        if settings.from_ or _is_report(out):
            raise InputError("out names a new sheet, as .csv or .xlsx. To write the report, call its save().")
        settings = settings.updated(out=(os.fspath(out),))
    return plan([run] if other is None else [run, other], settings).finish()
