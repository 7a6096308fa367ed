"""Reading what servers write. The one place where a reply is checked and becomes a distribution."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from jevoss.errors import brief
from jevoss.protocol.types import (
    LABEL_ONLY,
    NOUL_LABELS,
    PLACES,
    UNKNOWN_COUNTS,
    Answer,
    NoAnswer,
    Question,
    Reply,
    Request,
    Usage,
    labels,
    likeliest,
)


class MalformedReplyError(ValueError):
    """The body is not a reply of the expected dialect."""

    def __init__(self, message: str, steady: bool, usage: Usage | None = None, model: str | None = None) -> None:
        super().__init__(message)
        self.steady = steady
        """Whether it is valid JSON of another shape, which a retry would only bring back again."""
        self.usage = usage
        """What the body says that the call used, if it says so."""
        self.model = model


_NUMBER = (float, int)
_KEYS_SHOWN = 8
_decode = msgspec.json.Decoder().decode


def read_reply(body: bytes | msgspec.Raw, request: Request) -> Reply:
    """Check a `/v1/systemone` reply against its request. A bad answer fails that question alone."""
    try:
        data = _unwrap(_decode(body))
    except (ValueError, RecursionError):
        data = None
    given = data.get("answers") if type(data) is dict else None
    if type(given) is not dict:
        raise malformed(bytes(body), 'has no "answers" object')
    diagnostics = data.get("diagnostics")
    answers = {
        name: _read_answer(given.get(name), question, request.abstain, _at(diagnostics, name, "label_mass"))
        for name, question in request.questions.items()
    }
    usage, model = data.get("usage"), data.get("model")
    if type(usage) is not dict:
        usage = {}
    return Reply(
        answers,
        model if type(model) is str else None,
        read_usage(data),
        bool(
            data.get("truncated")
            or usage.get("truncated")
            or usage.get("state_tokens_dropped")
            or usage.get("truncated_questions")
        ),
    )


def _unwrap(data: Any) -> Any:
    """The reply inside Cloudflare's envelope, which is `result` on one route and `result.result` on another."""
    while type(data) is dict and "answers" not in data and type(data.get("result")) is dict:
        data = data["result"]
    return data


def read_usage(reply: dict[str, Any]) -> Usage:
    """What a decoded `/v1/systemone` reply says that its call used."""
    usage = reply.get("usage")
    if type(usage) is not dict:
        usage = {}
    elif type(unknown := usage.get(UNKNOWN_COUNTS)) is list:
        usage = {name: value for name, value in usage.items() if name not in unknown}
    cost = usage.get("cost")
    if cost is None and "provider_metadata" in reply:
        cost = _at(reply, "provider_metadata", "gateway", "cost")
    return Usage(
        _count(usage.get("input_tokens")),
        _count(usage.get("output_tokens")),
        _count(usage.get("cache_read_tokens")),
        _count(usage.get("cache_write_tokens")),
        None if cost is None else _money(cost),
    )


def malformed(body: bytes, fault: str, usage_of: Callable[[dict[str, Any]], Usage] = read_usage) -> MalformedReplyError:
    """The error for a successful response that cannot be used. `fault` completes "the reply ..."."""
    try:
        outer = _decode(body)
    except (ValueError, RecursionError):
        data, steady, message = _salvage(body), False, "the reply is not valid JSON"
    else:
        data = _unwrap(outer) if type(outer) is dict else {}
        steady = not (_reports_error(outer) or _reports_error(data))
        keys = ", ".join(brief(key, 30) for key in list(data)[:_KEYS_SHOWN])
        message = f"the reply {fault} ({f'its keys are {keys}' if keys else 'it has no keys'})"
    model = data.get("model")
    try:
        usage = usage_of(data)
    except msgspec.ValidationError:
        usage = Usage()
    return MalformedReplyError(
        message, steady, None if usage == Usage() else usage, model if type(model) is str else None
    )


def _reports_error(data: Any) -> bool:
    """Some gateways report an upstream failure with status 200."""
    if type(data) is not dict:
        return False
    return any(data.get(key) for key in ("error", "errors", "detail")) or type(data.get("message")) is str


def _salvage(body: bytes) -> dict[str, Any]:
    """The model and usage of a reply that is cut short or damaged elsewhere, since its call was still billed."""
    text, fields = body.decode(errors="replace"), {}
    for key in ("model", "usage"):
        if match := re.search(rf'"{key}"\s*:\s*', text):
            with suppress(ValueError, RecursionError):
                fields[key] = json.JSONDecoder().raw_decode(text, match.end())[0]
    return fields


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
