"""The items format: objects that each bring their own state, questions and targets."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Gold, Item
from jevoss.protocol import MAX_DEPTH, Content, Question, check_content, check_questions
from jevoss.suites.labels import needs_abstain, read_targets
from jevoss.suites.tables.cells import as_text, column_key, is_blank, language, trim
from jevoss.suites.tables.notes import Notes
from jevoss.text import parse_json

# Enough for every question set and label of a real suite; a suite whose rows all differ gains nothing from more.
MAX_SHARED = 4096
TARGET_NAMES = ("targets", "gold", "target", "labels", "label")
_NULL = Raw(b"null")

Paraphrases = dict[str, list[Content]] | None
_Shared = tuple[dict[str, Question], dict[str, Gold], bool, Paraphrases]


class _Line(Struct, forbid_unknown_fields=True, gc=False):
    """An item in its plainest form. The parts that repeat between items stay as bytes, and are checked once."""

    state: str | dict[str, Any] | list[Any]
    questions: Raw
    id: str = ""
    targets: Raw = _NULL
    lang: str | None = None
    tags: tuple[str, ...] = ()
    abstain: bool = False
    paraphrases: Raw = _NULL


_decode_line = msgspec.json.Decoder(_Line).decode


class ItemReader:
    """Checks items. Those with equal questions or targets get the same objects. A missing id is left empty."""

    def __init__(self, lang: str | None = None, abstain: bool = False) -> None:
        self._lang, self._abstain = lang, abstain
        self._questions: dict[bytes, dict[str, Question]] = {}
        self._shared: dict[tuple[bytes, bytes, bytes], _Shared] = {}

    def lines(self, lines: Iterable[str], notes: Notes) -> Iterator[tuple[int, Item]]:
        """The items of a JSON Lines file, each with its line number."""
        for number, text in enumerate(lines, 1):
            try:
                try:
                    line = _decode_line(text)
                except (ValueError, RecursionError):
                    if is_blank(text):
                        continue
                    item = self.object(parse_json(text))
                else:
                    # Decoding lets no NaN through, so only a line with many brackets needs its depth measured.
                    if type(line.state) is not str and text.count("{") + text.count("[") > MAX_DEPTH:
                        check_content(line.state, '"state"')
                    item = self._item(line)
            except InputError as error:
                notes.problem(number, error)
            else:
                yield number, item

    def object(self, given: Any) -> Item:
        """An item from a decoded object, whose keys may be in any case. Other keys are ignored."""
        if not isinstance(given, Mapping):
            raise InputError(f'an item must be an object with "state" and "questions", not {brief(given)}')
        fields = {column_key(str(key)): value for key, value in given.items() if value is not None}
        for name in ("state", "questions"):
            if name not in fields:
                raise InputError(f'the item has no "{name}"')
        lang, abstain = fields.get("lang", fields.get("language")), fields.get("abstain", False)
        if not isinstance(lang, str | None) or not isinstance(abstain, bool):
            raise InputError('"lang" must be text, and "abstain" true or false')
        tags = fields.get("tags", ())
        if not isinstance(tags, list | tuple):
            tags = [tags]
        line = _Line(
            check_content(fields["state"], '"state"'),
            _raw(fields["questions"]),
            "" if is_blank(fields.get("id")) else as_text(fields["id"], '"id"'),
            _raw(_targets(fields)),
            lang,
            tuple(as_text(tag, "a tag") for tag in tags if not is_blank(tag)),
            abstain,
            _raw(fields.get("paraphrases")),
        )
        return self._item(line)

    def _item(self, line: _Line) -> Item:
        key = (bytes(line.questions), bytes(line.targets), bytes(line.paraphrases))
        questions, targets, abstain, paraphrases = self._shared.get(key) or self._check(key)
        lang = language(line.lang) if line.lang else self._lang
        tags = line.tags and shared_tags(line.tags)
        return Item(trim(line.id), line.state, questions, targets, lang, tags, abstain or line.abstain, paraphrases)

    def _check(self, key: tuple[bytes, bytes, bytes]) -> _Shared:
        if len(self._shared) == MAX_SHARED:
            self._shared.clear()
        if len(self._questions) == MAX_SHARED:
            self._questions.clear()
        if (questions := self._questions.get(key[0])) is None:
            questions = self._questions[key[0]] = check_questions(parse_json(key[0].decode()))
        given, wordings = parse_json(key[1].decode()), parse_json(key[2].decode())
        targets = {} if given is None else read_targets(given, questions)
        abstain = self._abstain or needs_abstain(targets, questions)
        shared = questions, targets, abstain, check_paraphrases(wordings, questions)
        self._shared[key] = shared
        return shared


@lru_cache(maxsize=MAX_SHARED)
def shared_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """The tags without padding or blanks, as one object for all the items that have them."""
    return tuple(filter(None, map(trim, tags)))


def _targets(fields: dict[str, Any]) -> Any:
    """The targets, also under the other names that people use: ignoring those would drop the labels unseen."""
    if "targets" in fields:
        return fields["targets"]
    for name in TARGET_NAMES:
        if isinstance(fields.get(name), dict):
            return fields[name]
    label, questions = fields.get("label", fields.get("gold")), fields["questions"]
    if label is not None and isinstance(questions, dict) and len(questions) == 1:
        return dict.fromkeys(questions, label)
    return None


def _raw(value: Any) -> Raw:
    try:
        return Raw(msgspec.json.encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the item holds something that JSON cannot carry: {brief(error)}") from None


def check_paraphrases(value: Any, questions: Collection[str]) -> Paraphrases:
    """Other wordings of the questions, by question id."""
    if not value:
        return None
    if not isinstance(value, dict) or not all(isinstance(wordings, list) for wordings in value.values()):
        raise InputError('"paraphrases" must be an object from a question\'s id to an array of other wordings')
    for name, wordings in value.items():
        if name not in questions:
            raise InputError(f'"paraphrases" names "{brief(name)}", which is not a question.{suggest(name, questions)}')
        for wording in wordings:
            check_content(wording, "a paraphrase")
    return value
