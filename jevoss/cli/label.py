"""`label`."""

from pathlib import Path
from typing import Annotated

import typer

from jevoss.api.labelling import DEFAULT_SHEET, label_books
from jevoss.api.labelling.books import open_books
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.output import check_outputs, deliver, leave
from jevoss.errors import InputError
from jevoss.settings import Settings

Runs = Annotated[
    list[str], typer.Argument(metavar="RUN [RUN]", help="A saved run. With two, it picks where they disagree.")
]
_REPORTS = (".json", ".html", ".md", ".tex", ".xml")


@command("label")
def label(runs: Runs, settings: Settings) -> None:
    """It writes sheet.csv. Fill in its label column, and give it back with --from. Nothing is sent."""
    sheets = [] if settings.from_ else [path for path in settings.out if Path(path).suffix.lower() not in _REPORTS]
    if len(sheets) > 1:
        raise InputError(f"--out names two sheets, {sheets[0]} and {sheets[1]}. Give one.")
    outputs = settings.updated(out=tuple(path for path in settings.out if path not in sheets))
    with open_books(runs) as books:
        check_outputs(outputs, [book.run.header for book in books])
        report, notes = label_books(books, Path(sheets[0] if sheets else DEFAULT_SHEET), settings)
    say(*notes)
    leave(report, deliver(report, outputs))
