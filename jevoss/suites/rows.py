"""From a table's rows to items: the state, id, language, tags, group and segments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from jevoss.errors import InputError, brief
from jevoss.items import MAX_WEIGHT, Gold, Item
from jevoss.protocol import Content, Question, check_content
from jevoss.suites.advice import label_candidates, text_candidates
from jevoss.suites.labels import ALWAYS_MISSING
from jevoss.suites.manifest import Manifest, names
from jevoss.suites.reader import MAX_SHARED, IncompleteRowError, Paraphrases, ProbeRules, Reader, shared_tags
from jevoss.suites.spelling import group_digest
from jevoss.suites.tables.cells import as_structure, as_text, column_key, is_blank, language, parse_data, trim
from jevoss.suites.tables.notes import FixableError
from jevoss.suites.tables.paths import split_path
from jevoss.suites.tables.table import HeaderNames, Key, Needed, Row, Table, root

TEXT_NAMES = ("text", "state")
LABEL_NAMES = ("label", "gold")


def header_names(manifest: Manifest) -> HeaderNames:
    """The names by which to recognise the header of this manifest's table."""
    columns = manifest.columns
    named = [columns.id, columns.label, columns.group, *names(columns.by)]
    named += [*manifest.questions, *(spec.label for spec in manifest.questions.values())]
    text, other = names(columns.text) or TEXT_NAMES, ["id", "questions", *LABEL_NAMES, *filter(None, named)]
    return HeaderNames(
        *(frozenset(column_key(n) for name in part for n in (name, split_path(name)[0])) for part in (text, other))
    )


def decode_cell(row: Row, key: Key) -> Any:
    """A cell that holds a value, or the JSON text of one."""
    if not isinstance(value := as_structure(row.get(key)), str):
        return value
    try:
        return None if is_blank(value) else parse_data(value.lower() if len(value) < 6 else value)
    except InputError as error:
        raise InputError(f'"{root(key)}": {error}') from None


class RowReader(Reader):
    """What every row has: a state, and perhaps an id, a language and tags."""

    def __init__(self, table: Table, manifest: Manifest, usual_text: tuple[str, ...] = TEXT_NAMES) -> None:
        super().__init__(table.notes, manifest)
        self.table, columns = table, manifest.columns
        self.text = {name: table.require(name) for name in names(columns.text)} or self._usual_text(usual_text)
        self.id = table.require(columns.id) if columns.id else table.find("id")
        self.lang = table.require(columns.lang) if columns.lang else table.find("lang")
        # A hub data set without a pinned revision may lose a column, and groups are not worth a refusal.
        unpinned = manifest.source.hub and not manifest.source.revision
        absent = [name for name in names(columns.tags) if unpinned and "." not in name and not table.find(name)]
        if absent:
            self.notes.warn("tags", f'There is no column "{brief(absent[0])}" to take tags from.')
        self.tagged = {name: table.require(name) for name in names(columns.tags) if name not in absent}
        self.tags = None if self.tagged else table.find("tags")
        self.json = {table.require(name) for name in names(columns.json)}
        self.needed = {*self.text.values(), *self.tagged.values(), *filter(None, (self.id, self.lang, self.tags))}
        # A run's items keep the columns of `--by` under "segments".
        saved = table.first("segments") if table.holds_items and table.find("segments") else None
        saved = saved if isinstance(saved, dict) else {}
        by = names(columns.by) or saved
        self.by: dict[str, Key] = {name: ("segments", name) if name in saved else table.require(name) for name in by}
        self.group = table.require(columns.group) if columns.group else None
        # In other tables, a column of this name may be a parcel's weight.
        is_export = "baseline_answer" in table.columns and "weight" in table.columns
        self.weight = table.find("weight") if is_export else None
        self.needed.update(self.by.values(), filter(None, [self.group, self.weight]))
        self._segments = lru_cache(MAX_SHARED)(self._named)
        self.label_keys: list[Key] = []
        self._only = next(iter(self.text.values())) if len(self.text) == 1 else None

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        for place, row in self.table.rows(self.needed, self.label_keys):
            try:
                if (state := self.state(row)) is not None:
                    yield place, self.item(place, row, state)
                elif self.skip_empty:
                    self.leave_out(place, "text")
                else:
                    yield place, self.item(place, row, self.empty_state(row))
            except IncompleteRowError as lacking:
                self.leave_out(place, str(lacking))
            except InputError as error:
                self.notes.problem(place, error)

    def item(self, place: int, row: Row, state: Content) -> Item:
        """The item of one row."""
        raise NotImplementedError

    def empty_state(self, row: Row) -> Content:
        """The state of a row with no text, when such rows are not left out."""
        raise InputError(f'"{", ".join(self.text)}" is empty. Fill it in, or remove the row')

    def build(
        self,
        row: Row,
        state: Content,
        questions: dict[str, Question],
        gold: dict[str, Gold],
        abstain: bool,
        paraphrases: Paraphrases,
        rules: ProbeRules,
    ) -> Item:
        """The item, with the row's id, language, tags, group and segments."""
        name, lang = row.get(self.id), row.get(self.lang)
        name = trim(name) if type(name) is str else "" if name is None else as_text(name, "an id")
        lang = self.manifest.language if lang is None or is_blank(lang) else language(as_text(lang, "a language"))
        tags = self._tags(row) if self.tags or self.tagged else ()
        segments = self._segments(*[self._cell(row, key) for key in self.by.values()]) if self.by else None
        group = group_digest(row.get(self.group)) if self.group else None
        if self.weight and not is_blank(cell := row.get(self.weight)):
            gold = {question: replace(label, weight=_weight(cell)) for question, label in gold.items()}
        harmless, skipped = rules
        return Item(name, state, questions, gold, lang, tags, abstain, paraphrases, group, segments, harmless, skipped)

    def _named(self, *values: str) -> dict[str, str]:
        return {
            name: "" if text.lower() in ALWAYS_MISSING else text for name, text in zip(self.by, values, strict=True)
        }

    def _cell(self, row: Row, key: Key) -> str:
        if type(value := row.get(key)) is not str:
            value = "" if is_blank(value := self.table.class_name(key, value)) else as_text(value, f'"{root(key)}"')
        return trim(value)

    def label_column(self, name: str) -> Key:
        """The key of the labels that the user named. A label inside the text is removed from it, by `Table.rows`."""
        key = self.table.require(name)
        steps = _steps(key)
        if any(_steps(text)[: len(steps)] == steps for text in self.text.values()):
            raise InputError(
                f'"{brief(name)}" is both the label and part of the text, which shows the model the answer'
            )
        return key

    def label_guesses(self, used: Needed = ()) -> list[str]:
        """The columns or paths that may hold labels."""
        keys = {*self.text.values(), *used, *filter(None, (self.id, self.lang, self.tags))}
        return label_candidates(self.table, [*self.text, *(key for key in keys if isinstance(key, str))])

    def unused_columns(self, warning: str, used: Needed = ()) -> tuple[str, list[str]] | None:
        """The result of `unread_labels`, if the table has columns that were not read."""
        unused = [name for name in self.table.columns if name and column_key(name) not in self.needed]
        guesses = self.label_guesses(used)
        if unused:
            return f"{warning} These columns were not used: {brief(', '.join(unused))}.", guesses
        return (warning, guesses) if guesses or self.manifest.columns.label else None

    def _usual_text(self, usual: tuple[str, ...]) -> dict[str, Key]:
        table = self.table
        if key := table.find(*usual, option="text"):
            if key == "state" and table.is_spreadsheet:
                _refuse_a_status(table)
            return {key: key}
        raise FixableError(
            f'{table.notes.name} has no column called "text" or "state" for the model to judge. {table.listing()}',
            {"If this is the text": [{"text": name} for name in text_candidates(table)]},
        )

    def state(self, row: Row) -> Content | None:
        """What the model judges, or None for a row with no text."""
        typed = self.table.is_spreadsheet
        if (key := self._only) is not None:
            value = decode_cell(row, key) if self.json and key in self.json else row.get(key)
            if type(value) is str:
                trimmed = trim(value)
                return (trimmed if typed else value) if trimmed else None
            if isinstance(value, dict | list):
                return check_content(value, f'"{root(key)}"')
            return None if is_blank(value) else self.other_state(value)
        state = {name: decode_cell(row, key) if key in self.json else row.get(key) for name, key in self.text.items()}
        if typed:
            for name, value in state.items():
                if self.text[name] not in self.json and not isinstance(value, dict | list):
                    state[name] = "" if value is None else as_text(value, f'"{name}"')
        return None if all(map(is_blank, state.values())) else check_content(state, "the state")

    def other_state(self, value: Any) -> Content:
        """The state of a row whose text is a number, a date or the like."""
        return as_text(value, f'"{", ".join(self.text)}"')

    def _tags(self, row: Row) -> tuple[str, ...]:
        value = {name: row.get(key) for name, key in self.tagged.items()} or as_structure(row.get(self.tags))
        if isinstance(value, dict):
            tags = [f"{name}:{as_text(part, 'a tag')}" for name, part in value.items() if not is_blank(part)]
        else:
            parts = re.split("[,;]", value) if isinstance(value, str) else value if isinstance(value, list) else [value]
            tags = [as_text(part, "a tag") for part in parts if not is_blank(part)]
        return shared_tags(tuple(tags))


def _weight(cell: Any) -> float:
    """How many cases a picked label stands for. A spreadsheet may have saved it with a decimal comma."""
    text = as_text(cell, '"weight"')
    with suppress(ValueError):
        if 0 < (weight := float(text.replace(",", "."))) <= MAX_WEIGHT:
            return weight
    raise InputError(f'the weight "{brief(text)}" is not a number above 0')


def _steps(key: Key) -> list[str]:
    return [key] if isinstance(key, str) else list(map(column_key, key))


def _refuse_a_status(table: Table) -> None:
    """In a tracker's export, "state" holds open or closed, and the text is in another column."""
    others = {column_key(name): name for name in table.columns if name}
    rows = [row for _, row in islice(table.rows(others), 50)]
    table.notes.check()
    states = [str(row["state"]) for row in rows]
    if len(set(states)) * 2 > len(states) or max(map(len, states), default=0) > 20 or not rows:
        return
    for key, name in others.items():
        if key not in ("id", "questions", "targets") and sum(len(str(row[key])) for row in rows) > 25 * len(rows):
            raise FixableError(
                f'in {table.notes.name}, "state" holds a few short values such as "{brief(states[0])}", so the text '
                f'may be in "{brief(name)}".',
                {"To choose": [{"text": name}, {"text": "state"}]},
            )
