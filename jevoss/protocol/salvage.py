"""Replies that are not clean JSON of the expected shape: what can be repaired, and what can still be learnt."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from jevoss.errors import brief
from jevoss.protocol.types import Usage

_KEYS_SHOWN = 8
_ESCAPE, _NAN, _INFINITY = b"\\NI"


class MalformedReplyError(ValueError):
    """The body is not a reply of the expected dialect."""

    def __init__(self, message: str, steady: bool, usage: Usage | None = None, model: str | None = None) -> None:
        super().__init__(message)
        self.steady = steady
        """Whether it is valid JSON of another shape, which a retry would only bring back again."""
        self.usage = usage
        """What the body says that the call used, if it says so."""
        self.model = model


def strict_json(body: bytes) -> bytes:
    """`body` without what lenient encoders write and JSON forbids: NaN, lone surrogates and invalid UTF-8.

    They turn up in fields that we do not use, such as an echo cut inside an emoji. Any other body comes back as it is.
    """
    # Looking for one byte is far quicker than decoding, and most replies have none of these.
    if body.isascii() and _ESCAPE not in body and _NAN not in body and _INFINITY not in body:
        return body
    try:
        msgspec.json.decode(body)
    except (ValueError, RecursionError):
        with suppress(ValueError, RecursionError):
            data = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
            return json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    return body


def unwrap(data: Any) -> Any:
    """The reply inside Cloudflare's envelope, which is `result` on one route and `result.result` on another."""
    while type(data) is dict and "answers" not in data and type(data.get("result")) is dict:
        data = data["result"]
    return data


def malformed(body: bytes, fault: str, usage_of: Callable[[dict[str, Any]], Usage]) -> MalformedReplyError:
    """The error for a successful response that cannot be used. `fault` completes "the reply ..."."""
    try:
        outer = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        data, steady, message = _salvage(body), False, "the reply is not valid JSON"
    else:
        data = unwrap(outer) if type(outer) is dict else {}
        # An empty or null body is how some proxies report a lost upstream, so it is worth a retry.
        steady = bool(outer) and not (_reports_error(outer) or _reports_error(data))
        keys = ", ".join(brief(key, 30) for key in list(data)[:_KEYS_SHOWN])
        message = f"the reply {fault} ({f'its keys are {keys}' if keys else 'it has no keys'})"
    try:
        usage = usage_of(data)
    except msgspec.ValidationError:
        usage = Usage()
    model = data.get("model")
    model = model.encode(errors="replace").decode() if type(model) is str else None
    return MalformedReplyError(message, steady, None if usage == Usage() else usage, model)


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
