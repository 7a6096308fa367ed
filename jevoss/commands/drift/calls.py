"""Traffic as plain columns, which need far less memory than its items, and the measures that are taken of it."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from jevoss.analysis.groups import group_rows
from jevoss.analysis.sample import why_unfair
from jevoss.analysis.table import NONE, Answers, Table
from jevoss.commands.drift.result import LENGTHS, MINIMUM_CHANGE, MINIMUM_LENGTH_CHANGE, What
from jevoss.data.labels import answer_key
from jevoss.data.log_questions import is_inferred
from jevoss.errors import brief
from jevoss.policy.deciding import Policy
from jevoss.protocol import Question
from jevoss.results.estimate import Estimate
from jevoss.stats.arrays import Flags, Floats, Ints, Weights, connected, first_equal, rows_by_key, weighted
from jevoss.stats.intervals import rounded_estimate

MOST_QUESTIONS = 100
# Rarer classes are counted together, as one without a name.
_MOST_ANSWERS, _MOST_VERSIONS = 255, 20
# One more than a report shows, so that it can mark a cut.
_QUOTED = 121
_encode = msgspec.json.Encoder().encode

Name = tuple[Hashable, str]
"""What tells it apart, such as an answer's question or the whole of a wording, and the text that is shown."""
Codes = dict[Name, int]
"""A number for each model, question, wording and answer. Logs that are compared share one."""


@dataclass(frozen=True)
class Calls:
    """A row a call, and a row a decision. Decisions are in the order of their calls."""

    codes: Codes
    time: Floats
    model: Ints
    """Like `question`, `wording` and `answer`, one of `codes`, or `NONE` where there is none."""
    length: Floats
    """The state's characters, or NaN if there is none."""
    start: np.ndarray
    """The state's first characters, to quote."""
    state: Ints
    """Equal for states that differ only in case or spacing. Like the next three, it is a digest, and 0 if unknown."""
    text: Ints
    """Equal for the near copies within one log."""
    request: Ints
    """Equal only for the very same state and questions."""
    customer: Ints

    call: Ints
    question: Ints
    wording: Ints
    answer: Ints
    confidence: Floats
    acted: Flags
    right: Flags
    weight: Floats
    """The label's sampling weight, or 0 without a label."""

    def __len__(self) -> int:
        return len(self.time)

    def followed_by(self, other: Self) -> Self:
        other = replace(other, call=other.call + len(self), answer=self._respelled(other.answer))
        names = [field.name for field in fields(self) if field.name != "codes"]
        joined: dict[str, Any] = {name: np.append(getattr(self, name), getattr(other, name)) for name in names}
        return replace(self, **joined)

    def _respelled(self, answers: Ints) -> Ints:
        """Each log is read alone, so one may have "yes" or "Fees" where the other has "1" or "fees"."""
        ours, theirs = (set(np.unique(each).tolist()) - {NONE} for each in (self.answer, answers))
        meanings = [(question, answer_key(text)) for question, text in self.codes]
        only_ours = {meanings[code]: code for code in ours - theirs}
        same = np.array([*range(len(meanings)), NONE])
        for code in theirs - ours:
            same[code] = only_ours.get(meanings[code], code)
        return same[answers]

    @cached_property
    def texts(self) -> list[str]:
        """What each code stands for."""
        return [text for _, text in self.codes]

    @cached_property
    def failed(self) -> Flags:
        """Whether a call got no answer at all."""
        return np.bincount(self.call, self.answer >= 0, len(self)) < 1

    @cached_property
    def group(self) -> Ints:
        # A digest of 0 stands for none.
        return group_rows(connected(first_equal(self.state), first_equal(self.text)) + 1, self.customer)

    @cached_property
    def by_question(self) -> dict[str, Ints]:
        """The decisions of the questions that are asked most often."""
        compared = commonest(self.question)[:MOST_QUESTIONS]
        return {self.texts[code]: rows for code, rows in rows_by_key(self.question) if code in compared}


def commonest(codes: Ints) -> Ints:
    """The codes that occur, the commonest first."""
    found, counts = np.unique(codes[codes >= 0], return_counts=True)
    return found[np.argsort(-counts, kind="stable")]


def calls_of(table: Table, codes: Codes, acted: Flags, assumed: str | None, policy: Policy | None) -> Calls:
    """The baseline requests of a run.

    `assumed` is the wording that the user gave for calls that were logged without one. The wording of the run's
    `policy` is undone, since its callers asked the original.
    """

    def coded(names: Iterable[Name]) -> Ints:
        # The last entry lets `NONE` as an index stay `NONE`.
        return np.array([*(codes.setdefault(name, len(codes)) for name in names), NONE])

    def wording_code(question: Question) -> int:
        instructions = question.get("instructions") or ""
        if is_inferred(question) or instructions == assumed:
            return NONE
        whole = _encode([question["type"], instructions, question.get("criteria")])
        return codes.setdefault((whole, brief(instructions)), len(codes))

    answers, decisions, traffic = table.baseline, table.decisions, table.traffic
    wordings, asked = [], []
    for item in decisions.templates:
        questions = policy.reworded(item.request(), undo=True).questions if policy else item.questions
        wordings.append([*map(wording_code, questions.values())])
        asked.append(hash(_encode(item.questions)))
    template = decisions.template.tolist()
    texts = [item.state if isinstance(item.state, str) else _encode(item.state).decode() for item in decisions.items]
    requests = [hash((text, asked[at])) for text, at in zip(texts, template, strict=True)]
    state, customer = decisions.groups.digests
    sent, call = np.unique(answers.item, return_inverse=True)
    return Calls(
        codes=codes,
        time=traffic.item_time[sent],
        model=coded(("", model) for model in traffic.model_names)[traffic.item_model[sent]],
        length=np.where(state, [*map(len, texts)], np.nan)[sent],
        start=np.array([text[:_QUOTED] for text in texts], object)[sent],
        state=state[sent],
        text=decisions.groups.texts[sent],
        request=np.where(state, requests, 0)[sent],
        customer=customer[sent],
        call=call,
        question=coded((name, name) for name in decisions.classes.ids)[decisions.classes.question_id[answers.question]],
        wording=np.array([code for at in template for code in wordings[at]])[answers.decision],
        answer=coded(decisions.classes.names)[answers.class_of(answers.label)],
        confidence=answers.stated,
        acted=acted,
        right=answers.right,
        weight=_label_weights(answers),
    )


def _label_weights(answers: Answers) -> Floats:
    """They add up to Kish's effective number, so that they can stand in for counts."""
    # Where people chose what to label, a change in their habits would look like one in accuracy.
    is_fair = why_unfair(answers.decisions) is None
    weight = np.asarray(weighted(answers.labelled & is_fair, answers.weight), float)
    return np.asarray(weight * weight.sum() / (weight @ weight or 1))


@dataclass(frozen=True, eq=False)
class Measure:
    """What is compared. It gives some calls a number from 0 to 1, or a class."""

    what: What
    question: str | None
    call: Ints
    values: np.ndarray
    classes: Sequence[str | None] = ()
    """If there are any, `values` are indices into them."""
    weight: Weights = None
    log_start: float = 0
    log_width: float = 1
    """For a length, the logarithm that the value 0 stands for, and what the value 1 adds to it."""

    def values_of(self, code: int | None) -> Floats | Flags:
        return np.asarray(self.values if code is None else self.values == code)

    def label(self, code: int | None) -> str | None:
        """A wording is the user's text, and never a label."""
        return None if code is None or self.what == "wording" else self.classes[code]

    def is_large(self, change: Floats) -> Flags:
        minimum = math.log1p(MINIMUM_LENGTH_CHANGE) / self.log_width if self.what in LENGTHS else MINIMUM_CHANGE
        return np.abs(change) >= minimum - 1e-9

    def level(self, mean: float) -> float:
        """A mean of `values` in the user's terms. For a length that is the geometric mean."""
        return round(math.exp(self.log_start + mean * self.log_width) if self.what in LENGTHS else float(mean), 10)

    def size(self, change: float) -> float:
        return math.expm1(change * self.log_width) if self.what in LENGTHS else change


def converted(estimate: Estimate, convert: Callable[[float], float]) -> Estimate:
    return rounded_estimate(convert(estimate.value), convert(estimate.low), convert(estimate.high), estimate.n)


def measures_of(calls: Calls) -> Iterator[Measure]:
    """Some of them have no calls."""
    named = np.flatnonzero(calls.model >= 0)
    yield _classes("model", None, named, calls.model[named], calls.texts)
    yield Measure("failures", None, np.arange(len(calls)), calls.failed)
    if len(stated := np.flatnonzero(calls.length > 0)):
        logs = np.log(calls.length[stated])
        yield _length("length", stated, logs)
        yield _length("length spread", stated, _deviations(logs))
    # A failed call may have been logged without its questions.
    served = np.flatnonzero(~calls.failed)
    for question, rows in calls.by_question.items():
        if len(rows := rows[~calls.failed[calls.call[rows]]]):
            if len(rows) < len(served):
                yield Measure("questions", question, served, np.isin(served, calls.call[rows]))
            worded = rows[calls.wording[rows] >= 0]
            if len(np.unique(calls.wording[worded])) > 1:
                yield _classes("wording", question, calls.call[worded], calls.wording[worded], calls.texts)
            if (unanswered := calls.answer[rows] == NONE).any():
                yield Measure("failures", question, calls.call[rows], unanswered)
            yield from _of_answers(calls, question, rows[~unanswered])


def _of_answers(calls: Calls, question: str, rows: Ints) -> Iterator[Measure]:
    call, answer, confidence, acted = calls.call[rows], calls.answer[rows], calls.confidence[rows], calls.acted[rows]
    yield _classes("answers", question, call, answer, calls.texts)
    labelled, known = rows[calls.weight[rows] > 0], ~np.isnan(confidence)
    yield Measure("accuracy", question, calls.call[labelled], calls.right[labelled], weight=calls.weight[labelled])
    if known.any() or acted.any():
        yield Measure("acted", question, call, acted)
    if not acted.all():
        # One answer may gain the confidence that another loses, which leaves every other measure as it was.
        yield _classes("acted answers", question, call[acted], answer[acted], calls.texts)
    if known.any():
        yield Measure("confidence", question, call[known], confidence[known])
        yield Measure("confidence spread", question, call[known], _deviations(confidence[known]))
        if not known.all():
            yield Measure("no probability", question, call, ~known)


def _deviations(values: Floats) -> Floats:
    """These grow when values move apart around an unchanged mean."""
    return np.abs(values - np.median(values))


def _length(what: What, call: Ints, logs: Floats) -> Measure:
    start, width = logs.min(), max(np.ptp(logs), 1)
    return Measure(what, None, call, (logs - start) / width, log_start=start, log_width=width)


def _classes(what: What, question: str | None, call: Ints, codes: Ints, texts: Sequence[str]) -> Measure:
    most = _MOST_VERSIONS if what in ("model", "wording") else _MOST_ANSWERS
    counts, named = np.bincount(codes), commonest(codes)
    if len(named) > most:
        # Classes that tie at the limit are all left out. Keeping the first would favour the older calls.
        named = named[counts[named] > counts[named[most]]]
    recoded = np.full(len(counts), len(named))
    recoded[named] = np.arange(len(named))
    return Measure(what, question, call, recoded[codes], [*(texts[code] for code in named), None])
