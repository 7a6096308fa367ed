"""Taking a target's secrets out of what its server sends back, whole, cut short or escaped."""

import re
from base64 import b64decode
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec

from jevoss import urls
from jevoss.target import Secrets

HIDDEN = "[hidden]"
# Any stretch of a secret this long is hidden, because servers cut the keys that they quote.
_STRETCH = 12
# Hiding a key such as "x" would only garble messages, and one such as "type" would corrupt answers.
_SHORTEST_IN_MESSAGES = 4
_SHORTEST_IN_REPLIES = 8
# A name such as "probabilities" is the protocol's, even where a header's value happens to hold it.
_FIELD = re.compile(r"[a-z_]+")
_ESCAPE = re.compile(r'\\+(?:u00([2-7][0-9a-f])|([/"]))|%([2-7][0-9a-f])', re.I)


class Redactor:
    def __init__(self, secrets: Secrets) -> None:
        self._stretches = {
            text[start : start + _STRETCH]
            for text in _secret_texts(secrets)
            if len(text) >= _SHORTEST_IN_MESSAGES
            for start in range(max(len(text) - _STRETCH, 0) + 1)
        }

    def in_message(self, text: str) -> str:
        return _redact(text, self._stretches)

    def in_reply(self, reply: bytes, request: bytes) -> bytes:
        """`reply` with secrets hidden in its strings. One that holds none comes back byte for byte."""
        if not self._stretches:
            return reply
        text = reply.decode(errors="replace")
        spellings = "\n".join({text, _unescaped(text)})
        # A header's value that is in the request too may be an option's name, and is no secret.
        echoed = {
            stretch
            for stretch in self._stretches
            if stretch in spellings and len(stretch) >= _SHORTEST_IN_REPLIES and stretch.encode() not in request
        }
        if not echoed:
            return reply
        try:
            return msgspec.json.encode(_redact_value(msgspec.json.decode(reply), echoed))
        except (ValueError, RecursionError):
            return _redact(text, echoed).encode()


def _secret_texts(secrets: Secrets) -> set[str]:
    texts = {secrets.api_key or "", *urls.hidden_parts(secrets.url or "")}
    for value in secrets.headers.values():
        scheme, _, token = value.partition(" ")
        texts.add(token if scheme.lower() in ("bearer", "basic") else value)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = b64decode(token).decode().partition(":")
                texts.add(password or user)
    return texts


def _unescaped(text: str) -> str:
    """With ASCII as itself, where JSON or a URL has escaped it."""
    return _ESCAPE.sub(lambda match: match[2] or chr(int(match[1] or match[3], 16)), text)


def _redact(text: str, stretches: set[str]) -> str:
    text = _hide(text, stretches)
    plain = _unescaped(text)
    return _hide(plain, stretches) if any(stretch in plain for stretch in stretches) else text


def _hide(text: str, stretches: set[str]) -> str:
    """Stretches that overlap or touch become one `HIDDEN`."""
    characters = list(text)
    for stretch in stretches:
        for match in re.finditer(re.escape(stretch), text):
            characters[match.start() : match.end()] = [""] * len(stretch)
    return "".join("".join(run) if shown else HIDDEN for shown, run in groupby(characters, bool))


def _redact_value(value: Any, stretches: set[str]) -> Any:
    if isinstance(value, dict):
        return {
            key if _FIELD.fullmatch(key) else _redact(key, stretches): _redact_value(part, stretches)
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [_redact_value(part, stretches) for part in value]
    return _redact(value, stretches) if isinstance(value, str) else value
