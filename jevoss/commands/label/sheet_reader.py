"""Reading a sheet of labels, as people save it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jevoss.data.cells import as_text, fold, id_key, is_blank, label_key, value_at
from jevoss.data.formats import open_table
from jevoss.data.items import Item
from jevoss.data.labels import LabelReader
from jevoss.data.table import HeaderNames, Notes
from jevoss.errors import InputError, brief, suggest
from jevoss.protocol import Content, labels
from jevoss.results.evidence import is_enough

_HEADER = HeaderNames(["id"], ["question", "text", "label"])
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


def read_sheet(path: Path, items: Sequence[Item], picked: Collection[int], encoding: str | None) -> FilledSheet:
    """`picked` are the positions of the items that have been on a sheet."""
    table = open_table(path, _HEADER, encoding)
    columns = [table.require("id"), table.find("question"), table.find("text"), table.require("label")]
    notes, finder, reader = table.notes, _ItemFinder(items, picked), LabelReader(table.notes, "name")
    found, unknown, same_text = FilledSheet({}, set(), []), [], {}
    for place, row in table.rows():
        item_id, question, text, cell = (value_at(row, column) for column in columns)
        reader.place = place
        try:
            at = finder.find(item_id, text)
            if at is None:
                if not is_blank(cell):
                    unknown.append(place)
                continue
            item = items[at]
            name = _question_id(item, _unescaped(question))
            label = None if is_blank(cell) else reader.label(_unescaped(cell), item.questions[name])
        except InputError as error:
            if not is_blank(cell):
                notes.problem(place, error)
            continue
        if label is None or label not in labels(item.questions[name], item.abstain):
            found.empty.add((at, name))
        elif found.labels.setdefault((at, name), label) != label:
            notes.problem(place, f'an earlier row gives "{brief(item.id)}" another label')
        elif isinstance(text, str) and text.strip() and item.state:
            same_text[place] = _is_same_text(_unescaped(text), cell_text(item.state))
    _check_texts(same_text, notes)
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


def _check_texts(same_text: dict[int, bool], notes: Notes) -> None:
    differing = [place for place, is_same in same_text.items() if not is_same]
    if not differing:
        return
    fault = f"the text is not that of this id in the run ({len(differing):,} of {len(same_text):,} rows)."
    if not is_enough(sum(same_text.values()), len(same_text)):
        raise InputError(
            f"{notes.name}, {notes.unit} {differing[0]}: {fault} The sheet is for another run, or one column was "
            'sorted alone. If only the texts were changed, delete the column "text".'
        )
    notes.warn("text", f"{fault} The ids are used.", differing[0])


class _ItemFinder:
    """A spreadsheet turns the id 007 into 7, and rounds a long one, so the picked items are known by their text too."""

    def __init__(self, items: Sequence[Item], picked: Collection[int]) -> None:
        self._by_id = {id_key(item.id): at for at, item in enumerate(items)}
        self._by_number, self._by_text = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        for at in picked:
            self._by_number[label_key(items[at].id)].add(at)
            self._by_text[fold(cell_text(items[at].state))].add(at)
        self._by_text.pop("", None)

    def find(self, cell: Any, text: Any) -> int | None:
        name = _unescaped(cell)
        if not name:
            raise InputError("the row has a label, but no id")
        exact = {self._by_id[id_key(name)]} if id_key(name) in self._by_id else set()
        by_number = self._by_number[label_key(name)]
        by_text = self._by_text[fold(_unescaped(text))] if isinstance(text, str) else set()
        candidates = (by_number & by_text, exact & by_number, by_number, exact, by_text)
        return next((min(matches) for matches in candidates if len(matches) == 1), None)


def _question_id(item: Item, name: str) -> str:
    if name in item.questions:
        return name
    matches = [each for each in item.questions if not name or label_key(each) == label_key(name)]
    if len(matches) == 1:
        return matches[0]
    if not name:
        raise InputError('the case has several questions, and the column "question" does not say which is meant')
    raise InputError(f'the case has no question "{brief(name)}".{suggest(name, item.questions)}')
