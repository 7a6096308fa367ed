"""A manifest's question applied to a table: its options, its wording and its label in each row."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_OPTIONS, UNKNOWN, Question, check_questions
from jevoss.suites.labels import YES_NO, read_label
from jevoss.suites.manifest import Ask, names
from jevoss.suites.tables.cells import as_text, fold, is_blank
from jevoss.suites.tables.table import Row, Table
from jevoss.text import parse_json


class TableQuestion:
    """One question, bound to the columns that it draws on."""

    def __init__(self, name: str, ask: Ask, table: Table, label: str | None) -> None:
        self.name, self.ask, self.notes, self.label_column = name, ask, table.notes, label
        self.wording_column = table.need(ask.instructions_from) if ask.instructions_from else None
        self.option_columns = [table.need(column) for column in names(ask.criteria_from)]
        self.varies = bool(self.wording_column or self.option_columns)
        self._class_names = table.class_names.get(label or "", ())
        self._renamed = {fold(written): meant for written, meant in ask.label_map.items()}
        if self.option_columns:
            self._spec = {"type": ask.type or "choice", "instructions": ask.instructions}
        else:
            self._spec = self._fixed(table)

    def columns(self) -> list[str]:
        """The keys of the columns that this question reads."""
        return [key for key in (self.label_column, self.wording_column, *self.option_columns) if key is not None]

    def question(self, row: Row) -> Question:
        """The question as it is asked of this row."""
        spec = self._spec.copy()
        if self.wording_column:
            if is_blank(row.get(self.wording_column)):
                raise InputError(f'"{self.ask.instructions_from}" is empty')
            spec["instructions"] = as_text(row[self.wording_column], "a question")
        if self.option_columns:
            texts = _option_texts([row.get(key) for key in self.option_columns])
            lettered = dict(zip(ascii_uppercase, texts, strict=False))
            spec["criteria"] = texts if spec["type"] == "score" else {k: v for k, v in lettered.items() if v}
        return check_questions({self.name: spec})[self.name]

    def label(self, value: Any, question: Question, place: int) -> str | None:
        """The label that a cell holds, if any."""
        if (text := self._written(value)) is None:
            return None
        label = read_label(text, question, cell=True)
        if question["type"] == "choice" and label != text and isinstance(value, str):
            said = f'{self.notes.at(place)}: the label "{brief(text)}" is read as "{brief(label)}"'
            self.notes.warn(
                "spelling", f"{said}. Labels that differ only in case, spacing or a full stop count as one."
            )
        return label

    def _written(self, value: Any) -> str | None:
        if is_blank(value):
            return None
        if self._class_names and type(value) is int:
            if value < 0:  # how `datasets` marks a row without a label
                return None
            value = self._class_names[value] if value < len(self._class_names) else value
        text = as_text(value, "a label")
        return as_text(self._renamed.get(fold(text), text), "a label") if self._renamed else text

    def _fixed(self, table: Table) -> dict[str, Any]:
        kind, criteria = self.ask.type, self.ask.criteria
        if criteria is None and kind in (None, "choice"):
            criteria = self._from_labels(table)
            if kind is None and self._are_yes_no(criteria, stated=False):
                kind, criteria = "noul", None
        elif kind is None and isinstance(criteria, list) and self._are_yes_no(criteria, stated=True):
            kind, criteria = "noul", None
        kind = kind or "choice"
        if kind == "choice" and isinstance(criteria, list):
            criteria = dict.fromkeys(self._distinct(criteria))
        elif kind != "score" and isinstance(criteria, dict):
            # TOML has no null, so an empty description stands for none.
            criteria = {option: None if text == "" else text for option, text in criteria.items()}
        return {"type": kind, "instructions": self.ask.instructions, "criteria": criteria}

    def _distinct(self, given: list[Any]) -> list[str]:
        options = [as_text(option, "an option") for option in given if not is_blank(option)]
        for key, count in Counter(map(fold, options)).items():
            if count > 1:
                raise InputError(f'the option "{brief(key)}" is given {count} times, counting any case')
        if len(options) < 2:
            raise InputError(f"a question needs at least two options, not: {brief(', '.join(options)) or 'none'}")
        return options

    def _are_yes_no(self, options: Sequence[Any], *, stated: bool) -> bool:
        keys = {fold(str(option)) for option in options}
        if stated:
            return len(options) == 2 and keys in ({"yes", "no"}, {"true", "false"})
        keys = {key.removesuffix(".0") for key in keys}
        if not keys <= YES_NO.keys():
            return False
        if keys & {"0", "1"}:
            said = "The labels 1 and 0 are read as yes and no. To ask for a choice between them, pass --options 0 1."
            self.notes.warn("digits", said)
        return True

    def _from_labels(self, table: Table) -> list[str]:
        """The labels in use, in an order that does not depend on the rows'. Each has its commonest spelling."""
        if self.label_column is None:
            raise InputError(
                f"{self.notes.name} has no label column to take the options from. List them with --options "
                f"(--options yes no for a yes/no question), or name that column with --label. {table.listing()}"
            )
        if self._class_names:
            return list(dict.fromkeys(filter(None, map(self._written, self._class_names))))
        spellings: dict[str, str] = {}
        counts = self._count_labels(table, self.label_column)
        for text in sorted(counts, key=lambda text: (-counts[text], text.swapcase())):
            spellings.setdefault(fold(text), text)
        options = [spellings[key] for key in sorted(spellings, key=_natural)]
        if len(options) < 2 and not (spellings and spellings.keys() <= YES_NO.keys()):
            found = f'only the label "{brief(options[0])}"' if options else "no labels"
            raise InputError(f"{self.notes.name} has {found}, so list the options with --options")
        self._warn_of_typos(spellings, counts)
        return options

    def _count_labels(self, table: Table, column: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        folded = set()
        for place, row in table.rows([column]):
            text = row.get(column)
            if type(text) is not str or text not in counts or self._renamed:
                try:
                    if (text := self._written(text)) is None:
                        continue
                except InputError as error:
                    self.notes.problem(place, error)
                    continue
                folded.add(fold(text))
                if len(folded) > MAX_OPTIONS:
                    self.notes.problem(
                        place, f"more than {MAX_OPTIONS:,} different labels. Is --label the right column?"
                    )
                    break
            counts[text] += 1
        self.notes.check()
        if not counts and not any(table.rows([column])):
            raise InputError(f"{self.notes.name} has no rows")
        return counts

    def _warn_of_typos(self, spellings: dict[str, str], counts: Counter[str]) -> None:
        from difflib import get_close_matches

        common = [key for key, text in spellings.items() if counts[text] >= 5 and len(key) < 100]
        rare = [key for key, text in spellings.items() if counts[text] == 1 and key != UNKNOWN and len(key) < 100]
        for key in rare[:20]:
            if near := get_close_matches(key, common, n=1, cutoff=0.8):
                self.notes.warn(
                    f"typo {key}",
                    f'The label "{brief(spellings[key])}" is used once and is an option of its own. '
                    f'Did you mean "{brief(spellings[near[0]])}"?',
                )


def _natural(key: str) -> tuple[bool, int, str]:
    """Whole numbers by value, so that 10 follows 9, then words by letter."""
    number = key.lstrip("0") if key.isdecimal() else None
    return (True, 0, key) if number is None else (False, len(number), f"{number} {key}")


def _option_texts(cells: list[Any]) -> list[str | None]:
    """The options of one row: a cell each, or one cell that holds a list or the text of one."""
    if len(cells) == 1:
        (listed,) = cells
        if isinstance(listed, str):
            try:
                listed = parse_json(listed)
            except InputError:
                # pandas writes a list to CSV as Python would print it.
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    listed = ast.literal_eval(listed[:100_000])
        if not isinstance(listed, list):
            raise InputError(f"the options must be a list, not {brief(listed)}")
        cells = listed
    if len(cells) > len(ascii_uppercase):
        raise InputError(f"{len(cells)} options; those that come from columns are lettered, so the limit is 26")
    return [None if is_blank(cell) else as_text(cell, "an option") for cell in cells]
