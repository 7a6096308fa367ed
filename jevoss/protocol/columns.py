"""Reading many replies at once, as arrays.

This takes only plain replies, in which `reading.read_reply` would find nothing to flag or refuse, and gives what that
would give. Every other reply is left to it.
"""

import math
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct
from numpy.typing import NDArray

from jevoss.protocol.reading import NEAR_TIE, RESIDUE, with_lost_mass
from jevoss.protocol.types import PLACES, Kind


class _Answer(Struct, gc=False):
    """A field of type None is one that a plain reply does not have."""

    type: str = ""
    choice: str = ""
    noul: float = math.nan
    probabilities: dict[str, float] = {}
    x_level: None = None
    x_label_mass: None = None
    x_label_only: None = None
    x_action: Literal["act"] = "act"


class _Usage(Struct, frozen=True, gc=False):
    truncated: Any = None
    state_tokens_dropped: Any = None
    truncated_questions: Any = None
    options: Any = None


class PlainReply(Struct, gc=False):
    answers: dict[str, _Answer]
    model: Annotated[str, Meta(min_length=1)] | None = None
    usage: _Usage = _Usage()
    truncated: Any = None
    diagnostics: None = None
    x_action: Literal["act"] = "act"
    x_flags: None = None
    x_other_models: None = None


class AnswerColumns(NamedTuple):
    """One question's answers. The other columns mean nothing in rows that are not `plain`."""

    plain: NDArray[np.bool_]
    label: NDArray[np.int64]
    probs: NDArray[np.float64]
    stated: NDArray[np.float64]


_decode = msgspec.json.Decoder(PlainReply).decode
_NO_ANSWER = _Answer()
_NOT_PLAIN = PlainReply({})


def decode_replies(bodies: Sequence[Raw]) -> list[PlainReply]:
    """A reply that is not plain comes back without answers."""
    replies = []
    for body in bodies:
        try:
            reply = _decode(body)
        except (ValueError, RecursionError):
            reply = _NOT_PLAIN
        usage = reply.usage
        cut = reply.truncated or usage.truncated or usage.state_tokens_dropped or usage.truncated_questions
        replies.append(_NOT_PLAIN if cut or usage.options else reply)
    return replies


def answer_columns(replies: Sequence[PlainReply], name: str, kind: Kind, options: tuple[str, ...]) -> AnswerColumns:
    answers = [reply.answers.get(name, _NO_ANSWER) for reply in replies]
    plain = np.array([answer.type == kind for answer in answers])
    # Rows that are not plain may hold any number.
    with np.errstate(all="ignore"):
        columns = _nouls(answers) if kind == "noul" else _distributions(answers, kind, options)
        # Halfway between two steps, numpy may round to the other side than Python does.
        plain &= columns.plain & (np.abs(columns.stated * 10**PLACES % 1 - 0.5) > 1e-4)
        stated = np.minimum(columns.stated, 1).round(PLACES)
    return columns._replace(plain=plain, stated=stated)


def _nouls(answers: Sequence[_Answer]) -> AnswerColumns:
    value = np.array([answer.noul for answer in answers])
    yes = value.round(PLACES)
    label, probs = (yes >= 0.5).astype(np.int64), np.column_stack([(1 - yes).round(PLACES), yes])
    return AnswerColumns((value >= 0) & (value <= 1), label, probs, np.where(label, value, 1 - value))


def _distributions(answers: Sequence[_Answer], kind: Kind, options: tuple[str, ...]) -> AnswerColumns:
    size, pick = len(options), itemgetter(*options)
    rows, blank = [], (0.0,) * size
    for answer in answers:
        try:
            rows.append(pick(answer.probabilities) if len(answer.probabilities) == size > 1 else blank)
        except KeyError:
            rows.append(blank)
    values = np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * size).reshape(-1, size)
    top = values.max(axis=1)
    plain = (values.min(axis=1) >= 0) & (top <= 1)
    total = np.array(list(map(math.fsum, rows if plain.all() else np.where(plain[:, None], values, 0).tolist())))
    if kind == "choice":
        places = {option: at for at, option in enumerate(options) if option}
        label = np.array([places.get(answer.choice, -1) for answer in answers])
    else:
        label = np.where((values >= top[:, None] - 10**-PLACES).sum(axis=1) == 1, values.argmax(axis=1), -1)
    chosen = values[np.arange(len(rows)), label]
    # Rounded probabilities often miss a total of 1. This much is always put down to rounding.
    plain &= (label >= 0) & (top - chosen <= NEAR_TIE) & (np.abs(total - 1) <= min(0.005 * size, 0.02) + RESIDUE / 2)
    probs = values / total[:, None]
    if (short := plain & (total < 1 - RESIDUE)).any():
        probs[short] = list(map(with_lost_mass, values[short].tolist(), (1 - total[short]).tolist()))
    return AnswerColumns(plain, label, probs, chosen)
