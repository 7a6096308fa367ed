"""From a filled-in sheet to runs that have its labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.labelling.adding import with_answers
from jevoss.api import corrections
from jevoss.api.labelling.books import Book, translated
from jevoss.api.report import Report, report_of
from jevoss.errors import InputError
from jevoss.notices import tell
from jevoss.reports.figures import count
from jevoss.runs.command import short_path
from jevoss.runs.log import Run
from jevoss.settings import Settings
from jevoss.suites.sheet import read_sheet


def take_back(books: Sequence[Book], sheet: Path, settings: Settings) -> Report:
    """The run's new report, or with two runs their comparison."""
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}.")
    book, *others = books
    known = [_shared_from(other, each) for each, other in zip(books, books[::-1], strict=True)] if others else [{}]
    picked = {int(book.decisions.item[row]) for each in book.rounds for row in each.picked}
    filled = read_sheet(sheet, book.run.items, picked, settings.encoding)
    labels = {book.row(*key): label for key, label in filled.labels.items()}
    listed = {*labels, *(book.row(*key) for key in filled.empty)}
    old = {row: book.label_at(row) for row in labels if book.decisions.gold[row] >= 0}
    changes = [corrections.Change(*book.case_at(row), labels[row]) for row in old if old[row] != labels[row]]
    # First, since a run that has the new labels would show no change when the command is tried again.
    changed, remembered = len(changes), _remember(book, changes)
    for each, further in zip(books, known, strict=True):
        rows = np.arange(len(book.decisions.item)) if each is book else book.rows_in(each)
        its = _moved(labels, rows.tolist())
        each.rounds = with_answers(each.rounds, {int(rows[row]) for row in listed}, set(its))
        each.save(further | its)
    parts = {"new": len(labels) - len(old), "changed": changed, "confirmed": len(old) - changed}
    counts = ", ".join(f"{number:,} {what}" for what, number in parts.items() if number)
    empty = f" {count(len(listed) - len(labels), 'row')} had no label." if len(listed) > len(labels) else ""
    tell(f"Read {count(len(labels), 'label')} from {sheet}: {counts}.{empty}", *filled.warnings, *remembered)
    if others:
        from jevoss.api.comparing import plan_comparison

        return plan_comparison(
            [each.run.path for each in books], (), Settings().updated(**settings.explicit("sure"))
        ).report()
    run = Run(book.run.path)
    run.header = run.header.with_settings(**settings.explicit("sure"))
    return report_of(run)


def _remember(book: Book, changes: Sequence[corrections.Change]) -> list[str]:
    """Otherwise the next run of the data file would go back to the wrong labels."""
    if not changes or (source := corrections.source_behind(book.run)) is None:
        return []
    file = corrections.remember(source, book.run.items, changes)
    return [f"Later runs of {short_path(source.name)} take the changes from {file}. Keep it with your project."]


def _moved(labels: Mapping[int, str], rows: Sequence[int]) -> dict[int, str]:
    return {rows[row]: label for row, label in labels.items() if rows[row] >= 0}


def _shared_from(source: Book, book: Book) -> dict[int, str]:
    """Give `book` the rounds that only `source` has, and return the labels of those for it."""
    rows, ours, labels = book.rows_in(source), {each.id: at for at, each in enumerate(book.rounds)}, dict[int, str]()
    for theirs in source.rounds:
        each = translated(theirs, rows)
        fresh = set(each.answered)
        if (at := ours.get(each.id)) is not None:
            fresh -= set(book.rounds[at].answered)
            book.rounds[at] = replace(book.rounds[at], answered=sorted({*book.rounds[at].answered, *fresh}))
        elif each.picked:
            book.rounds.append(each)
        labels |= {row: source.label_at(rows[row]) for row in fresh if source.decisions.gold[rows[row]] >= 0}
    return labels
