"""Reading a sheet of labels, as people save it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Item
from jevoss.protocol import Content, labels
from jevoss.results.evidence import is_enough
from jevoss.suites.labels import LabelReader
from jevoss.suites.tables.cells import as_text, fold, is_blank, label_key
from jevoss.suites.tables.delimited import delimited_table
from jevoss.suites.tables.notes import FixableError
from jevoss.suites.tables.table import HeaderNames, Table

COLUMNS = ("id", "question", "text", "label")
FURTHER_COLUMNS = ("instructions", "options", "answer", "earlier label")
_HEADER = HeaderNames(frozenset(("id",)), frozenset(COLUMNS))
_CUT = " [cut]"


class FilledSheet(NamedTuple):
    """Its keys are an item's position and a question's id."""

    labels: dict[tuple[int, str], str]
    empty: set[tuple[int, str]]
    warnings: list[str]


def cell_text(content: Content) -> str:
    """A state, or a question's wording, as a person reads it."""
    if isinstance(content, dict):
        return "\n".join(f"{key}: {cell_text(value)}" for key, value in content.items())
    return "\n".join(map(cell_text, content)) if isinstance(content, list) else str(content)


def _open(path: Path, encoding: str | None) -> Table:
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return delimited_table(path, encoding, _HEADER)
    if path.suffix.lower() not in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise InputError(f"Cannot tell the format of {path}. A sheet's name ends in .csv, .tsv, .xlsx or .ods.")
    from jevoss.suites.tables.workbook import workbook_table

    try:
        return workbook_table(path, None, _HEADER)
    except FixableError as error:
        raise InputError(f"{error} Save each as a file of its own, and give them to --from in turn.") from None


def is_blank_sheet(path: Path) -> bool:
    """Whether a file is a sheet in which nobody has written, so that nothing is lost with it."""
    try:
        table = _open(path, None)
        if tuple(table.columns[: len(COLUMNS)]) != COLUMNS or not {*table.columns} <= {*COLUMNS, *FURTHER_COLUMNS}:
            return False
        blank = all(is_blank(row.get("label")) for _, row in table.rows(["label"]))
        return blank and not table.notes.problems
    except InputError:
        return False


def read_sheet(path: Path, items: Sequence[Item], picked: Collection[int], encoding: str | None) -> FilledSheet:
    """`picked` are the positions of the items that have been on a sheet."""
    table = _open(path, encoding)
    keys = [table.require("id"), table.find("question"), table.find("text"), table.require("label")]
    notes, finder, reader = table.notes, _ItemFinder(items, picked), LabelReader(table.notes, "name")
    found, places = FilledSheet({}, set(), []), dict[tuple[int, str], int]()
    compared, differing, unknown = 0, [], []
    for place, row in table.rows([key for key in keys if key]):
        item_id, name, text, cell = (row.get(key) for key in keys)
        try:
            at = finder.find(item_id, text)
            if at is None:
                if not is_blank(cell):
                    unknown.append(place)
                continue
            item = items[at]
            name = _question_id(item, name)
            label = None if is_blank(cell) else _label(reader, _unescaped(cell), item, name, place)
        except InputError as error:
            if not is_blank(cell):
                notes.problem(place, error)
            continue
        if label is None:
            found.empty.add((at, name))
            continue
        if found.labels.setdefault((at, name), label) != label:
            notes.problem(place, f'{notes.unit} {places[at, name]} gives "{brief(item.id)}" another label')
        places.setdefault((at, name), place)
        if isinstance(text, str) and not is_blank(text) and item.state:
            compared += 1
            if not _is_same_text(_unescaped(text), cell_text(item.state)):
                differing.append(place)
    notes.check()
    if differing:
        fault = f"the text is not that of this id in the run ({len(differing):,} of {compared:,} rows)."
        if not is_enough(compared - len(differing), compared):
            raise InputError(
                f"{notes.name}, {notes.unit} {differing[0]}: {fault} The sheet is for another run, or one column was "
                'sorted alone. If only the texts were changed, delete the column "text".'
            )
        notes.warn("text", f"{fault} The ids are used.", differing[0])
    if unknown:
        if not found.labels:
            raise InputError(f"No labelled row of {notes.name} has the id of a case in the run.")
        notes.warn("ids", f"the run has no case with this id. Such rows are left out: {len(unknown):,}.", unknown[0])
    if not found.labels:
        raise InputError(f'The column "label" of {notes.name} is empty. Fill it in, save the file, and try again.')
    return found._replace(warnings=list(notes.warnings.values()))


def _unescaped(cell: Any) -> str:
    """Without the apostrophes that kept a spreadsheet from running it as a formula."""
    return re.sub(r"(?:^|(?<=;))'(?=\s*[-=+@－＝＋＠])", "", as_text(cell, "a cell"))


def _is_same_text(shown: str, text: str) -> bool:
    """Spreadsheets change spacing and quotes, and save a character that their encoding lacks as a question mark."""
    ours, theirs = (re.sub(r"[\s'\"]+", "", fold(each)) for each in (text, shown.removesuffix(_CUT)))
    if shown.endswith(_CUT):
        ours = ours[: len(theirs)]
    return len(ours) == len(theirs) and all(
        a == b or (b == "?" and not a.isascii()) for a, b in zip(ours, theirs, strict=True)
    )


class _ItemFinder:
    """A spreadsheet turns the id 007 into 7, and rounds a long one, so the picked items are known by their text too."""

    def __init__(self, items: Sequence[Item], picked: Collection[int]) -> None:
        self._by_id, self._picked = {item.id: at for at, item in enumerate(items)}, picked
        self._by_key, self._by_text = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        for at in picked:
            self._by_key[label_key(items[at].id)].add(at)
            self._by_text[fold(cell_text(items[at].state))].add(at)

    def find(self, cell: Any, text: Any) -> int | None:
        if is_blank(cell):
            raise InputError("the row has a label, but no id")
        name = _unescaped(cell)
        exact = {self._by_id[name]} if name in self._by_id else set()
        by_key = self._by_key.get(label_key(name), set())
        by_text = self._by_text.get(fold(_unescaped(text)), set()) if isinstance(text, str) and text.strip() else set()
        for matches in (by_key & by_text, exact & by_key, by_key, exact, by_text):
            if len(matches) == 1:
                return next(iter(matches))
        return None


def _question_id(item: Item, cell: Any) -> str:
    if is_blank(cell):
        if len(item.questions) > 1:
            raise InputError('the case has several questions, and the column "question" does not say which is meant')
        return next(iter(item.questions))
    if (name := _unescaped(cell)) in item.questions:
        return name
    if len(matches := [each for each in item.questions if label_key(each) == label_key(name)]) != 1:
        raise InputError(f'the case has no question "{brief(name)}".{suggest(name, item.questions)}')
    return matches[0]


def _label(reader: LabelReader, text: str, item: Item, name: str, place: int) -> str | None:
    gold = reader.gold(text, None, item.questions[name], place)
    if gold is not None and gold.label not in labels(item.questions[name], item.abstain):
        reader.notes.warn("unknown", f'rows with the label "{text}" are read as unlabelled.', place)
        return None
    return None if gold is None else gold.label
