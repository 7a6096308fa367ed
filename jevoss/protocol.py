"""Questions, requests and answers. The one place where a reply is checked and becomes a distribution."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

import msgspec
from msgspec import Struct

from jevoss.errors import InputError, brief, suggest

Content = str | dict[str, Any] | list[Any]
Kind = Literal["choice", "score", "noul"]

KINDS: tuple[Kind, ...] = ("choice", "score", "noul")
NOUL_LABELS = ("no", "yes")
UNKNOWN = "unknown"
MAX_DEPTH = 64
MAX_OPTIONS = 1000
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


# Checking what users write


def check_content(value: object, what: str) -> Content:
    """`value` if it is text, an object or an array of bounded depth that JSON can carry."""
    if isinstance(value, str):
        return value
    if not isinstance(value, dict | list):
        found = "null" if value is None else brief(value)
        raise InputError(f"{what} must be text, an object or an array, not {found}")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = [v for part in level for v in (part.values() if isinstance(part, dict) else part)]
        if any(isinstance(v, float) and not math.isfinite(v) for v in inner):
            raise InputError(f"{what} holds NaN or an infinite number, which JSON cannot carry")
        level = [v for v in inner if isinstance(v, dict | list)]
        if not level:
            return value
    raise InputError(f"{what} is nested more than {MAX_DEPTH} levels deep")


def check_questions(value: object) -> dict[str, Question]:
    """Questions in wire form, without the null fields that some servers refuse."""
    if not isinstance(value, dict) or not value:
        raise InputError('"questions" must be an object that maps at least one id to a question')
    if not all(isinstance(name, str) and name for name in value):
        raise InputError("a question's id must be text, and not empty")
    return {name: _check_question(f'question "{brief(name)}"', spec) for name, spec in value.items()}


def _check_question(what: str, spec: object) -> Question:
    if not isinstance(spec, dict):
        raise InputError(f"{what} must be an object with a type, instructions and criteria")
    fields = tuple(Question.__annotations__)
    for key in spec:
        if key not in fields:
            hint = suggest(str(key), fields) or f" A question has: {', '.join(fields)}."
            raise InputError(f'{what} has an unknown field "{brief(key)}".{hint}')
    kind, criteria = spec.get("type"), spec.get("criteria")
    if kind not in KINDS:
        raise InputError(f'{what} has type "{brief(kind)}"; use choice, score or noul.{suggest(str(kind), KINDS)}')
    if spec.get("instructions") is not None:
        check_content(spec["instructions"], f"the instructions of {what}")
    if kind == "choice":
        if not isinstance(criteria, dict) or not criteria or not all(isinstance(k, str) for k in criteria):
            raise InputError(f'{what} needs "criteria": an object from each option to a description or null')
    elif kind == "score":
        if not isinstance(criteria, list) or not criteria or None in criteria:
            raise InputError(f'{what} needs "criteria": an array that describes each level, lowest first')
    elif criteria is not None and not (isinstance(criteria, dict) and set(criteria) <= {"true", "false"}):
        raise InputError(f'the criteria of {what} may only describe "true" and "false"')
    elif not spec.get("instructions") and not any((criteria or {}).values()):
        raise InputError(f"{what} needs instructions, or a description of at least one side")
    descriptions = list(criteria.values()) if isinstance(criteria, dict) else criteria or []
    if len(descriptions) > MAX_OPTIONS:
        raise InputError(f"{what} has {len(descriptions):,} options; the limit is {MAX_OPTIONS:,}")
    for description in descriptions:
        if description is not None:
            check_content(description, f"a description in {what}")
    return cast(Question, {key: spec[key] for key in fields if spec.get(key) is not None})


def check_request(value: object) -> Request:
    """A request from a decoded `/v1/systemone` body. Fields other than those of `Request` are ignored."""
    if not isinstance(value, Mapping):
        raise InputError('a request must be an object with "state" and "questions"')
    for field in ("state", "questions"):
        if field not in value:
            raise InputError(f'the request has no "{field}".{suggest(field, map(str, value))}')
    language, abstain = value.get("language"), value.get("abstain") or False
    if not isinstance(language, str | None) or not isinstance(abstain, bool):
        raise InputError('"language" must be text, and "abstain" true or false')
    return Request(check_content(value["state"], '"state"'), check_questions(value["questions"]), language, abstain)


# Reading what servers write


class MalformedReplyError(ValueError):
    """The body is not a decision reply at all."""


_NUMBER = (float, int)
_decode = msgspec.json.Decoder().decode


def read_reply(body: bytes | msgspec.Raw, request: Request) -> Reply:
    """Check a `/v1/systemone` reply against its request. A bad answer fails that question alone."""
    try:
        data = _decode(body)
    except (ValueError, RecursionError) as error:
        raise MalformedReplyError("the reply is not valid JSON") from error
    if type(data) is dict and "answers" not in data:
        data = data.get("result")  # Cloudflare's envelope
    given = data.get("answers") if type(data) is dict else None
    if type(given) is not dict:
        raise MalformedReplyError('the reply has no "answers" object')
    diagnostics = data.get("diagnostics")
    answers = {
        name: _read_answer(given.get(name), question, request.abstain, _at(diagnostics, name, "label_mass"))
        for name, question in request.questions.items()
    }
    usage, model = data.get("usage"), data.get("model")
    if type(usage) is not dict:
        usage = {}
    elif type(unknown := usage.get(UNKNOWN_COUNTS)) is list:
        usage = {name: value for name, value in usage.items() if name not in unknown}
    cost = usage.get("cost")
    if cost is None and "provider_metadata" in data:
        cost = _at(data, "provider_metadata", "gateway", "cost")
    return Reply(
        answers,
        model if type(model) is str else None,
        Usage(
            _count(usage.get("input_tokens")),
            _count(usage.get("output_tokens")),
            _count(usage.get("cache_read_tokens")),
            _count(usage.get("cache_write_tokens")),
            None if cost is None else _money(cost),
        ),
        bool(
            data.get("truncated")
            or usage.get("truncated")
            or usage.get("state_tokens_dropped")
            or usage.get("truncated_questions")
        ),
    )


def _at(data: Any, *path: str) -> Any:
    for key in path:
        if type(data) is not dict:
            return None
        data = data.get(key)
    return data


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def _money(value: object) -> float | None:
    try:
        cost = msgspec.convert(value, float, strict=False)
    except msgspec.ValidationError:
        return None
    return cost if 0 <= cost < 1e9 else None


def _is_probability(value: Any) -> bool:
    # The slack admits the residue of a float32 softmax; a boolean is not a number here.
    return type(value) in _NUMBER and 0 <= value <= 1.000001


def _read_answer(given: Any, question: Question, abstain: bool, mass: Any) -> Answer | NoAnswer:
    if type(given) is not dict:
        return NoAnswer("the reply left the question unanswered")
    kind = question["type"]
    said = given.get("type", kind)
    if said == "refusal":
        return NoAnswer(brief(given.get("reason") or "the model refused to answer", 200))
    if said != kind:
        return NoAnswer(f"a {kind} question got an answer of type {brief(said)}")
    mass = given.get("x_label_mass", mass)
    if mass is not None and not _is_probability(mass):
        mass = None
    label_only = given.get(LABEL_ONLY) is True

    if kind == "noul":
        value: Any = given.get("noul")
        if not _is_probability(value):
            return NoAnswer(f'"noul" is not a probability: {brief(value)}')
        yes = round(min(float(value), 1.0), PLACES)
        pair = (round(1 - yes, PLACES), yes)
        side = yes >= 0.5
        return Answer(NOUL_LABELS[side]) if label_only else Answer(NOUL_LABELS[side], pair, pair[side], mass)

    options = labels(question, abstain)
    label = given.get("choice") if kind == "choice" else None
    if label is not None and label not in options:
        return NoAnswer(f'the choice "{brief(label)}" is not one of the options')
    stated = given.get("probabilities")
    if stated is None:
        if kind == "score":
            mean: Any = given.get("score")
            if type(mean) in _NUMBER and 0 <= mean <= len(question["criteria"]) - 1:
                label = str(int(mean + 0.5))
        return NoAnswer(f'the answer has no valid "{kind}"') if label is None else Answer(label)

    if type(stated) is not dict or not all(map(_is_probability, stated.values())):
        return NoAnswer('"probabilities" holds something other than numbers from 0 to 1')
    if stray := stated.keys() - options:
        return NoAnswer(f'"probabilities" names "{brief(min(stray))}", which is not one of the options')
    values = [stated.get(option, 0) for option in options]
    total = math.fsum(values)
    # Two-decimal rounding moves each option by up to 0.005.
    if abs(total - 1) > 0.005 * len(options) + 1e-6 or total == 0:
        return NoAnswer(f"the probabilities add up to {total:.3g}, not 1")
    if label is None:
        label = likeliest(options, values)
    if label_only:
        return Answer(label)
    probs = tuple([value / total for value in values])
    return Answer(label, probs, round(min(float(stated.get(label, 0)), 1.0), PLACES), mass)


# Writing replies, for backends and modes that compute them


def write_reply(reply: Reply, request: Request) -> bytes:
    """A `/v1/systemone` body that `read_reply` reads back as `reply`."""
    usage = msgspec.to_builtins(reply.usage)
    if reply.truncated:
        usage["truncated"] = True
    answers = {
        name: _write_answer(reply.answers[name], question, request.abstain)
        for name, question in request.questions.items()
    }
    return msgspec.json.encode({"model": reply.model, "answers": answers, "usage": usage})


def _write_answer(answer: Answer | NoAnswer, question: Question, abstain: bool) -> dict[str, Any]:
    if isinstance(answer, NoAnswer):
        return {"type": "refusal", "reason": answer.reason}
    kind, options = question["type"], labels(question, abstain)
    probs = answer.probs or tuple(float(option == answer.label) for option in options)
    wire: dict[str, Any] = {"type": kind}
    if kind == "noul":
        wire["noul"] = probs[1]
    elif kind == "choice":
        chance = 1 / len(options)
        wire["choice"] = answer.label
        wire["confidence"] = max(0.0, (max(probs) - chance) / (1 - chance)) if chance < 1 else 1.0
    else:
        wire |= _score_fields(question["criteria"], probs)
    if kind != "noul":
        wire["probabilities"] = dict(zip(options, probs, strict=True))
    if answer.probs is None:
        wire[LABEL_ONLY] = True
    if answer.label_mass is not None:
        wire["x_label_mass"] = answer.label_mass
    return wire


def _score_fields(levels: Sequence[Content], probs: Sequence[float]) -> dict[str, Any]:
    """The mean level and TypeSafe's measure of concentration, over the real levels (not `unknown`)."""
    n = len(levels)
    total = sum(probs[:n])
    shares = [p / total for p in probs[:n]] if total else [1 / n] * n
    mode = shares.index(max(shares))
    widest = sum(abs(i - (n - 1) / 2) for i in range(n)) / n
    spread = sum(p * abs(i - mode) for i, p in enumerate(shares))
    return {
        "score": min(sum(i * p for i, p in enumerate(shares)), n - 1.0),
        "confidence": max(0.0, 1 - spread / widest) if widest else 1.0,
        "legend": {str(i): level for i, level in enumerate(levels)},
    }
