"""The reply or the failure of a logged call. Only what jevoss reads is kept, since the rest may hold keys."""

import re
from typing import Any

from jevoss.backends.base import Cause
from jevoss.backends.calls import Failure
from jevoss.logs.entries import Entry, decoded
from jevoss.logs.layout import REPLY_PARTS
from jevoss.logs.problems import BrokenLineError
from jevoss.protocol.types import FLAGS, OTHER_MODELS
from jevoss.suites.tables.cells import as_structure

HIDDEN = "__REDACTED__"
"""What OpenInference writes in place of a request or a reply."""
LONE = ""
"""The id of an answer that was logged without one."""

_ENVELOPES = ("body", "json", "result", "data")
_ANSWER_VALUES = frozenset(("noul", "choice", "score", "probabilities"))
_ANSWER_KEYS = _ANSWER_VALUES | {"type"}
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
    if not answers:
        if response == HIDDEN:
            raise BrokenLineError("the tracer hid the reply")
        return _failure(parts, response, "no reply" if response is None else 'the reply has no "answers"')
    reply: Entry = {"answers": answers}
    if type(model := body.get("model") or parts.get("model")) is str:
        reply["model"] = model
    if type(usage := body.get("usage") or as_structure(parts.get("usage"))) is dict:
        reply["usage"] = {key: value for key, value in usage.items() if type(value) in (int, float, bool)}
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
    for source in (parts, body):
        if lone := {key: source[key] for key in ("noul", "choice", "probabilities") if source.get(key) is not None}:
            return {LONE: lone["noul"] if "noul" in lone else {k: structure(v) for k, v in lone.items()}}
    return None if (answer := structure(parts.get("answer"))) is None else {LONE: answer}


def as_answer(value: Any) -> Any:
    """A wire answer for an object of probabilities. Anything else stays."""
    if type(value) is dict and value and _ANSWER_KEYS.isdisjoint(value):
        numeric = all(type(share) in (int, float) for share in value.values())
        return {"probabilities": value} if numeric else {}
    return value


def _failure(parts: Entry, response: Any, otherwise: str) -> Failure:
    """An error's text can quote a key or a state, so only its status or its type is kept."""
    body = response if type(response) is dict else {}
    errors = [parts.get("error"), *(body.get(key) for key in ("error", "errors", "detail", "message"))]
    errors = [error for error in errors if error and str(error).strip().lower() not in _NO_ERROR]
    statuses = (parts.get("status"), body.get("status"), body.get("status_code"))
    text = " ".join(str(error)[:1000] for error in [*errors, *[response] * (type(response) is str)])
    codes = [code for each in statuses for code in re.findall(r"^([45][0-9]{2})\b", str(each))] + _STATUS.findall(text)
    if codes:
        code = int(codes[0])
        return Failure(_CAUSES.get(code, "rejected" if code < 500 else "broken"), f"HTTP {code}")
    if re.search(r"time(?:d)?[ _-]?out", text, re.I):
        return Failure("timeout", "a timeout")
    if errors or str(parts.get("status")).lower() in ("error", "failed", "failure"):
        return Failure("broken", match[0] if (match := _EXCEPTION.search(text)) else "an error")
    was_asked = any(part in parts for part in REPLY_PARTS) or parts.get("request") is not None
    if was_asked and (otherwise == "no reply" or response in ({}, "") or "answers" in body):
        return _NO_REPLY
    raise BrokenLineError(otherwise)
