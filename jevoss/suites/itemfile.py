"""Items that each bring their questions: the items format, in JSON Lines or any table."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevoss.errors import InputError, brief
from jevoss.items import Gold, Item
from jevoss.protocol import MAX_DEPTH, Content, Question, check_content, check_questions
from jevoss.suites.labels import LABEL_FIELDS, needs_abstain, split_gold
from jevoss.suites.manifest import DEFAULT_QUESTION, Manifest
from jevoss.suites.reader import (
    MAX_SHARED,
    Paraphrases,
    ProbeRules,
    Reader,
    by_question,
    check_paraphrases,
    shared_tags,
)
from jevoss.suites.request import current_form
from jevoss.suites.rows import RowReader, decode_cell
from jevoss.suites.spelling import group_digest
from jevoss.suites.tables.cells import as_structure, is_blank, language, parse_data, trim
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.records import has_data
from jevoss.suites.tables.table import Key, Row, Table
from jevoss.text import parse_json, read_lines

_NULL = Raw(b"null")
_WIRE_FIELDS = tuple(Question.__annotations__)
_Encoded = tuple[bytes, bytes, bytes, bytes]
_Checked = tuple[dict[str, Question], dict[str, Gold], bool, Paraphrases, ProbeRules]
_RULE_KEYS = ("harmless_answer", "skip_probes")


class _SharedParts:
    """Checks the questions of items, and all that refers to them. Items in which these are equal share the objects."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.checked: dict[_Encoded, _Checked] = {}
        self.unsent: set[str] = set()
        self._questions: dict[bytes, tuple[dict[str, Question], dict[str, Any]]] = {}

    def check(self, key: _Encoded, place: int) -> _Checked:
        if len(self.checked) == MAX_SHARED:
            self.checked.clear()
            self._questions.clear()
        if key[0] not in self._questions:
            written = parse_json(key[0].decode())
            self._questions[key[0]] = check_questions(current_form(self._wire_part(written))), written
        questions, written = self._questions[key[0]]
        given = {name: spec["label"] for name, spec in written.items() if "label" in spec}
        given |= by_question(parse_json(key[1].decode()), questions, "the labels")
        gold = {}
        for name, label in given.items():
            # The keys of criteria that were written as an object are the levels' names.
            keyed = isinstance(written[name].get("criteria"), dict)
            try:
                if answer := self.reader.labels.gold(*split_gold(label), questions[name], place, names_first=keyed):
                    gold[name] = answer
            except InputError as error:
                raise InputError(f'question "{brief(name)}": {error}') from None
        self.reader.labelled.update(gold)
        abstain = self.reader.manifest.abstain or needs_abstain(gold, questions)
        paraphrases = check_paraphrases(parse_json(key[2].decode()), questions)
        rules = self.reader.probe_rules(questions, *parse_json(key[3].decode()))
        self.checked[key] = questions, gold, abstain, paraphrases, rules
        return self.checked[key]

    def _wire_part(self, questions: Any) -> Any:
        """Without the labels and notes that other tools keep in a question. A mistyped field stays, to be refused."""
        if not isinstance(questions, dict):
            return questions
        kept = dict(questions)
        for name, spec in questions.items():
            if isinstance(spec, dict):
                absent = [field for field in _WIRE_FIELDS if field not in spec]
                extra = spec.keys() - _WIRE_FIELDS if "instructions" in spec else spec.keys() & {"label"}
                extra -= {key for key in extra if get_close_matches(key.lower(), absent)}
                self.unsent |= extra
                kept[name] = {key: value for key, value in spec.items() if key not in extra}
        return kept


class NotPlainError(Exception):
    """The file has a line that only `ItemRows` can read."""


class _Line(Struct, forbid_unknown_fields=True, gc=False):
    """An item in its plainest form. The parts that repeat between items stay as bytes, and are checked once."""

    state: str | dict[str, Any] | list[Any]
    questions: Raw
    id: str | int = ""
    targets: Raw = _NULL
    lang: str | None = None
    tags: tuple[str, ...] = ()
    abstain: bool = False
    paraphrases: Raw = _NULL
    group: Any = None


class PlainItems(Reader):
    """A faster way than `ItemRows` to the same items, for JSON Lines that hold only the usual keys."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        super().__init__(Notes(path), manifest)
        self.path = path

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        decode, parts = msgspec.json.Decoder(_Line).decode, _SharedParts(self)
        for place, text in enumerate(read_lines(self.path, self.manifest.source.encoding), 1):
            try:
                try:
                    line = decode(text)
                except (ValueError, RecursionError):
                    if not has_data(text):
                        continue
                    parse_data(text)
                    raise NotPlainError from None
                if type(state := line.state) is str:
                    if self.skip_empty and is_blank(state):
                        self.leave_out(place, "text")
                        continue
                # Decoding lets no NaN through, so only a line with many brackets needs its depth measured.
                elif text.count("{") + text.count("[") > MAX_DEPTH:
                    check_content(state, '"state"')
                wordings = b"null" if line.paraphrases is _NULL else bytes(line.paraphrases)
                key = (bytes(line.questions), bytes(line.targets), wordings, b"[]")
                questions, gold, abstain, paraphrases, rules = parts.checked.get(key) or parts.check(key, place)
            except InputError as error:
                self.notes.problem(place, error)
                continue
            if parts.unsent:
                raise NotPlainError
            lang = language(line.lang) if line.lang else self.manifest.language
            name, tags = trim(str(line.id)), line.tags and shared_tags(line.tags)
            group = None if line.group is None else group_digest(line.group)
            abstain, (harmless, skipped) = abstain or line.abstain, rules
            item = Item(name, state, questions, gold, lang, tags, abstain, paraphrases, group, None, harmless, skipped)
            yield place, item


def questions_column(table: Table, manifest: Manifest) -> tuple[Key, bool] | None:
    """The column in which rows bring their questions, and whether it holds a single question."""
    columns = manifest.columns
    if name := columns.question or columns.questions:
        return table.require(name), bool(columns.question)
    if key := table.find("questions"):
        return key, False
    key = table.find("question")
    return (key, True) if key and isinstance(first := table.first(key), dict) and "type" in first else None


class ItemRows(RowReader):
    """Rows that are items: each brings its questions, or its one question."""

    def __init__(self, table: Table, manifest: Manifest, questions: Key, single: bool) -> None:
        super().__init__(table, manifest, ("state",) if table.find("state") else ("text",))
        self.questions, self.single = questions, single
        named = manifest.columns.label or manifest.columns.targets
        self.label_named = bool(named)
        self.label_keys = [self.label_column(named)] if named else list(filter(None, map(table.find, LABEL_FIELDS)))
        self.label_keys = [key for key in self.label_keys if key not in self.text.values()]
        self.lang = self.lang or table.find("language")
        self.needed.update([questions], filter(None, map(table.find, ("abstain", "paraphrases", "language"))))
        self.rule_keys = list(map(table.find, _RULE_KEYS))
        self.needed.update(filter(None, self.rule_keys))

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        self._parts = _SharedParts(self)
        yield from super().__iter__()
        if unsent := sorted(self._parts.unsent - {"label"}):
            self.notes.warn("unsent", f"These fields of the questions are not sent: {brief(', '.join(unsent))}.")

    def empty_state(self, row: Row) -> Content:
        if isinstance(state := row.get(next(iter(self.text.values()))), str):
            return state
        raise InputError(f'the item has no "{", ".join(self.text)}"')

    def other_state(self, value: Any) -> Content:
        return super().other_state(value) if self.table.is_spreadsheet else check_content(value, '"state"')

    def unread_labels(self) -> tuple[str, list[str]] | None:
        return None if self.labelled else self.unused_columns("No labels were read.", [self.questions])

    def item(self, place: int, row: Row, state: Content) -> Item:
        if (questions := decode_cell(row, self.questions)) is None:
            raise InputError(f'the item has no "{"question" if self.single else "questions"}"')
        if self.single:
            questions = {DEFAULT_QUESTION: questions}
        if self.questions in self.table.padded and isinstance(questions, dict):
            questions = _unpadded(questions)
        if not isinstance(abstain := decode_cell(row, "abstain") or False, bool):
            raise InputError('"abstain" must be true or false')
        encode = msgspec.json.encode
        labels, rules = self._labels(row, questions), [as_structure(row.get(key)) for key in self.rule_keys]
        key = encode(questions), encode(labels), encode(decode_cell(row, "paraphrases")), encode(rules)
        questions, gold, needed, paraphrases, checked = self._parts.checked.get(key) or self._parts.check(key, place)
        return self.build(row, state, questions, gold, abstain or needed, paraphrases, checked)

    def _labels(self, row: Row, questions: Any) -> Any:
        """The labels, also under the other names that people use: ignoring those would drop them unseen."""
        given = {key: as_structure(value) for key in self.label_keys if not is_blank(value := row.get(key))}
        if self.label_named or "targets" in given or not isinstance(questions, dict):
            return next(iter(given.values()), None)
        for key, value in given.items():
            if isinstance(value, dict) and (key != "expected" or value.keys() & {"label", *questions}):
                return value
        lone = (given.get(key) for key in ("label", "gold", "expected") if len(questions) == 1)
        return next((value for value in lone if not isinstance(value, dict | None)), None)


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
