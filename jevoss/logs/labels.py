"""The labels of logged calls, from the log itself or from a second file."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.items import Gold
from jevoss.logs.entries import Entry, table_entries, table_in
from jevoss.logs.layout import NAMES, usual_parts
from jevoss.logs.questions import is_inferred
from jevoss.protocol import Question, labels
from jevoss.settings import Settings
from jevoss.suites.labels import LabelReader, is_gold_object, split_gold
from jevoss.suites.tables.cells import as_structure, as_text, column_key, is_blank, label_key
from jevoss.suites.tables.notes import FixableError, Notes
from jevoss.suites.tables.paths import follow, split_path

_encode = msgspec.json.Encoder().encode


def id_text(value: Any) -> str:
    """Empty for a value that is no id."""
    return "" if is_blank(value) or type(value) in (dict, list) else as_text(value, "an id")


def _join_key(name: str) -> str:
    """pandas writes the id 7 as 7.0 in a column that has gaps, and some tracers put 0x before a span's."""
    return name.removeprefix("0x").removesuffix(".0")


class LabelFile:
    """Labels, and perhaps states, by id.

    A row has one label, an object of labels, a column for each question, or a question's id and its label.
    """

    def __init__(self, path: str, settings: Settings) -> None:
        self.path, self._settings = path, settings
        self.labels: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        self.paths: set[str] = set()
        """Those of --label and --text at which it has values."""
        self.has_label_column = False
        self._shared: dict[bytes, Any] = {}
        table = table_in(Path(path), settings, [*filter(None, [settings.id]), *NAMES["id"], "span_id"])
        names = (settings.id, settings.id and split_path(settings.id)[-1], *NAMES["id"], "span_id", "context.span_id")
        columns = {column_key(column): column for column in table.columns}
        self._id = next((columns[key] for name in names if name and (key := column_key(name)) in columns), None)
        if self._id is None:
            raise InputError(f'{path} has no column called "id" to join its labels by. {table.listing()}')
        self._question = columns.get("question") if {"label", "question"} <= columns.keys() else None
        for place, row in table_entries(table):
            try:
                self._add(row)
            except InputError as error:
                table.notes.problem(place, error)
        self._unmatched = set(self.labels)
        self.warnings = list(table.notes.warnings.values())

    def _add(self, row: Entry) -> None:
        assert self._id is not None
        name, parts, settings = _join_key(id_text(row.get(self._id))), usual_parts(row), self._settings
        texts = {path: value for path in settings.text if (value := self._at(row, path)) is not None}
        state = texts if len(settings.text) > 1 else next(iter(texts.values()), parts.get("text"))
        label = self._at(row, settings.label) if settings.label else parts.get("label")
        if settings.label or "label" in parts:
            self.has_label_column = True
            if self._question and row.get(self._question) is not None and not is_blank(label):
                label = {as_text(row[self._question], "a question's id"): label}
        else:
            unread = (column_key(self._id), *NAMES["text"])
            label = {key: value for key, value in row.items() if column_key(key) not in unread and value is not None}
        if name and state:
            self._states.setdefault(name, state)
        if is_blank(label := as_structure(label)) or label == {}:
            return
        if not name:
            if self.has_label_column:
                raise InputError("the row has a label and no id")
            return
        if (earlier := self.labels.get(name)) is not None:
            both = type(earlier) is dict and type(label) is dict
            pairs = [(earlier[key], label[key]) for key in label if key in earlier] if both else [(earlier, label)]
            if any(label_key(str(a)) != label_key(str(b)) for a, b in pairs):
                raise InputError(f'the id "{brief(name)}" has another label on an earlier row. Keep one of them')
            label = earlier | label if both else label
        self.labels[name] = self._shared.setdefault(_encode(label), label) if len(self._shared) < 4096 else label

    def _at(self, row: Entry, path: str) -> Any:
        if (value := follow(row, split_path(path))) is not None:
            self.paths.add(path)
        return value

    def label_of(self, name: str) -> Any:
        self._unmatched.discard(key := _join_key(name))
        return self.labels.get(key)

    def state_of(self, name: str) -> Any:
        return self._states.get(_join_key(name))

    @property
    def joined(self) -> int:
        return len(self.labels) - len(self._unmatched)


def by_question(given: Any, names: Collection[str]) -> Entry:
    """A call's labels by question id. Those of questions that it did not ask are left out."""
    if type(given) is dict and not (is_gold_object(given) and given.keys().isdisjoint(names)):
        folded = {column_key(key).removesuffix("label") or key: value for key, value in given.items()}
        values = {name: given.get(name, folded.get(column_key(name))) for name in names}
        return {name: value for name, value in values.items() if not is_blank(value)}
    if len(names) > 1:
        raise InputError("with several questions, the labels must be an object from each one's id to its label")
    return dict.fromkeys(names, given)


def written_labels(given: Any, names: Collection[str]) -> dict[str, str]:
    """As text, for the options that they imply. A faulty one is reported when it is read."""
    written = {}
    with suppress(InputError):
        for name, value in by_question(given, names).items():
            if (label := split_gold(value)[0]) is not None:
                written[name] = as_text(label, "a label")
    return written


class GoldReader:
    def __init__(self, notes: Notes, reading: str | None, level_names: dict[str, list[str]]) -> None:
        self._reader = LabelReader(notes, reading)
        self._levels = {name: list(map(label_key, names)) for name, names in level_names.items()}

    def read(
        self, given: Any, questions: dict[str, Question], abstain: bool, place: int
    ) -> tuple[dict[str, Gold], list[str]]:
        """A call's labels, and the cause for each that cannot be used."""
        gold, faults = {}, []
        try:
            values = by_question(given, questions)
        except InputError as error:
            return {}, [str(error)]
        for name, value in values.items():
            try:
                if answer := self._gold(name, value, questions[name], abstain, place):
                    gold[name] = answer
            except InputError as error:
                unnamed = questions[name]["type"] == "score" and is_inferred(questions[name])
                hint = ". If labels call the levels by name, list those with --questions or --options" * unnamed
                faults.append(f'for "{brief(name, 40)}", {error}{hint}')
        return gold, faults

    def _gold(self, name: str, value: Any, question: Question, abstain: bool, place: int) -> Gold | None:
        label, dist = split_gold(value)
        options, levels = labels(question, abstain), self._levels.get(name, [])
        if question["type"] == "score" and (key := label_key(str(label))) in levels[: len(options)]:
            return Gold(str(levels.index(key)))
        gold = self._reader.gold(label, dist, question, place)
        if gold and (stray := {gold.label, *(gold.dist or ())}.difference(options)):
            raise InputError(f'the label "{min(stray)}" is not one of the options')
        return gold

    def settle(self) -> bool:
        """Whether all labels must be read again."""
        try:
            return self._reader.settle()
        except FixableError as error:
            raise InputError(f"{error} Add --score-labels name, or --score-labels index.") from None
