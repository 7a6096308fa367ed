"""The sheet that people fill in with labels, as CSV or as an Excel workbook."""

import csv
from collections.abc import Sequence
from pathlib import Path

from jevoss.analysis.table import Answers
from jevoss.commands.label.options import LabelSettings
from jevoss.commands.label.sheet_reader import cell_text
from jevoss.data.items import Item
from jevoss.protocol import labels
from jevoss.report.escaping import as_cell
from jevoss.stats.arrays import Ints

# Half of Excel's limit, as it counts some characters twice, less room for an apostrophe and the mark of a cut.
_MOST_CHARACTERS = 16_373
# The report lists the options of at most so many questions.
_MOST_QUESTIONS = 8
_WIDTHS = {"id": 14, "question": 14, "text": 90}


class Sheet:
    def __init__(self, by_run: Sequence[Answers], settings: LabelSettings) -> None:
        """`by_run` has each run's answers to the picked cases, in the order of the sheet."""
        answers = by_run[0]
        items = [answers.item_at(row) for row in range(len(answers))]
        names = [answers.question_at(row).name for row in range(len(answers))]
        self._shown = list(map(_shown_options, items, names))
        self._options = [list(shown.values()) for shown in self._shown]
        self.columns = {
            "id": [item.id for item in items],
            "question": names,
            "text": ["" if settings.no_text else cell_text(item.state) for item in items],
            "label": [""] * len(items),
        }
        wordings = list(map(_wording, items, names))
        if len(set(zip(names, wordings, strict=True))) > len(set(names)):
            self.columns["instructions"] = wordings
        self.common_options = dict(zip(names, self._options, strict=True))
        """By question, for the report to list. It is empty where each row lists its own."""
        if len(self.common_options) > _MOST_QUESTIONS or [self.common_options[name] for name in names] != self._options:
            self.common_options = {}
            self.columns["options"] = list(map(" | ".join, self._options))
        if settings.show_answers:
            said = [self._as_shown(each, each.label) for each in by_run]
            self.columns["answer"] = list(map(" | ".join, zip(*said, strict=True)))
            if settings.suspects:
                self.columns["earlier label"] = self._as_shown(answers, answers.gold)

    def _as_shown(self, answers: Answers, label: Ints) -> list[str]:
        return [shown.get(text, "") for shown, text in zip(self._shown, answers.label_texts(label), strict=True)]

    def write(self, path: Path, suffix: str) -> None:
        rows = [list(map(_cut, row)) for row in zip(*self.columns.values(), strict=True)]
        if suffix.lower() == ".xlsx":
            _write_workbook(path, list(self.columns), rows, self._options)
            return
        # Without a byte-order mark, Excel reads the file in the system's default encoding.
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            csv.writer(file).writerows([self.columns, *(map(as_cell, row) for row in rows)])


def _shown_options(item: Item, name: str) -> dict[str, str]:
    """By label. A score's levels go by their own text, since people do not count from 0."""
    question = item.questions[name]
    shown = {label: label for label in labels(question, item.abstain)}
    if question["type"] == "score":
        levels = question["criteria"]
        if all(isinstance(level, str) for level in levels) and len(set(levels)) == len(levels):
            return shown | dict(zip(shown, levels, strict=False))
    return shown


def _wording(item: Item, name: str) -> str:
    return cell_text(item.questions[name].get("instructions") or "")


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]} [cut]"


def _write_workbook(path: Path, header: list[str], rows: list[list[str]], options: list[list[str]]) -> None:
    """Each row's `options` go on a hidden sheet, from which its label cell offers them."""
    from xlsxwriter import Workbook
    from xlsxwriter.utility import xl_range_abs

    with path.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
        sheet, hidden = book.add_worksheet("cases"), book.add_worksheet("options")
        as_text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        sheet.write_row(0, 0, header, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(header) - 1)
        hidden.hide()
        for column, name in enumerate(header):
            sheet.set_column(column, column, _WIDTHS.get(name, 28), as_text)
        sources, label = {}, header.index("label")
        for number, choices in enumerate(dict.fromkeys(map(tuple, options))):
            sources[choices] = f"=options!{xl_range_abs(number, 0, number, len(choices) - 1)}"
            for column, text in enumerate(choices):
                hidden.write_string(number, column, text)
        for number, (row, choices) in enumerate(zip(rows, map(tuple, options), strict=True), 1):
            sheet.data_validation(number, label, number, label, {"validate": "list", "source": sources[choices]})
            for column, text in enumerate(row):
                if text:
                    sheet.write_string(number, column, text)
