"""Questions, requests, answers and replies, and the labels that they share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Literal, NotRequired, TypedDict, get_args

from msgspec import Struct

Content = str | dict[str, Any] | list[Any]
Kind = Literal["choice", "score", "noul"]
GuardReason = Literal["scope", "conflict", "too long", "trimmed"]
ReviewReason = Literal[
    "no answer", "no probabilities", "no rule", "unsure", "protected", "disputed", "server", GuardReason
]

KINDS: tuple[Kind, ...] = get_args(Kind)
NOUL_LABELS = ("no", "yes")
UNKNOWN = "unknown"
# Marks an answer whose numbers only satisfy the wire format: the model gave a label and no probabilities.
LABEL_ONLY = "x_label_only"
# Lists the token counts that are 0 only because the wire format has no way to say "unknown".
UNKNOWN_COUNTS = "x_unknown"
# The level of a score whose likeliest levels tie. The wire format has a `choice`, but no such field for a score.
LEVEL = "x_level"
# "act" or "review", in an answer that a policy or a server's own guard has decided. Beside "answers", it is for all.
ACTION = "x_action"
# `Reply.flags` and `Reply.other_models` on the wire.
FLAGS = "x_flags"
OTHER_MODELS = "x_other_models"
# Probabilities are rounded to this many places so that float residue never decides a tie or a threshold.
PLACES = 9
# No temperature moves an exact zero, and servers that round to two decimals give many. The floor is applied
# as max(p, FLOOR), which keeps the order of answers, and is small enough that 100 zeros gain only 1% in all.
# A calibration may give each group another, up to the most that rounds to 0.00.
FLOOR = 1e-4
HIGHEST_FLOOR = 0.005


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
    review: ReviewReason | None = None
    """Why it must not be acted on. No rule overrides this."""
    certified: bool = False
    """Whether a guard shows that no text added around the state can get another answer acted on."""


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


Cause = Literal[
    "rejected",  # this request was refused; another may be fine
    "denied",  # the key, the credit or the address is wrong, so every request will be refused
    "limited",  # too many requests for now
    "overloaded",  # too many at once
    "unreachable",  # no connection could be made
    "timeout",
    "broken",  # the server or the connection failed, perhaps only this once
    "adjusted",  # the backend will put the request in another form, so the next attempt needs no wait
]


@dataclass(eq=False)
class CallError(Exception):
    """An attempt failed. `message` is ours and safe to post; `detail` is the server's, and may echo a state."""

    cause: Cause
    message: str
    detail: str = ""
    wait: float | None = None
    """Seconds that the server asked us to wait."""
    usage: Usage | None = None
    """What the failed attempt was billed, if the server said so. `model` is the model that it named."""
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.message}: {self.detail}" if self.detail else self.message


class Flag(StrEnum):
    """Something about a usable reply that a report must warn of. The values are stored in run logs."""

    UNLIKELY_CHOICE = auto()
    LOST_MASS = auto()
    OPTIONS_COLLAPSED = auto()
    ABSTAIN_IGNORED = auto()
    SAMPLES_FAILED = auto()
    FALLBACK_FAILED = auto()
    FIRST_FAILED = auto()

    def warning(self, count: int | None = None, total: int | None = None) -> str:
        """The sentence for `count` flagged replies of `total`. Without counts it says "some"."""
        return _WARNINGS[self].format("some" if count is None or total is None else f"{count:,} of {total:,}")


_WARNINGS = {
    Flag.UNLIKELY_CHOICE: (
        "In {} replies the server's choice is not its most likely option. The choice counts as the answer."
    ),
    Flag.LOST_MASS: (
        "In {} replies the rounded probabilities add up to less than 0.95. The rest was shared among the less likely "
        "options, so calibration figures are rough."
    ),
    Flag.OPTIONS_COLLAPSED: (
        "In {} replies the server cut the options so short that some became the same. For Laya, raise the limits in "
        "the target's table of jevoss.toml: extra = {{ max_len = 4096, head_max_len = 1024 }}"
    ),
    Flag.ABSTAIN_IGNORED: (
        'In {} replies the model ignored "abstain" and had no "unknown" option, so that answer counts as probability 0.'
    ),
    Flag.SAMPLES_FAILED: (
        "For {} requests a part of the mode's calls got no answer, which lowers the probability of the answer."
    ),
    Flag.FALLBACK_FAILED: "The fallback failed or refused on {} requests, so the first model's unsure answer is used.",
    Flag.FIRST_FAILED: "The first model failed or refused on {} requests, and the fallback answered in its place.",
}


class Reply(Struct, frozen=True):
    """A checked reply, with an entry for every question that was asked."""

    answers: dict[str, Answer | NoAnswer]
    model: str | None = None
    """The model that answered. For a reply that a mode put together, the first that did."""
    usage: Usage = Usage()
    truncated: bool = False
    flags: frozenset[Flag] = frozenset()
    other_models: tuple[str, ...] = ()
    """The further models behind a reply that a mode put together, such as a fallback."""

    @property
    def models(self) -> tuple[str, ...]:
        """Every model behind this reply."""
        return (self.model, *self.other_models) if self.model else self.other_models


def split_models(joined: str) -> list[str]:
    """The names in the `model` of a format-1 run with a fallback, which joined them with "+".

    A plus sign that no name follows belongs to a name, as in "command-r++big".
    """
    return re.split(r"\+(?=[\w~@])", joined)


def labels(question: Question, abstain: bool = False) -> tuple[str, ...]:
    """The possible answers, in the order written. A score's are its level numbers, from "0"."""
    kind = question["type"]
    if kind == "noul":
        return NOUL_LABELS
    criteria = question["criteria"]
    listed = tuple(criteria) if kind == "choice" else tuple(map(str, range(len(criteria))))
    return (*listed, UNKNOWN) if abstain and UNKNOWN not in listed else listed


def _tied_for_first(options: Sequence[str], probs: Sequence[float]) -> list[str]:
    top = max(probs) - 10**-PLACES
    return [label for label, p in zip(options, probs, strict=True) if p >= top]


def likeliest(options: Sequence[str], probs: Sequence[float]) -> str:
    """The most probable label. A tie goes by name, never by position."""
    return min(_tied_for_first(options, probs), key=lambda label: (len(label), label))


def likeliest_level(options: Sequence[str], probs: Sequence[float], mean: float | None = None) -> str:
    """The most probable label of a score. A tie goes to the level nearest the mean, and then to the lower."""
    tied = _tied_for_first(options, probs)
    if len(tied) == 1:
        return tied[0]
    if mean is None:
        weights = probs[:-1] if options[-1] == UNKNOWN else probs
        mean = sum(level * p for level, p in enumerate(weights)) / sum(weights)
    return min((label for label in tied if label != UNKNOWN), key=lambda level: round(abs(int(level) - mean), 6))


def answer_from(question: Question, options: Sequence[str], probs: Sequence[float]) -> Answer:
    """The answer that a distribution over `options` implies, for code that computes probabilities itself."""
    total = sum(probs)
    shares = tuple(round(p / total, PLACES) for p in probs)
    if question["type"] == "noul":
        label = "yes" if shares[1] >= 0.5 else "no"
    elif question["type"] == "score":
        label = likeliest_level(options, shares)
    else:
        label = likeliest(options, shares)
    return Answer(label, shares, shares[options.index(label)])
