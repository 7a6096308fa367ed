"""One request, as `jevoss ask` and `--questions` take it."""

import sys
from collections.abc import Mapping
from typing import Any

from jevoss.errors import InputError
from jevoss.protocol import Question, Request, check_questions, check_request
from jevoss.text import ENCODING_HINT, MAX_TEXT, UTF8_ONLY, parse_json, read_text


def read_request(text_or_path: str, *, encoding: str | None = None) -> tuple[Request, dict[str, Any]]:
    """`request_from` a file, JSON text or standard input ("-")."""
    where, body = _read_body(text_or_path, encoding)
    try:
        return request_from(body)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def request_from(body: Any) -> tuple[Request, dict[str, Any]]:
    """The checked request in a body or a finding, and the body's other fields."""
    body = _unwrapped(body)
    return check_request(body), {key: value for key, value in body.items() if key not in Request.__struct_fields__}


def _unwrapped(body: Any) -> Any:
    """A finding holds its request under "request"."""
    wrapped = isinstance(body, Mapping) and "questions" not in body and isinstance(body.get("request"), Mapping)
    return body["request"] if wrapped else body


def read_questions(text_or_path: str) -> tuple[dict[str, Question], str | None, bool]:
    """The questions, language and abstain flag of a request. It needs no state, and may be the questions alone."""
    where, body = _read_body(text_or_path, None, UTF8_ONLY)
    body = _unwrapped(body)
    try:
        if isinstance(body, dict) and not body.keys() & {"state", "questions"}:
            return check_questions(body), None, False
        request = check_request(body | {"state": ""} if isinstance(body, dict) else body)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return request.questions, request.language, request.abstain


def is_json(text_or_path: str) -> bool:
    """Whether an argument is JSON itself, rather than the name of a file."""
    text = text_or_path.strip()
    return text.startswith(("{", "[")) and not text.lower().endswith(".json")


def _read_body(text_or_path: str, encoding: str | None, hint: str = ENCODING_HINT) -> tuple[str, Any]:
    if text_or_path == "-":
        where, text = "standard input", _read_input(encoding)
    elif is_json(text_or_path):
        where, text = "the request", text_or_path
    else:
        where, text = text_or_path, read_text(text_or_path, encoding, hint=hint)
    if not text.strip():
        raise InputError(f'{where} is empty; a request is a JSON object with "state" and "questions"')
    return where, parse_json(text, where)


def _read_input(encoding: str | None) -> str:
    data = sys.stdin.buffer.read(MAX_TEXT + 1)
    if len(data) > MAX_TEXT:
        raise InputError(f"standard input is too large: the limit is {MAX_TEXT:,} bytes")
    try:
        return data.decode(encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        raise InputError(f"standard input is not {encoding or 'UTF-8'} text. {ENCODING_HINT}") from None
