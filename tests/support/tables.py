"""Small data files, and views of the suites that they make."""

import csv
import io
import json

import pytest

CLEAN = 'id,text,label\na,"Größe, ığdır",tech\nb,Refund me,billing\nc,"two\nlines",tech\n'
ROWS = [["id", "text", "label"], ["a", "Größe, ığdır", "tech"], ["b", "Refund me", "billing"]]
ROWS.append(["c", "two\nlines", "tech"])
ASK = {"question": "Which team?"}


def gold(suite):
    return [next((target.label for target in item.gold.values()), None) for item in suite.items]


def question(suite):
    (only,) = suite.items[0].questions.values()
    return only


def table(*labels):
    return "id,text,label\n" + "".join(f"{n:02},row {n},{label}\n" for n, label in enumerate(labels))


def xlsx(edit=None, **sheets):
    openpyxl = pytest.importorskip("openpyxl")
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(file)
    return file.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_csv(records):
    """Nested values are written as JSON text."""
    writer = csv.DictWriter(file := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in r.items()} for r in records)
    return file.getvalue()


def as_parquet(records):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()
