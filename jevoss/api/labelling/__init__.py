"""Label: pick the cases that are most worth labelling, and take their labels back."""

from pathlib import Path
from typing import Any

from jevoss.api.labelling.books import Book, open_books
from jevoss.api.report import Report
from jevoss.errors import InputError, flag
from jevoss.settings import FilePath, Settings, keywords, parse_settings

DEFAULT_SHEET = "sheet.csv"


@keywords("label")
def label(
    run: FilePath | Report, other: FilePath | Report | None = None, *, out: FilePath | None = None, **options: Any
) -> Report:
    """Write `count` cases of a saved run to the sheet `out`, for people to label. With `other`, those where two differ.

    `suspects` picks the labels that are most likely wrong. `from_` adds a filled-in sheet's labels to the run, and
    returns its report.
    """
    settings = parse_settings("label", options)
    if settings.from_ is not None and out is not None:
        raise InputError("out names a new sheet, and from_ reads one. To write the report, call its save().")
    with open_books([run] if other is None else [run, other]) as books:
        return label_books(books, Path(out or DEFAULT_SHEET), settings)[0]


def label_books(books: list[Book], sheet: Path, settings: Settings) -> tuple[Report, list[str]]:
    """With what there is to say beside the report."""
    if settings.from_ is None:
        from jevoss.api.labelling.picking import pick

        for name in settings.explicit("require", "sure"):
            raise InputError(f"{flag(name)} is for the report that --from prints. A new sheet has no figures.")
        return pick(books, sheet, settings), []
    from jevoss.api.labelling.taking_back import take_back

    for name in settings.explicit("count", "suspects", "show_answers"):
        raise InputError(f"{flag(name)} is for a new sheet, and --from reads one. Give one of them.")
    return take_back(books, Path(settings.from_), settings)
