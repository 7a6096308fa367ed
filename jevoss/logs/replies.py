"""The reply or the failure of a logged call. Only what jevoss reads is kept, since the rest may hold keys."""

import re
from contextlib import suppress
from typing import Any

from jevoss.backends.base import Cause
from jevoss.backends.calls import Failure
from jevoss.logs.entries import Entry, decoded
from jevoss.logs.layout import REPLY_PARTS
from jevoss.logs.problems import BrokenLineError
from jevoss.protocol.types import ACTION, FLAGS, LABEL_ONLY, LEVEL, OTHER_MODELS
from jevoss.suites.tables.cells import as_structure

HIDDEN = "__REDACTED__"
"""What OpenInference writes in place of a request or a reply."""
HID_THE_REPLY = "the tracer hid the reply"
LONE = ""
"""The id of an answer that was logged without one."""

_ENVELOPES = ("body", "json", "result", "data")
_ANSWER_VALUES = frozenset(("noul", "choice", "score", "probabilities"))
_ANSWER_KEYS = _ANSWER_VALUES | {"type"}
_KEPT_OF_ANSWER = _ANSWER_KEYS | {"confidence", "legend", "reason", "x_label_mass", "x_noul", ACTION, LABEL_ONLY, LEVEL}
_COUNT = frozenset([int])
_ALSO_KEPT = ("truncated", FLAGS, OTHER_MODELS)
_STATUS = re.compile(r"(?:^|HTTP\S* |[Ss]tatus\W{1,4}|[Cc]ode\W{1,4}|: |Error ['(]?)([45][0-9]{2})\b(?![.:][0-9])")
_EXCEPTION = re.compile(r"\b[A-Z][A-Za-z]{2,40}(?:Error|Exception|Timeout)\b")
_CAUSES: dict[int, Cause] = {401: "denied", 402: "denied", 403: "denied", 408: "timeout", 429: "limited"}
_CAUSES |= {503: "overloaded", 504: "timeout", 529: "overloaded"}
_NO_ERROR = ("", "none", "null", "false", "0", "ok")
_NO_REPLY = Failure("broken", "no reply in the log")


def structure(value: Any) -> Any:
    """JSON text as its value. Text that starts as an object and is none is a fault."""
    if type(value) is not str or not value.lstrip().startswith("{"):
        return value
    try:
        return decoded(value)
    except BrokenLineError:
        if type(printed := as_structure(value)) is dict:
            return printed
        raise


def unwrapped(value: Any, *wanted: str) -> Any:
    """The object with one of the `wanted` keys inside the record of an HTTP message, or else `value`."""
    inner = value = structure(value)
    for _ in range(3):
        if type(inner) is not dict:
            break
        if any(key in inner for key in wanted):
            return inner
        inner = structure(next((inner[key] for key in _ENVELOPES if key in inner), None))
    return value


def reply_in(parts: Entry) -> Entry | Failure:
    """A reply has "answers", each a wire answer or a bare value. Raises `BrokenLineError`."""
    response = parts.get("response")
    if type(response) is not dict or "answers" not in response:
        try:
            response = unwrapped(response, "answers")
        except BrokenLineError as error:
            return _failure(parts, None, f"in the reply, {error}")
    body = response if type(response) is dict else {}
    if type(answers := body.get("answers")) is not dict:
        answers = _answers_beside(parts, body)
        # Applications log a default in place of the answer that they did not get.
        if answers and LONE in answers and (failure := _named_failure(parts, None)):
            return failure
    if not answers:
        if response == HIDDEN:
            raise BrokenLineError(HID_THE_REPLY)
        return _failure(parts, response, "no reply" if response is None else 'the reply has no "answers"')
    reply: Entry = {"answers": answers}
    if type(model := body.get("model") or parts.get("model")) is str:
        reply["model"] = model
    if type(usage := body.get("usage") or as_structure(parts.get("usage"))) is dict:
        reply["usage"] = usage if _COUNT.issuperset(map(type, usage.values())) else _figures(usage)
        if "x_unknown" in usage and type(unknown := usage["x_unknown"]) is list:
            reply["usage"] = {key: value for key, value in reply["usage"].items() if key not in unknown}
    if len(body) > len(reply):
        reply |= {key: body[key] for key in _ALSO_KEPT if key in body}
    return reply


def _answers_beside(parts: Entry, body: Entry) -> Entry | None:
    """The answers of an entry that holds no whole reply."""
    if type(answers := structure(parts.get("answers"))) is dict:
        return answers
    if body and all(type(answer) is dict and not _ANSWER_VALUES.isdisjoint(answer) for answer in body.values()):
        return body
    answer = structure(parts.get("answer"))
    for source in (parts, body):
        if (noul := source.get("noul")) is not None:
            return {LONE: noul}
        if lone := {key: structure(source[key]) for key in ("choice", "probabilities") if source.get(key) is not None}:
            is_option = type(answer) is str and type(shares := lone.get("probabilities")) is dict and answer in shares
            return {LONE: {"choice": answer} | lone if is_option else lone}
    if type(answer) is list or (type(answer) is dict and "label" in answer):
        raise BrokenLineError("the answer is not a label, a probability or an object of probabilities")
    return None if answer is None else {LONE: answer}


def is_wire_answer(value: Any) -> bool:
    """Whether `as_answer` would change nothing, judged quickly."""
    if type(value) is not dict or "type" not in value or not value.keys() <= _KEPT_OF_ANSWER:
        return False
    shares = value.get("probabilities")
    first = next(iter(shares.values()), None) if type(shares) is dict else value.get("noul", value.get("score"))
    return type(first) is not str


def as_answer(value: Any) -> Any:
    """An object as a wire answer, with only the fields that are read. A label or a number stays."""
    if type(value) is not dict:
        return None if type(value) is list else value
    if _ANSWER_KEYS.isdisjoint(value):
        shares = {option: _number(share) for option, share in value.items()}
        return {"probabilities": shares} if shares and {int, float}.issuperset(map(type, shares.values())) else {}
    answer = {key: part for key, part in value.items() if key in _KEPT_OF_ANSWER}
    answer |= {key: _number(answer[key]) for key in ("noul", "score") if key in answer}
    if type(stated := answer.get("probabilities")) is dict:
        answer["probabilities"] = {option: _number(share) for option, share in stated.items()}
    if LABEL_ONLY in answer:
        answer[LABEL_ONLY] = str(answer[LABEL_ONLY]).lower() == "true"
    return answer


def _number(value: Any) -> Any:
    """Tables, and some databases, keep numbers as text."""
    with suppress(ValueError):
        return float(value.replace(",", ".")) if type(value) is str else value
    return value


def _figures(usage: Entry) -> Entry:
    """Those values that are numbers. A table writes a count as text, or as a decimal."""
    values = {key: _number(value) for key, value in usage.items()}
    values = {key: value for key, value in values.items() if type(value) in (int, float, bool)}
    return values | {key: int(value) for key, value in values.items() if type(value) is float and value.is_integer()}


def _errors(parts: Entry, response: Any) -> list[Any]:
    body = response if type(response) is dict else {}
    errors = [parts.get("error"), *(body.get(key) for key in ("error", "errors", "detail", "message"))]
    return [error for error in errors if error and str(error).strip().lower() not in _NO_ERROR]


def _named_failure(parts: Entry, response: Any) -> Failure | None:
    """An error's text can quote a key or a state, so only its status or its type is kept."""
    if response is None and not (parts.get("error") or parts.get("status")):
        return None
    body = response if type(response) is dict else {}
    statuses = (parts.get("status"), body.get("status"), body.get("status_code"))
    text = " ".join(str(error)[:1000] for error in [*_errors(parts, response), *[response] * (type(response) is str)])
    codes = [code for each in statuses for code in re.findall(r"^([45][0-9]{2})\b", str(each))] + _STATUS.findall(text)
    if codes:
        code = int(codes[0])
        return Failure(_CAUSES.get(code, "rejected" if code < 500 else "broken"), f"HTTP {code}")
    if re.search(r"time(?:d)?[ _-]?out", text, re.I):
        return Failure("timeout", "a timeout")
    return Failure("broken", match[0]) if (match := _EXCEPTION.search(text)) else None


def _failure(parts: Entry, response: Any, otherwise: str) -> Failure:
    if failure := _named_failure(parts, response):
        return failure
    if _errors(parts, response) or str(parts.get("status")).lower() in ("error", "failed", "failure"):
        return Failure("broken", "an error")
    was_asked = any(part in parts for part in REPLY_PARTS) or parts.get("request") is not None
    is_empty = response in ({}, "") or (type(response) is dict and "answers" in response)
    if was_asked and (otherwise == "no reply" or is_empty):
        return _NO_REPLY
    raise BrokenLineError(otherwise)
