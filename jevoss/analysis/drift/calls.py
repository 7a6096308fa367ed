"""Traffic as plain columns, which need far less memory than its items."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np

from jevoss.analysis.groups import connected, first_equal
from jevoss.analysis.table import NONE, Table
from jevoss.errors import brief
from jevoss.items import canonical
from jevoss.logs.questions import is_inferred
from jevoss.policy.deciding import Policy
from jevoss.protocol import Question
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, rows_by_key

K = TypeVar("K", bound=Hashable)

# A group is large when it has more than one of these shares of the calls, and at least this many.
_LARGE_SHARE, _LARGE_SHARE_OF_PERIOD, _LARGE_CALLS = 0.05, 0.15, 20
_encode = msgspec.json.Encoder().encode


class Wording(NamedTuple):
    digest: int
    length: int
    start: str


@dataclass(frozen=True)
class Calls:
    """A row a call, and a row a decision. Decisions are in the order of their calls."""

    time: Floats
    model: Ints
    length: Floats
    """The state's characters, or NaN if there is none."""
    state: Ints
    """Equal for states that differ only in case or spacing. Like the next two, it is a hash, and 0 if unknown."""
    request: Ints
    """Equal only for the very same state and questions."""
    named_group: Ints

    call: Ints
    question: Ints
    wording: Ints
    answer: Ints
    """An index into `classes`, or `NONE` for a failure."""
    confidence: Floats
    acted: Flags

    models: list[str]
    questions: list[str]
    wordings: list[Wording]
    classes: list[tuple[str, str]]

    def __len__(self) -> int:
        return len(self.time)

    def followed_by(self, other: Self) -> Self:
        columns, names = {"call": other.call + len(self)}, dict[str, Any]()
        for column, listed in _CODED.items():
            names[listed], codes = _merged(getattr(self, listed), getattr(other, listed))
            columns[column] = codes[getattr(other, column)]
        joined: dict[str, Any] = {
            field.name: np.concatenate([getattr(self, field.name), columns.get(field.name, getattr(other, field.name))])
            for field in fields(self)
            if field.name not in names
        }
        return replace(self, **joined, **names)

    @cached_property
    def failed(self) -> Flags:
        """Whether a call got no answer at all."""
        return np.asarray(np.bincount(self.call, self.answer >= 0, len(self)) == 0)

    @cached_property
    def group(self) -> Ints:
        """Calls are linked by a named group, or by the same state."""
        by_name = _first_known(self.named_group)
        if not self.named_group.any():
            return _first_known(self.state)
        linked = connected(_first_known(self.state), by_name)
        # Common texts, such as "thanks", can chain most customers into one group. They then link no named groups.
        apart = np.where(self.named_group != 0, by_name, _first_known(self.state * (self.named_group == 0)))
        return apart if (_in_large(linked) & ~_in_large(apart)).any() else linked

    def in_large_group(self, period: Ints) -> Flags:
        """A group may be large among all calls, or in a single period."""
        large = _in_large(self.group)
        for _, rows in rows_by_key(period):
            large[rows] |= _in_large(self.group[rows], _LARGE_SHARE_OF_PERIOD)
        return np.isin(self.group, self.group[large])


_CODED = {"model": "models", "question": "questions", "wording": "wordings", "answer": "classes"}


def _merged(first: Sequence[K], second: Sequence[K]) -> tuple[list[K], Ints]:
    """All names, and the new code of each of the second's. The last entry keeps `NONE` as it is."""
    codes = {name: code for code, name in enumerate(first)}
    recoded = np.array([*(codes.setdefault(name, len(codes)) for name in second), NONE], np.int64)
    return list(codes), recoded


def _first_known(keys: Ints) -> Ints:
    return np.where(keys == 0, np.arange(len(keys)), first_equal(keys))


def _in_large(group: Ints, share: float = _LARGE_SHARE) -> Flags:
    groups = Clusters(group)
    sizes = groups.sizes[groups.index]
    return np.asarray((sizes > share * len(group)) & (sizes >= _LARGE_CALLS))


def calls_of(table: Table, sure: float, assumed: str | None = None, policy: Policy | None = None) -> Calls:
    """The baseline requests of a run. Without a policy, an answer is acted on from the probability `sure`.

    `assumed` is the wording that the user gave for calls that were logged without one. The wording of the run's
    `policy` is undone, since its callers asked the original.
    """
    answers, decisions = table.baseline, table.decisions
    sent, call = np.unique(answers.item, return_inverse=True)
    items = [decisions.items[at] for at in sent.tolist()]
    wordings: dict[Wording, int] = {}
    # Items share their `questions` object, so each is read once.
    asking = {id(item.questions): item for item in decisions.items}
    asked = {
        key: policy.reworded(item.request(), undo=True).questions if policy else item.questions
        for key, item in asking.items()
    }
    codes = {key: [_wording_code(q, assumed, wordings) for q in questions.values()] for key, questions in asked.items()}
    wording = np.array([code for item in decisions.items for code in codes[id(item.questions)]], np.int64)
    digests = {key: hash(_encode(item.questions)) for key, item in asking.items()}
    texts = [item.state if isinstance(item.state, str) else _encode(item.state).decode() for item in items]
    state = np.array([hash(key) if (key := canonical(item.state)) else 0 for item in items], np.int64)
    request = [hash((text, digests[id(item.questions)])) for text, item in zip(texts, items, strict=True)]
    return Calls(
        time=table.traffic.item_time[sent],
        model=table.traffic.item_model[sent],
        length=np.where(state != 0, np.fromiter(map(len, texts), np.float64), np.nan),
        state=state,
        request=np.array(request, np.int64) * (state != 0),
        named_group=np.array([hash(item.group) if item.group else 0 for item in items], np.int64),
        call=call,
        question=decisions.classes.question_id[answers.question],
        wording=wording[answers.decision],
        answer=answers.class_of(answers.label),
        confidence=answers.stated,
        acted=answers.stated >= sure if table.acted is None else table.acted[answers.decision],
        models=table.traffic.model_names,
        questions=decisions.classes.ids,
        wordings=list(wordings),
        classes=decisions.classes.names,
    )


def _wording_code(question: Question, assumed: str | None, codes: dict[Wording, int]) -> int:
    """`NONE` where the log has only what its replies imply."""
    instructions = question.get("instructions") or ""
    if is_inferred(question) or instructions == assumed:
        return NONE
    text = _encode([question["type"], instructions, question.get("criteria")]).decode()
    return codes.setdefault(Wording(hash(text), len(text), brief(instructions)), len(codes))
