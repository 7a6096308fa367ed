"""The first pass over a log: each entry becomes a call, and what only the whole log can show is collected."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevoss.backends.calls import Failure
from jevoss.errors import InputError, brief
from jevoss.logs.entries import Entries, Entry, LogSpec
from jevoss.logs.labels import LabelFile, id_text, written_labels
from jevoss.logs.layout import Layout
from jevoss.logs.problems import BrokenLineError, Problems
from jevoss.logs.questions import BARE, Questions, Shape, probability_in
from jevoss.logs.replies import HID_THE_REPLY, HIDDEN, as_answer, is_wire_answer, reply_in, structure, unwrapped
from jevoss.logs.times import DayOrder, EitherWay, from_serial, read_duration, read_time
from jevoss.protocol import ACTION, MAX_DEPTH, Question, Usage, check_content, check_questions, read_usage
from jevoss.settings import Settings
from jevoss.suites.labels import ALWAYS_MISSING
from jevoss.suites.reader import MAX_SHARED
from jevoss.suites.request import current_form
from jevoss.suites.spelling import MAX_SEGMENTS, group_digest, name_key
from jevoss.suites.tables.cells import as_structure, as_text, is_blank

NULL = Raw(b"null")
_NO_USAGE = Usage()
_DECIDED = f'"{ACTION}":'.encode()
_CLOCK_ONLY = re.compile(r"\s*[0-9]{1,2}:[0-9]{2}")
_encode = msgspec.json.Encoder().encode
_sorted = msgspec.json.Encoder(order="sorted").encode


class Call(Struct, array_like=True, gc=False):
    """As it waits on disk for the second pass. A `Raw` part that is absent is `NULL`."""

    place: int
    id: str
    has_id: bool
    state: Raw
    questions: Raw
    shape: int | None
    """Without `questions`, an index into `CallReader.shapes`. None for a failed call."""
    lang: str | None
    abstain: bool
    reply: Raw
    has_bare_answers: bool
    failure: Failure | None
    usage: Usage
    seconds: float
    time: float | list[float | None] | None
    """A list is an `EitherWay`."""
    labels: Raw
    tags: tuple[str, ...]
    group: str | None
    segments: list[str] | None


@lru_cache(maxsize=MAX_SHARED)
def checked_questions(encoded: bytes) -> dict[str, Question]:
    return check_questions(current_form(msgspec.json.decode(encoded)))


class CallReader:
    def __init__(self, log: LogSpec, settings: Settings) -> None:
        self._settings = settings
        self.layout, self.questions = Layout(settings), Questions(settings)
        self.entries = Entries(log, settings, self.layout.reply_columns)
        self.label_file = LabelFile(settings.labels, settings) if settings.labels else None
        self.ignored, self.day_order = Problems(), DayOrder()
        self.calls = self.answered = self.timed = 0
        self.decided = self.unread_confidence = False
        self.models = Counter[str]()
        self.ids: dict[int, bool] = {}
        """Whether each id is repeated, by its hash, which takes far less memory."""
        self.shapes: dict[Shape, int] = {}
        self._usual = Counter[int | bytes]()
        """How many answered calls have each shape, or each of the first sets of questions."""
        self.segments = [Counter[str]() for _ in settings.by]
        self._fingerprint = self._first_time = self._first_id = ""
        self._failed_labels: set[bytes] = set()
        self._observe_labels = lru_cache(MAX_SHARED)(self._note_labels)

    def __iter__(self) -> Iterator[Call]:
        for place, entry in self.entries:
            for parts in self.layout.calls_in(entry):
                try:
                    yield self._call(place, parts)
                except BrokenLineError as error:
                    self.entries.broken.add(place, str(error))
                except (TypeError, UnicodeError, RecursionError):
                    self.entries.broken.add(place, "it holds something that JSON cannot carry")
        self._check()
        if type(usual := self.usual_questions) is int:
            for labels in self._failed_labels:
                self._note_labels(list(self.shapes)[usual], labels)
        self.questions.settle(self.shapes, self.entries.name)

    @property
    def usual_questions(self) -> int | bytes:
        """What a failed call is taken to have asked, if it does not say: a shape's number, or questions as JSON."""
        return self._usual.most_common(1)[0][0]

    def _call(self, place: int, parts: Entry) -> Call:
        outcome, name = reply_in(parts), id_text(parts.get("id"))
        state, encoded, lang, abstain = self._request(place, parts, name)
        label = self.label_file and self.label_file.label_of(name)
        label = as_structure(parts.get("label") if label is None else label)
        labels = None if is_blank(label) else _shallow(label)
        failure, reply, shape, bare, usage = None, None, None, False, _NO_USAGE
        if isinstance(outcome, Failure):
            failure = outcome
            if labels and not encoded and len(self._failed_labels) < MAX_SHARED:
                self._failed_labels.add(labels)
        else:
            reply, shape, bare = self._reply(outcome, encoded, labels)
            if bare and not self.unread_confidence and parts.get("confidence") is not None:
                self.unread_confidence = probability_in(parts.get("answer", 0)) is None
            usage = read_usage(outcome) if "usage" in outcome else usage
        has_id = bool(name)
        name = name or self._derived_id(place, state, parts)
        key = hash(name)
        self.ids[key] = key in self.ids
        self._first_id = self._first_id or name
        self.calls += 1
        return Call(
            place,
            name,
            has_id,
            NULL if state is None else Raw(_encode(state)),
            Raw(encoded) if encoded else NULL,
            shape,
            lang,
            abstain,
            Raw(reply) if reply else NULL,
            bare,
            failure,
            usage,
            self._seconds(place, parts),
            self._time(place, parts),
            Raw(labels) if labels else NULL,
            _tags(parts["tags"]) if "tags" in parts else (),
            group_digest(parts["group"]) if "group" in parts else None,
            self._segments(parts["by"]) if "by" in parts else None,
        )

    def _request(self, place: int, parts: Entry, name: str) -> tuple[Any, bytes | None, str | None, bool]:
        """The state, the questions as JSON, the language and abstain. A faulty request does not cost the reply."""
        state = encoded = None
        body: Entry = {}
        try:
            request = parts.get("request", parts.get("input"))
            if type(request) is not dict or "questions" not in request:
                request = unwrapped(request, "state", "questions")
            body = request if type(request) is dict else body
            text = parts.get("named text")
            text = body.get("state") if text is None else text
            if text is None:
                text = parts.get("text")
            if text is None and type(request) is str and request != HIDDEN and "request" not in parts:
                text = request
            if text is None and self.label_file:
                text = self.label_file.state_of(name)
            if text is not None:
                state = text if type(text) is str else _content(text)
            if (questions := body.get("questions") or structure(parts.get("questions"))) is not None:
                checked_questions(candidate := _encode(questions))
                encoded = candidate
        except (InputError, BrokenLineError) as error:
            self.ignored.add(place, f"the request cannot be read: {error}")
        lang = body.get("language")
        return state, encoded, lang if type(lang) is str else None, body.get("abstain") is True

    def _reply(self, reply: Entry, questions: bytes | None, labels: bytes | None) -> tuple[bytes, int | None, bool]:
        """The reply as JSON, its shape's number if the call has no questions, and whether any answer is bare."""
        answers, bare, number = reply["answers"], False, None
        if not all(map(is_wire_answer, answers.values())):
            bare = any(type(each) is not dict for each in answers.values())
            answers = {name: as_answer(each) for name, each in answers.items()}
        reply["answers"] = answers = self.questions.with_ids(
            answers, checked_questions(questions) if questions else None
        )
        encoded = _shallow(reply)
        if bare or not questions:
            shape = self.questions.observe(answers)
            if not questions:
                number = self.shapes.setdefault(shape, len(self.shapes))
                if labels:
                    self._observe_labels(shape, labels)
        if (usual := questions or number or 0) in self._usual or len(self._usual) < MAX_SHARED:
            self._usual[usual] += 1
        self.answered += 1
        self.decided = self.decided or _DECIDED in encoded
        if (model := reply.get("model")) and (model in self.models or len(self.models) < MAX_SHARED):
            self.models[model] += 1
        return encoded, number, bare

    def _note_labels(self, shape: Shape, labels: bytes) -> None:
        kinds = dict(shape)
        for name, label in written_labels(msgspec.json.decode(labels), kinds).items():
            if kinds[name] in ("choice", "score", BARE, ""):
                self.questions.observe_label(name, kinds[name], label)

    def _derived_id(self, place: int, state: Any, parts: Entry) -> str:
        """As in a suite. Without a state, one that no other log has, so that `compare` pairs nothing by chance."""
        if state:
            return f"s-{blake2b(_sorted(state), digest_size=6).hexdigest()}"
        if not self._fingerprint:
            seed = f"{self.entries.path and self.entries.path.resolve()} {parts}"
            self._fingerprint = blake2b(seed.encode(errors="replace"), digest_size=3).hexdigest()
        return f"{self.entries.unit}-{place}-{self._fingerprint}"

    def _time(self, place: int, parts: Entry) -> float | list[float | None] | None:
        written = parts.get("time")
        if (date := parts.get("date")) is not None and (written is None or _CLOCK_ONLY.match(str(written))):
            written = date if written is None else f"{str(date).partition('T00:00')[0]} {written}"
        if written is None or written == "":
            return None
        if self.entries.table and self.entries.table.is_spreadsheet:
            written = from_serial(written)
        try:
            if isinstance(time := read_time(written), EitherWay):
                self.day_order.observe(time, written, f"{self.entries.unit} {place}")
        except (ValueError, OverflowError):
            self._first_time = self._first_time or f'{self.entries.unit} {place} has "{brief(written, 40)}"'
            self.ignored.add(place, "the time cannot be read")
            return None
        self.timed += 1
        return list(time) if isinstance(time, EitherWay) else round(time, 6)

    def _seconds(self, place: int, parts: Entry) -> float:
        """0 stands for unknown."""
        if (written := parts.get("seconds")) is None and parts.get("milliseconds") is None:
            return 0.0
        try:
            return read_duration(parts["milliseconds"], "ms") if written is None else read_duration(written, "s")
        except ValueError:
            self.ignored.add(place, "the latency is not a plain number, such as 1250 or 0.8")
            return 0.0

    def _segments(self, values: list[Any]) -> list[str]:
        texts = []
        for column, counts, value in zip(self._settings.by, self.segments, values, strict=True):
            if type(value) in (dict, list):
                raise InputError(f"--by {brief(column)} names an object or an array. Name one value inside it.")
            text = "" if is_blank(value) else as_text(value, "a value")
            texts.append(text := "" if text.lower() in ALWAYS_MISSING else text)
            counts[text] += 1
            if counts[text] == 1 and len(counts) > MAX_SEGMENTS and len(set(map(name_key, counts))) > MAX_SEGMENTS:
                raise InputError(
                    f'"{brief(column)}" has more than {MAX_SEGMENTS:,} different values, too many to give figures for '
                    "each. Is that the right column?"
                )
        return texts

    def _check(self) -> None:
        """Refuse a log that was not read as its owner meant."""
        entries, layout, file = self.entries, self.layout, self.label_file
        layout.check_paths(entries.name, tuple(file.paths) if file else ())
        if not self.answered:
            raise InputError(self._why_no_answers())
        if self._settings.time and not self.timed:
            raise InputError(
                f"No time in {entries.name} can be read: {self._first_time}. Write it as 2026-01-31T14:05."
            )
        if file and file.labels and not file.joined:
            raise InputError(
                f'No id in {file.path} is that of a call: its ids look like "{brief(next(iter(file.labels)), 40)}", '
                f'and those of {entries.name} like "{brief(self._first_id, 40)}". --id says where a call has its id.'
            )

    def _why_no_answers(self) -> str:
        name, broken = self.entries.name, self.entries.broken.listed()
        if self.layout.other_spans and not (self.calls or broken):
            return f"{name} holds {self.layout.other_spans:,} spans, and none is that of a decision model."
        if not (self.calls or broken):
            return f"{name} holds no calls."
        if broken and broken[0].cause == HID_THE_REPLY:
            return f"The tracer hid the replies in {name}, so nothing can be scored. Trace without hide_outputs."
        first = f" On {self.entries.unit} {broken[0].lines[0]}: {broken[0].cause}." if broken else ""
        advice = (
            " Say where it is with --response, or with --answer for a single answer." if self.layout.listing else ""
        )
        return f"No call in {name} has a model's answer.{first}{advice}{self.layout.listing}"


def _content(value: Any) -> Any:
    return check_content(value, "the state") if type(value) in (dict, list) else as_text(value, "the state")


def _shallow(value: Any) -> bytes:
    """As JSON, unless it is nested too deeply to be read back."""
    encoded = _encode(value)
    if type(value) in (dict, list) and encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH:
        try:
            check_content(value, "it")
        except InputError as error:
            raise BrokenLineError(error) from None
    return encoded


def _tags(value: Any) -> tuple[str, ...]:
    value = as_structure(value)
    return tuple(tag for tag in value if type(tag) is str) if type(value) is list else ()
