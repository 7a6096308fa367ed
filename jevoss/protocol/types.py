"""Questions, requests, answers and replies, and the labels that they share."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from msgspec import Struct

Content = str | dict[str, Any] | list[Any]
Kind = Literal["choice", "score", "noul"]

KINDS: tuple[Kind, ...] = ("choice", "score", "noul")
NOUL_LABELS = ("no", "yes")
UNKNOWN = "unknown"
# Marks an answer whose numbers only satisfy the wire format: the model gave a label and no probabilities.
LABEL_ONLY = "x_label_only"
# Lists the token counts that are 0 only because the wire format has no way to say "unknown".
UNKNOWN_COUNTS = "x_unknown"
# Probabilities are rounded to this many places so that float residue never decides a tie or a threshold.
PLACES = 9


class Question(TypedDict):
    """A question as it goes on the wire. The order of `criteria` is data, and is never sorted."""

    type: Kind
    instructions: NotRequired[Content]
    criteria: NotRequired[Any]


class Request(Struct, frozen=True, omit_defaults=True):
    """One state and the questions to ask about it. It encodes to JSON that `jevoss ask` reads."""

    state: Content
    questions: dict[str, Question]
    language: str | None = None
    abstain: bool = False


class Answer(Struct, frozen=True, gc=False):
    """The chosen label, and a probability for each of `labels(question)` if the model gave any."""

    label: str
    probs: tuple[float, ...] | None = None
    """Normalised to sum to 1."""
    stated: float | None = None
    """The chosen label's probability as the server wrote it, which is what a caller's threshold sees."""
    label_mass: float | None = None
    """For answers read from token probabilities, the share that fell on any option."""


class NoAnswer(Struct, frozen=True, gc=False):
    """A question that the reply refused, left out or answered with something invalid."""

    reason: str


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one call used. `input_tokens` includes the cached ones. None is unknown, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None


class Reply(Struct, frozen=True):
    """A checked reply, with an entry for every question that was asked."""

    answers: dict[str, Answer | NoAnswer]
    model: str | None = None
    usage: Usage = Usage()
    truncated: bool = False


def labels(question: Question, abstain: bool = False) -> tuple[str, ...]:
    """The possible answers, in the order written. A score's are its level numbers, from "0"."""
    kind = question["type"]
    if kind == "noul":
        return NOUL_LABELS
    criteria = question["criteria"]
    own = tuple(criteria) if kind == "choice" else tuple(map(str, range(len(criteria))))
    return (*own, UNKNOWN) if abstain and UNKNOWN not in own else own


def likeliest(options: Sequence[str], probs: Sequence[float]) -> str:
    """The most probable label. A tie goes by name (so to the lower level), never by position."""
    top = max(probs) - 10**-PLACES
    tied = [label for label, p in zip(options, probs, strict=True) if p >= top]
    return min(tied, key=lambda label: (len(label), label))


def answer_from(question: Question, options: Sequence[str], probs: Sequence[float]) -> Answer:
    """The answer that a distribution over `options` implies, for code that computes probabilities itself."""
    total = sum(probs)
    shares = tuple(round(p / total, PLACES) for p in probs)
    label = NOUL_LABELS[shares[1] >= 0.5] if question["type"] == "noul" else likeliest(options, shares)
    return Answer(label, shares, shares[options.index(label)])
