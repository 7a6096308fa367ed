"""Writing the sheet that people fill in with labels, as CSV or as an Excel workbook."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from jevoss.reports.cells import as_cell

# Excel's limit.
MOST_CHARACTERS = 32_767
_WIDTHS = {"id": 14, "question": 14, "text": 90}


def write_sheet(path: Path, suffix: str, rows: Sequence[Mapping[str, str]], options: Sequence[Sequence[str]]) -> None:
    """The rows have the same columns, and `options` has the labels that each row can take."""
    if suffix.lower() == ".xlsx":
        _write_workbook(path, rows, options)
        return
    # Without a byte-order mark, Excel reads the file in the system's default encoding.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows([rows[0], *(map(as_cell, row.values()) for row in rows)])


def _write_workbook(path: Path, rows: Sequence[Mapping[str, str]], options: Sequence[Sequence[str]]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.utility import xl_range_abs

    with path.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
        sheet, lists, columns = book.add_worksheet("cases"), book.add_worksheet("options"), list(rows[0])
        as_text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        sheet.write_row(0, 0, columns, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)
        lists.hide()
        for at, name in enumerate(columns):
            sheet.set_column(at, at, _WIDTHS.get(name, 28), as_text)
        places: dict[tuple[str, ...], int] = {}
        for number, (row, labels) in enumerate(zip(rows, map(tuple, options), strict=True), 1):
            for at, text in enumerate(row.values()):
                if text:
                    sheet.write_string(number, at, text)
            if labels not in places:
                places[labels] = len(places)
                for at, label in enumerate(labels):
                    lists.write_string(places[labels], at, label)
            source = f"=options!{xl_range_abs(places[labels], 0, places[labels], len(labels) - 1)}"
            at = columns.index("label")
            sheet.data_validation(number, at, number, at, {"validate": "list", "source": source})
