"""From a table's rows to items, as a manifest describes."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jevoss.errors import InputError, brief
from jevoss.items import Gold, Item
from jevoss.protocol import Content, Question, check_content
from jevoss.suites.itemfile import MAX_SHARED, TARGET_NAMES, ItemReader, check_paraphrases, shared_tags
from jevoss.suites.labels import needs_abstain, read_targets
from jevoss.suites.manifest import DEFAULT_QUESTION, Manifest, names
from jevoss.suites.questions import TableQuestion
from jevoss.suites.tables.cells import as_text, column_key, is_blank, language, trim
from jevoss.suites.tables.table import Row, Table, Wanted
from jevoss.text import parse_json

TEXT_NAMES = ("text", "state")
LABEL_NAMES = ("label", "gold")
_Labelled = tuple[dict[str, Gold], bool]


def wanted_columns(manifest: Manifest) -> Wanted:
    """The names by which to recognise the header of this manifest's table."""
    columns = manifest.columns
    named = [columns.id, columns.label, *manifest.questions, *(ask.label for ask in manifest.questions.values())]
    return Wanted(
        frozenset(map(column_key, names(columns.text) or TEXT_NAMES)),
        frozenset(map(column_key, ["id", "questions", *LABEL_NAMES, *filter(None, named)])),
    )


def table_items(table: Table, manifest: Manifest) -> "RowReader":
    """The reader for this table: its rows answer the manifest's questions, or else bring their own."""
    return _Asked(table, manifest) if manifest.questions else _OwnQuestions(table, manifest)


class RowReader:
    """What every row has: a state, and perhaps an id, a language and tags. It can be iterated more than once."""

    def __init__(self, table: Table, manifest: Manifest) -> None:
        self.table, self.manifest = table, manifest
        columns = manifest.columns
        self.text = {name: table.need(name) for name in names(columns.text)} or self._usual_text()
        self.id = self._column(columns.id, "id")
        self.lang = self._column(columns.lang, "lang")
        self.tagged = {name: table.need(name) for name in names(columns.tags)}
        self.tags = None if self.tagged else self._column(None, "tags")
        self.json = {table.need(name) for name in names(columns.json)}
        self.needed = {*self.text.values(), *self.tagged.values(), *filter(None, (self.id, self.lang, self.tags))}
        self._only = next(iter(self.text.values())) if len(self.text) == 1 else None

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        notes, skipped = self.table.notes, 0
        for place, row in self.table.rows(self.needed):
            try:
                if (state := self._state(row)) is not None:
                    yield place, self.item(place, row, state)
                elif self.manifest.source.skip_empty:
                    skipped += 1
                else:
                    raise InputError(f'"{", ".join(self.text)}" is empty. Fill it in, or remove the row')
            except InputError as error:
                notes.problem(place, error)
        if skipped:
            notes.warn("empty", f"Rows with no text are left out: {skipped:,}.")

    def item(self, place: int, row: Row, state: Content) -> Item:
        """The item of one row."""
        raise NotImplementedError

    def _usual_text(self) -> dict[str, str]:
        if key := self.table.find(*TEXT_NAMES, option="--text"):
            if key == "state" and self.table.by_hand:
                _refuse_a_status(self.table)
            return {key: key}
        raise InputError(
            f'{self.table.notes.name} has no column called "text" or "state". '
            f"Name the column or columns to judge with --text. {self.table.listing()}"
        )

    def _column(self, named: str | None, usual: str) -> str | None:
        return self.table.need(named) if named else self.table.find(usual, option="a manifest")

    def _cell(self, row: Row, key: str) -> Any:
        value = row.get(key)
        return _parse_cell(value, key) if key in self.json else value

    def _state(self, row: Row) -> Content | None:
        by_hand = self.table.by_hand
        if (key := self._only) is not None:
            value = self._cell(row, key) if self.json else row.get(key)
            if type(value) is str:
                trimmed = trim(value)
                return (trimmed if by_hand else value) if trimmed else None
            if isinstance(value, dict | list):
                return check_content(value, f'"{key}"')
            return None if is_blank(value) else as_text(value, f'"{key}"')
        state = {name: self._cell(row, key) for name, key in self.text.items()}
        if by_hand:
            for name, key in self.text.items():
                if key not in self.json:
                    state[name] = "" if state[name] is None else as_text(state[name], f'"{name}"')
        return None if all(map(is_blank, state.values())) else check_content(state, "the state")

    def _id(self, row: Row) -> str:
        value = row.get(self.id) if self.id else None
        return "" if value is None else as_text(value, "an id")

    def _lang(self, row: Row) -> str | None:
        if self.lang and not is_blank(value := row.get(self.lang)):
            return language(as_text(value, "a language"))
        return self.manifest.language

    def _tags(self, row: Row) -> tuple[str, ...]:
        if self.tagged:
            cells = [(name, row.get(key)) for name, key in self.tagged.items()]
            tags = tuple(f"{name}:{as_text(value, 'a tag')}" for name, value in cells if not is_blank(value))
        elif self.tags:
            value = row.get(self.tags)
            parts = re.split("[,;]", value) if isinstance(value, str) else value if isinstance(value, list) else [value]
            tags = tuple(as_text(part, "a tag") for part in parts if not is_blank(part))
        else:
            return ()
        return shared_tags(tags)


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
            raise InputError(
                f'in {table.notes.name}, "state" holds a few short values such as "{brief(states[0])}", so the text '
                f'may be in "{brief(name)}". Say which column to judge with --text.'
            )


def _parse_cell(value: Any, key: str) -> Any:
    """A cell that holds an object, or the JSON text of one."""
    if not isinstance(value, str):
        return value
    try:
        return None if is_blank(value) else parse_json(value)
    except InputError as error:
        raise InputError(f'"{key}": {error}') from None


class _Asked(RowReader):
    """Rows of which the manifest's questions are asked."""

    def __init__(self, table: Table, manifest: Manifest) -> None:
        super().__init__(table, manifest)
        if manifest.columns.label and len(manifest.questions) > 1:
            raise InputError("--label suits one question. With several, name each label column after its question's id")
        self.asked = [TableQuestion(name, ask, table, self._label(name)) for name, ask in manifest.questions.items()]
        self.labels = [one.label_column for one in self.asked if one.label_column]
        self.targets = None if self.labels else self._column(manifest.columns.targets, "targets")
        self.needed.update(*(one.columns() for one in self.asked), filter(None, [self.targets]))
        self.fixed = None if any(one.varies for one in self.asked) else self._questions({})
        wordings = {name: ask.paraphrases for name, ask in manifest.questions.items() if ask.paraphrases}
        self.paraphrases = check_paraphrases(wordings, manifest.questions)
        self._shared: dict[tuple[Any, ...], _Labelled] = {}
        self._warn_of_unread_labels()

    def _label(self, name: str) -> str | None:
        if named := self.manifest.questions[name].label or self.manifest.columns.label:
            if (key := self.table.need(named)) in self.text.values():
                raise InputError(
                    f'"{brief(named)}" is both the label and part of the text, which gives the answer away'
                )
            return key
        alone = len(self.manifest.questions) == 1
        usual = [
            *(LABEL_NAMES if alone else ()),
            *([name, f"{name} label"] if name != DEFAULT_QUESTION or not alone else ()),
        ]
        free = [column for column in usual if column_key(column) not in self.text.values()]
        return self.table.find(*free, option="--label" if alone else "a manifest")

    def _warn_of_unread_labels(self) -> None:
        unused = [name for name in self.table.columns if name and column_key(name) not in self.needed]
        bare = [one.name for one in self.asked if not one.label_column]
        if bare and unused and not self.targets:
            how = "name it with --label" if len(self.asked) == 1 else "give it the question's id as its name"
            which = "" if len(self.asked) == 1 else f" for {brief(', '.join(bare))}"
            self.table.notes.warn(
                "unlabelled", f"No labels were read{which}. If a column holds them ({brief(', '.join(unused))}), {how}."
            )

    def _questions(self, row: Row) -> dict[str, Question]:
        return {one.name: one.question(row) for one in self.asked}

    def item(self, place: int, row: Row, state: Content) -> Item:
        questions = self.fixed or self._questions(row)
        cells = tuple([value if type(value := row.get(key)) is str else (repr(value),) for key in self.labels])
        shareable = self.fixed and not self.targets
        if (labelled := self._shared.get(cells) if shareable else None) is None:
            labelled = self._labelled(place, row, questions)
            if shareable and len(self._shared) < MAX_SHARED:
                self._shared[cells] = labelled
        targets, abstain = labelled
        return Item(
            self._id(row), state, questions, targets, self._lang(row), self._tags(row), abstain, self.paraphrases
        )

    def _labelled(self, place: int, row: Row, questions: dict[str, Question]) -> _Labelled:
        targets = {}
        if self.targets and isinstance(given := _parse_cell(row.get(self.targets), self.targets), dict):
            targets = read_targets({name: given[name] for name in questions if name in given}, questions)
        for one in self.asked:
            if one.label_column and (label := one.label(row.get(one.label_column), questions[one.name], place)):
                targets[one.name] = Gold(label)
        return targets, self.manifest.abstain or needs_abstain(targets, questions)


class _OwnQuestions(RowReader):
    """Rows that are items: each brings its questions, or its one question."""

    def __init__(self, table: Table, manifest: Manifest) -> None:
        columns = manifest.columns
        self.table = table
        self.single = table.need(columns.question) if columns.question else None
        if (key := self.single or self._column(columns.questions, "questions")) is None:
            raise InputError(
                f'{table.notes.name} brings no questions. Ask one with --question "…", '
                "or take them from a request with --questions FILE."
            )
        super().__init__(table, manifest)
        self.questions = key
        named = {"targets": columns.targets, "label": columns.label}
        self.fields = {name: table.need(column) for name, column in named.items() if column}
        for name in ("abstain", "paraphrases", "language", *(() if self.fields else TARGET_NAMES)):
            if found := self._column(None, name):
                self.fields[name] = found
        self.needed.update(self.fields.values(), [self.questions])
        self.reader = ItemReader(abstain=manifest.abstain)

    def item(self, place: int, row: Row, state: Content) -> Item:
        questions = _parse_cell(row.get(self.questions), self.questions)
        if self.single and questions is not None:
            questions = {DEFAULT_QUESTION: questions}
        if self.questions in self.table.padded and isinstance(questions, dict):
            questions = _unpadded(questions)
        given = {name: row.get(key) for name, key in self.fields.items() if not is_blank(row.get(key))}
        for name in given.keys() & {"targets", "paraphrases", "abstain"}:
            given[name] = _parse_cell(given[name], name)
        if isinstance(gold := given.get("gold"), str) and gold.startswith("{"):
            given["gold"] = _parse_cell(gold, "gold")
        common = {"id": self._id(row), "lang": self._lang(row), "tags": self._tags(row)}
        return self.reader.object({**given, **common, "state": state, "questions": questions})


def _unpadded(questions: dict[str, Any]) -> dict[str, Any]:
    """Arrow gives each row the keys of all rows, so an option without a description may be another row's."""
    for name, spec in questions.items():
        choice = isinstance(spec, dict) and spec.get("type") == "choice"
        if choice and isinstance(criteria := spec.get("criteria"), dict) and None in criteria.values():
            raise InputError(
                f'question "{brief(name)}" is stored as an Arrow struct, which mixes the options of different rows. '
                "Store the questions as JSON text, or use JSON Lines"
            )
    return {name: spec for name, spec in questions.items() if spec is not None}
