"""The second pass over a log: each call becomes an item and a record."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple, cast

import msgspec
from msgspec import Raw

from jevoss.errors import InputError, brief
from jevoss.items import Gold, Item
from jevoss.logs.calls import NULL, Call, CallReader, checked_questions
from jevoss.logs.labels import GoldReader, written_labels
from jevoss.logs.problems import Problems
from jevoss.logs.questions import is_inferred
from jevoss.protocol import Content, Question
from jevoss.runs.records import Record
from jevoss.settings import Settings
from jevoss.suites.reader import MAX_SHARED
from jevoss.suites.spelling import commonest_spellings, group_digest, name_key

MOST_BAD_LABELS = 0.05
_FAULTS_SHOWN = 3
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


class _Asked(NamedTuple):
    questions: dict[str, Question]
    abstain: bool
    inferred: bool
    gold: dict[str, Gold]
    faults: list[str]


class ItemMaker:
    """For one pass over the calls that `reader` has given."""

    def __init__(self, reader: CallReader, gold: GoldReader, settings: Settings) -> None:
        self._reader, self._gold, self._settings = reader, gold, settings
        self._shapes, self._usual = list(reader.shapes), reader.usual_questions
        self._day_first = reader.day_order.day_first(reader.entries.name)
        self._spellings = [commonest_spellings(counts, name_key) for counts in reader.segments]
        self._shared_asked = lru_cache(MAX_SHARED)(self._asked)
        self._segments = lru_cache(MAX_SHARED)(self._unified)
        self._repeats, self._place = Counter[str](), 0
        self.count = self.labels = self.calls_with_labels = 0
        self.repeated_ids = self.without_state = self.without_questions = 0
        self.bad_labels = Problems()
        self._label_faults: dict[str, str] = {}
        """Where the first few causes first occur."""
        self.first_time: float | None = None
        self.last_time: float | None = None

    def make(self, call: Call) -> tuple[Item, Record]:
        self._place = call.place
        source = bytes(call.questions) if call.questions != NULL else self._usual if call.shape is None else call.shape
        labels = None if call.labels == NULL else bytes(call.labels)
        asked = self._shared_asked(source, call.abstain, labels) or self._asked(
            source, call.abstain, labels, call.reply
        )
        assert asked is not None
        for cause in asked.faults:
            self.bad_labels.add(call.place, cause)
            if len(self._label_faults) < _FAULTS_SHOWN:
                self._label_faults.setdefault(cause, self._label_place(call))
        self.labels += len(asked.gold)
        self.calls_with_labels += labels is not None
        self.without_questions += asked.inferred
        self.without_state += (unknown := call.state == NULL)
        name, group = self._unique(call) if self._reader.ids[hash(call.id)] else (call.id, call.group)
        segments = self._segments(*call.segments) if call.segments else None
        state = "" if unknown else cast(Content, call.state)
        lang = call.lang or (self._reader.questions.given.language if call.questions == NULL else None)
        item = Item(name, state, asked.questions, asked.gold, lang, call.tags, asked.abstain, None, group, segments)
        record = Record(self.count, failure=call.failure, seconds=call.seconds, attempts=1)
        if call.failure is None:
            record.reply = self._on_the_wire(call, asked) if call.has_bare_answers else call.reply
        record.usage, record.time = call.usage, self._time(call)
        self.count += 1
        return item, record

    def _asked(
        self, source: int | bytes, abstain: bool, labels: bytes | None, reply: Raw | None = None
    ) -> _Asked | None:
        """None if it takes the call's own `reply` to know the options."""
        given, inferring = None if labels is None else _decode(labels), self._reader.questions
        if isinstance(source, bytes):
            questions = checked_questions(source)
        else:
            shape = self._shapes[source]
            abstain = abstain or inferring.abstains(shape)
            if shared := inferring.shared(shape):
                questions = shared
            elif reply is None:
                return None
            else:
                written = {} if given is None else written_labels(given, dict(shape))
                questions = inferring.of_call(shape, (_decode(reply) or {}).get("answers", {}), written)
        gold, faults = ({}, []) if given is None else self._gold.read(given, questions, abstain, self._place)
        return _Asked(questions, abstain, any(map(is_inferred, questions.values())), gold, faults)

    def _label_place(self, call: Call) -> str:
        file, entries = self._reader.label_file, self._reader.entries
        if file and file.label_of(call.id) is not None:
            return f'{file.path}, id "{brief(call.id, 40)}"'
        return f"{entries.name}, {entries.unit} {call.place}"

    def _unique(self, call: Call) -> tuple[str, str | None]:
        """Calls with one id are numbered. They concern one case, so they are one group unless they have another."""
        name = call.id
        if name in self._repeats:
            self.repeated_ids += call.has_id
            while hash(name) in self._reader.ids:
                self._repeats[call.id] += 1
                name = f"{call.id}.{self._repeats[call.id]}"
        else:
            self._repeats[name] = 1
        return name, call.group or (group_digest(f"id {call.id}") if call.has_id else None)

    def _unified(self, *values: str) -> dict[str, str]:
        columns = zip(self._settings.by, self._spellings, values, strict=True)
        return {column: spellings[name_key(value)] for column, spellings, value in columns}

    def _on_the_wire(self, call: Call, asked: _Asked) -> Raw:
        reply: dict[str, Any] = _decode(call.reply)
        answers, convert = reply["answers"], self._reader.questions.wire_answer
        reply["answers"] = {name: convert(name, answers.get(name), each) for name, each in asked.questions.items()}
        return Raw(_encode(reply))

    def _time(self, call: Call) -> float | None:
        time = call.time[not self._day_first] if isinstance(call.time, list) else call.time
        if time is not None:
            self.first_time, self.last_time = min(time, self.first_time or time), max(time, self.last_time or time)
        return time

    def check_labels(self) -> list[str]:
        """Refuse labels of which many cannot be used, since the rest would be no fair sample. Returns any warnings."""
        entries, settings, bad = self._reader.entries, self._settings, self.bad_labels
        if bad.total > MOST_BAD_LABELS * (bad.total + self.labels):
            causes = (f"{place}: {cause}" for cause, place in self._label_faults.items())
            raise InputError(
                "\n".join([f"{bad.total:,} of {bad.total + self.labels:,} labels cannot be used.", *causes])
            )
        if self.labels or not (self.calls_with_labels or settings.labels):
            return []
        if (file := self._reader.label_file) and not file.labels and not settings.label:
            raise InputError(
                f'{file.path} holds no labels. Put them in a column called "label", or name theirs with --label.'
            )
        usual = self._usual
        names = checked_questions(usual) if isinstance(usual, bytes) else dict(self._shapes[usual])
        problem = f"No label was read. A label goes by the id of its question: {brief(', '.join(names))}."
        if settings.labels or settings.label:
            raise InputError(f"{settings.labels or entries.name}: {problem} --label says where the labels are.")
        return [problem]
