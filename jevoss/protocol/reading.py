"""Reading what servers write. The one place where a reply is checked and becomes a distribution.

`columns` reads plain replies in bulk. A field that gains a meaning here must be ruled out there.
"""

import math
from typing import Any

import msgspec

from jevoss.errors import brief
from jevoss.protocol.flags import Flag
from jevoss.protocol.salvage import malformed, strict_json, unwrap
from jevoss.protocol.types import (
    FLAGS,
    LABEL_ONLY,
    LEVEL,
    NO_FLAGS,
    NOUL_LABELS,
    OTHER_MODELS,
    PLACES,
    UNKNOWN,
    UNKNOWN_COUNTS,
    Answer,
    NoAnswer,
    Question,
    Reply,
    Request,
    Usage,
    labels,
    likeliest,
    likeliest_level,
)

# Jev chooses before it rounds, so its choice can be one step of 0.01 behind the likeliest option.
NEAR_TIE = 0.015
_NOTABLE_LOSS = 0.05
RESIDUE = 1e-6
# The slack admits the residue of a float32 softmax.
_MOST = 1.000001
_NUMBER = frozenset([float, int])  # A boolean is not a number here.
_decode = msgspec.json.Decoder().decode


def read_reply(body: bytes | msgspec.Raw, request: Request) -> Reply:
    """Check a `/v1/systemone` reply against its request. A bad answer fails that question alone."""
    try:
        data = unwrap(_decode(body))
    except (ValueError, RecursionError):
        if (repaired := strict_json(bytes(body))) != bytes(body):
            return read_reply(repaired, request)
        data = None
    given = data.get("answers") if type(data) is dict else None
    if type(given) is not dict:
        raise malformed(bytes(body), 'has no "answers" object', read_usage)
    flags: list[Flag] = []
    diagnostics = data.get("diagnostics")
    answers = {
        name: _read_answer(
            given.get(name),
            question,
            request.abstain,
            _at(diagnostics, name, "label_mass") if diagnostics else None,
            flags,
        )
        for name, question in request.questions.items()
    }
    usage, model, truncated = data.get("usage"), data.get("model"), data.get("truncated")
    if type(usage) is dict:
        truncated = truncated or usage.get("truncated") or usage.get("state_tokens_dropped")
        truncated = truncated or usage.get("truncated_questions")
        # Laya lists here only the questions whose options it cut until some were the same.
        if type(options := usage.get("options")) is dict and options:
            flags.append(Flag.OPTIONS_COLLAPSED)
    if FLAGS in data and type(written := data[FLAGS]) is list:
        flags += [flag for flag in Flag if flag in written]
    others = data.get(OTHER_MODELS)
    return Reply(
        answers,
        model if type(model) is str else None,
        read_usage(data),
        bool(truncated),
        frozenset(flags) if flags else NO_FLAGS,
        tuple(name for name in others if type(name) is str) if type(others) is list else (),
    )


def read_usage(reply: dict[str, Any]) -> Usage:
    """What a decoded `/v1/systemone` reply says that its call used."""
    usage = reply.get("usage")
    if type(usage) is not dict:
        usage = {}
    elif UNKNOWN_COUNTS in usage and type(unknown := usage[UNKNOWN_COUNTS]) is list:
        usage = {name: value for name, value in usage.items() if name not in unknown}
    cost = usage.get("cost")
    if cost is None and "provider_metadata" in reply:
        cost = _at(reply, "provider_metadata", "gateway", "cost")
    return Usage(
        _count(usage.get("input_tokens")),
        _count(usage.get("output_tokens")),
        _count(usage["cache_read_tokens"]) if "cache_read_tokens" in usage else None,
        _count(usage["cache_write_tokens"]) if "cache_write_tokens" in usage else None,
        None if cost is None else _money(cost),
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
    return type(value) in _NUMBER and 0 <= value <= _MOST


def _read_answer(given: Any, question: Question, abstain: bool, mass: Any, flags: list[Flag]) -> Answer | NoAnswer:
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
    label = given.get("choice" if kind == "choice" else LEVEL)
    if label is not None and label not in options:
        return NoAnswer(f'the choice "{brief(label)}" is not one of the options')
    mean: Any = given.get("score") if kind == "score" else None
    if mean is not None and not (type(mean) in _NUMBER and 0 <= mean <= len(question["criteria"]) - 1):
        mean = None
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
        flags.append(Flag.ABSTAIN_IGNORED)
    if label_only:
        return Answer(label)
    chosen = stated.get(label, 0)
    if top - chosen > NEAR_TIE:
        flags.append(Flag.UNLIKELY_CHOICE)
    if total < 1 - _NOTABLE_LOSS - RESIDUE:
        flags.append(Flag.LOST_MASS)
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
