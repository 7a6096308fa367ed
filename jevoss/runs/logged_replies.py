"""The reply or the failure of a logged call. Only what jevoss reads is kept, since the rest may hold keys."""

import re
from typing import Any

import msgspec

from jevoss.backends.base import Cause, Failure
from jevoss.data.cells import Row, as_structure, as_text, is_blank, label_key
from jevoss.data.log_layout import ANSWER_PARTS, BrokenLineError
from jevoss.data.table import filled
from jevoss.protocol.types import ACTION, FLAGS, LABEL_ONLY, LEVEL, OTHER_MODELS, UNKNOWN_COUNTS

HIDDEN = "__REDACTED__"
"""What OpenInference writes in place of a request or a reply."""
LONE = ""
"""The id of an answer that was logged without one."""

_ANSWER_KEYS = frozenset(("type", "noul", "choice", "score", "probabilities"))
_KEPT_OF_ANSWER = _ANSWER_KEYS | {"confidence", "legend", "reason", "x_label_mass", "x_noul", ACTION, LABEL_ONLY, LEVEL}
_STATUS = re.compile(r"(?:^|HTTP\S* |[Ss]tatus\W{1,4}|[Cc]ode\W{1,4}|: |Error ['(]?)([45][0-9]{2})\b(?![.:][0-9])")
_EXCEPTION = re.compile(r"\b[A-Z][A-Za-z]{2,40}(?:Error|Exception|Timeout)\b")
_CAUSES: dict[int, Cause] = {401: "denied", 402: "denied", 403: "denied", 408: "timeout", 429: "limited"}
_CAUSES |= {503: "overloaded", 504: "timeout", 529: "overloaded"}
_NO_ERROR = ("", "none", "null", "false", "0", "ok")
_WHOLE, _NUMBERS = {int}, {int, float}


def outcome_of(parts: Row, options: list[str], was_asked: bool) -> Row | Failure:
    """A failure, or a reply whose "answers" are wire answers or bare ones. Raises `BrokenLineError`.

    A bare answer is a label or a number, or a list of a label and its probability.
    """
    response = parts["response"]
    body = response if type(response) is dict else {}
    answers = body.get("answers") or as_structure(parts.get("answers"))
    if type(answers) is dict and answers:
        answers = {name: _cleaned(answer) for name, answer in answers.items()}
    else:
        answer = _lone_answer(parts | body | {"answer": parts.get("answer")}, options)
        if answer is None:
            return _failure(parts, response) or _silence(parts, response, was_asked)
        # Applications log a default in place of the answer that they did not get.
        if (parts.get("error") or parts.get("status")) and (failure := _failure(parts, None)):
            return failure
        answers = {LONE: answer}
    reply: Row = {"answers": answers}
    for key in ("truncated", ACTION, FLAGS, OTHER_MODELS):
        if key in body:
            reply[key] = body[key]
    model, usage = body.get("model") or parts.get("model"), body.get("usage") or as_structure(parts.get("usage"))
    if type(model) is str:
        reply["model"] = model
    if type(usage) is dict:
        reply["usage"] = usage if _WHOLE.issuperset(map(type, usage.values())) else _counts(usage)
    return reply


def _lone_answer(parts: Row, options: list[str]) -> Any:
    """That of an entry which holds no whole reply, or None."""
    said = next((as_structure(parts[part]) for part in ANSWER_PARTS[:3] if not is_blank(parts.get(part))), None)
    shares = _number(as_structure(parts.get("probabilities")))
    if isinstance(said, list) or (isinstance(said, dict) and "label" in said):
        raise BrokenLineError("the answer is not a label, a probability or an object of probabilities")
    if type(shares) is list:
        names = as_structure(parts.get("options", options))
        if type(names) is not list or len(names) != len(shares):
            raise BrokenLineError("--options must list an option for each probability, or give the path of such a list")
        shares = {as_text(name, "an option"): share for name, share in zip(names, shares, strict=True)}
    if is_blank(shares) or isinstance(said, dict):
        return _cleaned(said)
    if type(shares) is not dict:
        if said is None:
            raise BrokenLineError("a single probability needs the chosen answer, which --answer names")
        return [said, shares]
    if said is None:
        return _cleaned({"probabilities": shares})
    chosen = as_text(said, "an answer")
    if chosen not in shares:
        chosen = next((option for option in shares if label_key(option) == label_key(chosen)), chosen)
    return _cleaned({"choice": chosen, "probabilities": shares})


def _cleaned(answer: Any) -> Any:
    """An object as a wire answer, with only the fields that are read. A label or a number stays."""
    if type(answer) is not dict:
        return None if type(answer) is list else answer
    if _ANSWER_KEYS.isdisjoint(answer):
        shares = {option: _number(share) for option, share in answer.items()}
        return {"probabilities": shares} if _NUMBERS.issuperset(map(type, shares.values())) else {}
    if not answer.keys() <= _KEPT_OF_ANSWER:
        answer = {key: part for key, part in answer.items() if key in _KEPT_OF_ANSWER}
    for key in ("noul", "score"):
        if key in answer:
            answer[key] = _number(answer[key])
    stated = answer.get("probabilities")
    if type(stated) is dict and not _NUMBERS.issuperset(map(type, stated.values())):
        answer["probabilities"] = {option: _number(share) for option, share in stated.items()}
    if LABEL_ONLY in answer:
        answer[LABEL_ONLY] = str(answer[LABEL_ONLY]).lower() == "true"
    return answer


def _number(value: Any) -> Any:
    """Tables, and some databases, keep numbers as text."""
    try:
        return float(value.replace(",", ".")) if type(value) is str else value
    except ValueError:
        return value


def _counts(usage: Row) -> Row:
    """Those values that are known numbers. A table writes a count as text, or as a decimal."""
    values = {key: _number(value) for key, value in usage.items() if f"'{key}'" not in str(usage.get(UNKNOWN_COUNTS))}
    return {key: int(x) if x % 1 == 0 else x for key, x in values.items() if type(x) in _NUMBERS}


def _failure(parts: Row, response: Any) -> Failure | None:
    """An error's text can quote a key or a state, so only its status or its type is kept."""
    body = response if type(response) is dict else {}
    given = [parts.get("error"), *map(body.get, ("error", "errors", "detail", "message"))]
    errors = [str(error)[:1000] for error in given if error and str(error).strip().lower() not in _NO_ERROR]
    statuses = [str(status) for status in (parts.get("status"), body.get("status"), body.get("status_code"))]
    text = " ".join([*errors, response[:1000] if type(response) is str and response[:1] != "{" else ""])
    if codes := [int(code) for each in (*statuses, text) for code in _STATUS.findall(each)]:
        return Failure(_CAUSES.get(codes[0], "rejected" if codes[0] < 500 else "broken"), f"HTTP {codes[0]}")
    if re.search(r"timed?[ _-]?out", text, re.IGNORECASE):
        return Failure("timeout", "a timeout")
    if exception := _EXCEPTION.search(text):
        return Failure("broken", exception[0])
    return Failure("broken", "an error") if errors or statuses[0].lower() in ("error", "failed", "failure") else None


def _silence(parts: Row, response: Any, was_asked: bool) -> Failure:
    """An entry with neither an answer nor an error is a failed call only if it shows that a decision was asked for."""
    if response == HIDDEN:
        raise BrokenLineError("the tracer hid the reply (hide_outputs)")
    if type(response) is str and response.startswith("{"):
        raise BrokenLineError("the reply is not valid JSON")
    has_empty_answers = type(response) is dict and "answers" in response
    if response and not has_empty_answers:
        raise BrokenLineError('the reply has no "answers"')
    # A flat table has an empty cell for the answer, beside other parts of the call. A footer has only one of those.
    is_flat = not parts.keys().isdisjoint(ANSWER_PARTS) and len(filled(parts.values())) > 1
    if not (was_asked or has_empty_answers or is_flat):
        raise BrokenLineError("no request and no reply; --where leaves out other rows")
    return Failure("broken", "no reply in the log")


def from_openai(request: Row, response: Any) -> tuple[Row, Any]:
    """A call to OpenAI's Decisions API, which lists its questions and its answers, in the wire format."""
    from jevoss.backends.openai import DecisionsReply

    try:
        listed = {each["name"]: each for each in request.get("questions", ())}
        questions = {name: _openai_question(each) for name, each in listed.items()}
        if type(response) is dict and type(response.get("answers")) is list:
            answers = msgspec.convert(response, DecisionsReply).wire_answers(questions)
            response = response | {"answers": answers}
    except (ValueError, TypeError, LookupError, AttributeError):
        raise BrokenLineError("its questions or answers are a list, but not that of OpenAI's Decisions API") from None
    # An input that is no text is a list of messages, which may hold images.
    state = request.get("input")
    return {"state": state, "questions": questions, "images": type(state) is list}, response


def _openai_question(listed: Row) -> Any:
    question = {"type": listed["type"], "instructions": listed["instructions"]}
    if listed["type"] == "choice":
        return question | {"criteria": {str(each["value"]): each.get("description") for each in listed["choices"]}}
    if listed["type"] == "score":
        return question | {"criteria": [each["label"] for each in listed["levels"]]}
    return question | {"type": "noul"}
