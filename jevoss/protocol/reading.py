"""Reading what servers write. The one place where a reply is checked and becomes a distribution.

`columns` reads plain replies in bulk. A field that gains a meaning here must be ruled out there.
"""

import json
import math
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from jevoss.errors import brief
from jevoss.protocol.types import (
    ACTION,
    FLAGS,
    LABEL_ONLY,
    LEVEL,
    OTHER_MODELS,
    PLACES,
    UNKNOWN,
    UNKNOWN_COUNTS,
    Answer,
    CallError,
    Cause,
    Flag,
    NoAnswer,
    Question,
    Reply,
    Request,
    Usage,
    labels,
    likeliest,
    likeliest_level,
)

T = TypeVar("T")

# Jev chooses before it rounds, so its choice can be one step of 0.01 behind the likeliest option.
NEAR_TIE = 0.015
RESIDUE = 1e-6
_NOTABLE_LOSS = 0.05
# The slack admits the residue of a float32 softmax.
_MOST = 1.000001
_NUMBER = frozenset([float, int])  # A boolean is not a number here.
_COUNTS = frozenset(["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"])
# Anthropic's and OpenAI's names for those.
_VENDOR_COUNTS = {
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cache_read_tokens",
}
_CUT_IN_USAGE = ("truncated", "state_tokens_dropped", "truncated_questions")
_ESCAPE, _NAN, _INFINITY = b"\\NI"
_NO_FLAGS: frozenset[Flag] = frozenset()
_NOT_JSON = (ValueError, RecursionError)


class MalformedReplyError(CallError, ValueError):
    """The body is not a reply of the expected dialect."""


def read_reply(body: bytes | msgspec.Raw, request: Request) -> Reply:
    """Check a `/v1/systemone` reply against its request. A bad answer fails that question alone."""
    try:
        data = _unwrap(msgspec.json.decode(body))
    except _NOT_JSON:
        if (repaired := strict_json(bytes(body))) != bytes(body):
            return read_reply(repaired, request)
        data = {}
    if type(data.get("answers")) is not dict:
        raise malformed(bytes(body), 'has no "answers" object')
    # Asking first whether a rare field is there keeps this fast enough for logs of a million calls.
    flags = {flag for flag in Flag if flag in _field(data, FLAGS, list)} if FLAGS in data else set()
    others = [name for name in _field(data, OTHER_MODELS, list) if type(name) is str] if OTHER_MODELS in data else ()
    answers = {
        name: _read_answer(data, name, question, request.abstain, flags) for name, question in request.questions.items()
    }
    for name, answer in answers.items():
        if isinstance(answer, Answer) and "review" in (data.get(ACTION), data["answers"][name].get(ACTION)):
            answers[name] = replace(answer, review="server")
    usage = _field(data, "usage", dict)
    # Laya lists here only the questions whose options it cut until some were the same.
    if "options" in usage and _field(usage, "options", dict):
        flags.add(Flag.OPTIONS_COLLAPSED)
    return Reply(
        answers,
        _field(data, "model", str) or None,
        read_usage(data),
        bool(data.get("truncated")) or any(map(usage.get, _CUT_IN_USAGE)),
        frozenset(flags) if flags else _NO_FLAGS,
        tuple(others),
    )


def _unwrap(data: Any) -> dict[str, Any]:
    """The reply inside Cloudflare's envelope, which is `result` on one route and `result.result` on another."""
    if type(data) is not dict:
        return {}
    while "answers" not in data and type(data.get("result")) is dict:
        data = data["result"]
    return data  # type: ignore[no-any-return]


def _field(data: dict[str, Any], key: str, kind: type[T]) -> T:
    """Servers differ in their optional fields, so one of another type counts as empty."""
    value = data.get(key)
    return value if type(value) is kind else kind()


def _number(value: Any, most: float = _MOST) -> float | None:
    """`value` if it is a number from 0 to `most`."""
    return value if type(value) in _NUMBER and 0 <= value <= most else None


def read_usage(reply: dict[str, Any]) -> Usage:
    """What a decoded reply, in any dialect, says that its call used."""
    usage = _field(reply, "usage", dict)
    if not _COUNTS.issuperset(usage):
        usage = _with_own_names(usage)
    if UNKNOWN_COUNTS in usage:
        unknown = _field(usage, UNKNOWN_COUNTS, list)
        usage = {name: value for name, value in usage.items() if name not in unknown}
    counts = {
        name: count for name, count in usage.items() if name in _COUNTS and type(count) is int and 0 <= count < 2**40
    }
    cost = usage.get("cost")
    if cost is None and "provider_metadata" in reply:
        cost = _field(_field(reply, "provider_metadata", dict), "gateway", dict).get("cost")
    try:
        dollars = None if cost is None else _number(msgspec.convert(cost, float, strict=False), 1e9)
    except msgspec.ValidationError:
        dollars = None
    return Usage(**counts, cost=dollars)


def _with_own_names(usage: dict[str, Any]) -> dict[str, Any]:
    usage = _field(usage, "input_tokens_details", dict) | _field(usage, "prompt_tokens_details", dict) | usage
    with suppress(KeyError, TypeError):  # Anthropic counts fresh, read and written input apart.
        usage["input_tokens"] += usage.get("cache_read_input_tokens") or 0
        usage["input_tokens"] += usage.get("cache_creation_input_tokens") or 0
    return usage | {own: usage[name] for name, own in _VENDOR_COUNTS.items() if usage.get(name) is not None}


def _read_answer(
    reply: dict[str, Any], name: str, question: Question, abstain: bool, flags: set[Flag]
) -> Answer | NoAnswer:
    given, kind = reply["answers"].get(name), question["type"]
    if type(given) is not dict:
        return NoAnswer("the reply left the question unanswered")
    said = given.get("type", kind)
    if said == "refusal":
        return NoAnswer(brief(given.get("reason") or "the model refused to answer", 200))
    if said != kind:
        return NoAnswer(f"a {kind} question got an answer of type {brief(said)}")
    diagnostics = _field(_field(reply, "diagnostics", dict), name, dict) if "diagnostics" in reply else {}
    mass = _number(given.get("x_label_mass", diagnostics.get("label_mass")))
    label_only = given.get(LABEL_ONLY) is True

    if kind == "noul":
        value = _number(given.get("noul"))
        if value is None:
            return NoAnswer(f'"noul" is not a probability: {brief(given.get("noul"))}')
        yes = round(min(float(value), 1.0), PLACES)
        pair, side = (round(1 - yes, PLACES), yes), "yes" if yes >= 0.5 else "no"
        return Answer(side) if label_only else Answer(side, pair, max(pair), mass)

    options = labels(question, abstain)
    label = given.get("choice" if kind == "choice" else LEVEL)
    if label is not None and label not in options:
        return NoAnswer(f'the choice "{brief(label)}" is not one of the options')
    mean = _number(given.get("score"), len(question["criteria"]) - 1) if kind == "score" else None
    stated = given.get("probabilities")
    if stated is None or stated == {}:  # Vercel writes an empty object when a chat model stood in.
        if label is None and mean is not None:
            label = str(int(mean + 0.5))
        return NoAnswer(f'the answer has no valid "{kind}"') if label is None else Answer(label)

    numeric = type(stated) is dict and _NUMBER.issuperset(map(type, stated.values()))
    if not numeric or min(stated.values()) < 0 or (top := max(stated.values())) > _MOST:
        return NoAnswer('"probabilities" holds something other than numbers from 0 to 1')
    in_order = tuple(stated) == options
    if not in_order and (stray := stated.keys() - options):
        return NoAnswer(f'"probabilities" names "{brief(min(stray))}", which is not one of the options')
    values = list(stated.values()) if in_order else [stated.get(option, 0) for option in options]
    total = math.fsum(values)
    if abs(total - 1) > RESIDUE and abs(total - 1) > _most_rounding_error(values) + RESIDUE:
        return NoAnswer(f"the probabilities add up to {total:.3g}, not 1")
    if label is None:
        label = likeliest_level(options, values, mean) if kind == "score" else likeliest(options, values)
    if abstain and UNKNOWN not in stated and UNKNOWN not in labels(question):
        flags.add(Flag.ABSTAIN_IGNORED)
    if label_only:
        return Answer(label)
    chosen = stated.get(label, 0)
    if top - chosen > NEAR_TIE:
        flags.add(Flag.UNLIKELY_CHOICE)
    if total < 1 - _NOTABLE_LOSS - RESIDUE:
        flags.add(Flag.LOST_MASS)
    probs = with_lost_mass(values, 1 - total) if total < 1 - RESIDUE else [value / total for value in values]
    return Answer(label, tuple(probs), round(float(chosen), PLACES) if chosen < 1 else 1.0, mass)


def _most_rounding_error(values: list[float]) -> float:
    """How far from 1 rounding can plausibly take the total."""
    n = len(values)
    if any(abs(value - round(value, 2)) > RESIDUE for value in values):
        return min(0.005 * n, max(0.02, 0.0005 * n))  # Three decimals or more, or a low-precision softmax.
    # Two decimals move each option by up to 0.005, but many options are not all moved that far in one direction.
    return min(0.005 * n, 0.02 + 0.004 * n, 0.5)


def with_lost_mass(values: list[float], lost: float) -> list[float]:
    """Rounding loses the small probabilities, so the loss goes back to them. Scaling up would give it to the largest.

    They get no more than keeps them below the largest. What is then left goes to all options alike.
    """
    top = max(values)
    lower = [value for value in values if value < top - RESIDUE]
    extra = min(lost / len(lower), (top - max(lower)) / 2) if lower else 0.0
    rest = max(lost - extra * len(lower), 0) / len(values)
    return [value + rest + (extra if value < top - RESIDUE else 0) for value in values]


def strict_json(body: bytes) -> bytes:
    """`body` without what lenient encoders write and JSON forbids: NaN, lone surrogates and invalid UTF-8.

    They turn up in fields that we do not use, such as an echo cut inside an emoji. Any other body comes back as it is.
    """
    # Looking for one byte is far quicker than decoding, and most replies have none of these.
    if body.isascii() and _ESCAPE not in body and _NAN not in body and _INFINITY not in body:
        return body
    try:
        msgspec.json.decode(body)
    except _NOT_JSON:
        with suppress(*_NOT_JSON):
            data = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
            return json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    return body


def malformed(body: bytes, fault: str, detail: str = "") -> MalformedReplyError:
    """The error for a successful response that cannot be used. `fault` completes "the reply ..."."""
    try:
        outer = msgspec.json.decode(body)
    except _NOT_JSON:
        data, steady, message = _salvage(body), False, "the reply is not valid JSON"
    else:
        data = _unwrap(outer)
        # An empty or null body is how some proxies report a lost upstream, so it is worth a retry.
        steady = bool(outer) and not (_reports_error(outer) or _reports_error(data))
        keys = ", ".join(brief(key, 30) for key in list(data)[:8])
        message = f"the reply {fault} ({f'its keys are {keys}' if keys else 'it has no keys'})"
    usage, model = read_usage(data), _field(data, "model", str).encode(errors="replace").decode()
    # Valid JSON of another shape is not retried, since it would only come back again.
    cause: Cause = "rejected" if steady else "broken"
    return MalformedReplyError(cause, message, detail, usage=None if usage == Usage() else usage, model=model or None)


def _reports_error(data: Any) -> bool:
    """Some gateways report an upstream failure with status 200."""
    if type(data) is not dict:
        return False
    return any(map(data.get, ("error", "errors", "detail"))) or type(data.get("message")) is str


def _salvage(body: bytes) -> dict[str, Any]:
    """The model and usage of a reply that is cut short or damaged elsewhere, since its call was still billed."""
    text, fields = body.decode(errors="replace"), {}
    for key in ("model", "usage"):
        if match := re.search(rf'"{key}"\s*:\s*', text):
            with suppress(*_NOT_JSON):
                fields[key] = json.JSONDecoder().raw_decode(text, match.end())[0]
    return fields
