"""How every networked backend reaches its server: bounded bodies, no redirects, and no secret in what comes back."""

import json
import math
import os
import re
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import ConnectError, ConnectTimeoutError, PyreqwestError
from pyreqwest.http import Url

from jevoss import urls
from jevoss.backends.base import Backend, CallError, Cause
from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH, Request, check_content, malformed, strict_json
from jevoss.target import Secrets, Target, is_loopback
from jevoss.version import __version__

# Requests that must succeed without a field before it is dropped for good, when the refusal did not name it.
CONFIRMATIONS = 2
_TOO_LARGE = re.compile(r"too (long|large|many)|exceed|context (length|size|window)", re.I)
_Setting = tuple[str, str]
"""A field's name and the `repr` of its value. A server may take one value and refuse another."""
MAX_REPLY_BYTES = 16 * 2**20
CONNECT_TIMEOUT = timedelta(seconds=10)
# A server that serves one connection at a time turns to our second only once the first is closed.
IDLE_TIMEOUT = timedelta(seconds=3)
_IMPORTED_BY = os.getpid()
_TLS_FAULT = re.compile("certificate|corrupt message|fatal alert|peer is incompatible")
# A reply with no more brackets than this is too shallow to do harm, and is not examined.
_FEW_BRACKETS = 200
# Services report an empty account with 400, 403 or 429 too, which would otherwise be scored or retried.
_NO_CREDIT_SIGNS = (
    b"insufficient_quota",  # OpenAI
    b"billing_hard_limit_reached",
    b"billing_error",  # TypeSafe and Anthropic
    b"enforced_spend_limit_reached",
    b"credit balance is too low",
    b"reached your specified api usage limits",
    b"reached your specified workspace api usage limits",
    b"customer_verification_required",  # Vercel, without a payment card
    b"used up your daily free allocation",  # Cloudflare
)


HIDDEN = "[hidden]"
# Any stretch of a secret this long is hidden, because servers cut the keys that they quote.
_STRETCH = 12
# Hiding a key such as "x" would only garble messages, and one such as "type" would corrupt answers.
_SHORTEST_IN_MESSAGES = 4
_SHORTEST_IN_REPLIES = 8
# A name such as "probabilities" is the protocol's, even where a header's value happens to hold it.
_FIELD = re.compile(r"[a-z_]+")
_ESCAPE = re.compile(r'\\+(?:u00([2-7][0-9a-f])|([/"]))|%([2-7][0-9a-f])', re.I)

T = TypeVar("T")


class Field(NamedTuple):
    """How to treat an optional field."""

    note: str | None = 'The server refused the "{}" field, so requests went without it.'
    """What a report says once a request has gone without it."""
    words: str = ""
    """A pattern for what a refusal calls it, if not just its name. Fields with the same pattern go together."""
    blamed: Literal["first", "last", "never"] = "first"
    """Its turn to be left out after a refusal that names no field. Nearly every server takes one that never is."""


class OptionalFields:
    """A refused request is tried again without the suspected fields, while other requests still carry them.

    Only success without a field shows that it was at fault, so a request that is bad in itself drops nothing.
    """

    def __init__(self, fields: Mapping[str, Field], note: Callable[[str], None]) -> None:
        self._fields = fields
        self._note = note
        self._accepted: set[_Setting] = set()
        self._evidence: Counter[_Setting] = Counter()
        self._trials: dict[bytes, dict[_Setting, int]] = {}
        """For each refused request, the settings that it now goes without, and how much each would prove."""

    def offer(self, request: Request, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `wanted` that are set, and that the next attempt at `request` should carry."""
        trial, offered = self._trial(request), {}
        for name, value in wanted.items():
            setting = (name, repr(value))
            suspected = setting in trial or self._evidence[setting] >= CONFIRMATIONS
            if value is not None and (setting in self._accepted or not suspected):
                offered[name] = value
        return offered

    def refused(self, request: Request, offered: Mapping[str, Any], complaint: str) -> bool:
        """Take in a refusal of `offered`, and say whether another attempt would carry fewer fields."""
        untested = {setting: self._fields[setting[0]] for setting in _settings(offered) - self._accepted}
        mentions = {
            setting: match.start()
            for setting, field in untested.items()
            if (match := re.search(rf"\b({field.words or setting[0]})\b", complaint))
        }
        # Only the first mention counts. What follows is often advice on what to send.
        suspects = {setting: CONFIRMATIONS for setting, place in mentions.items() if place == min(mentions.values())}
        for turn in ("first", "last"):
            if not suspects and not _TOO_LARGE.search(complaint):
                suspects = {setting: 1 for setting, field in untested.items() if field.blamed == turn}
        key = msgspec.json.encode(request)
        trial = self._trials.pop(key, {})
        if suspects:
            self._trials[key] = trial | suspects
        return bool(suspects)

    def succeeded(self, request: Request, offered: Mapping[str, Any]) -> None:
        settings, trial = _settings(offered), self._trial(request)
        self._accepted |= settings
        if trial and settings.isdisjoint(trial):
            self._evidence.update(self._trials.pop(msgspec.json.encode(request)))
            for name, _ in sorted(trial):
                if note := self._fields[name].note:
                    self._note(note.format(name))

    def _trial(self, request: Request) -> dict[_Setting, int]:
        return self._trials.get(msgspec.json.encode(request), {}) if self._trials else {}


def _settings(fields: Mapping[str, Any]) -> set[_Setting]:
    return {(name, repr(value)) for name, value in fields.items()}


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Moves bytes to and from one server. Tests of default addresses replace `exchange`."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._address = urlsplit(target.endpoint or "")
        self._client: Client | None = None
        self._proxied = False

    def _connect(self) -> Client:
        builder = (
            ClientBuilder()
            .follow_redirects(False)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .local_address("0.0.0.0" if self._target.ipv4 else None)
            # A forked process cannot use its parent's runtime, so it takes the library's other one.
            .runtime_multithreaded(os.getpid() != _IMPORTED_BY)
        )
        if not is_loopback(self._target.endpoint):
            from urllib.request import getproxies, proxy_bypass

            # The client reads the proxy variables itself, but misses a port in NO_PROXY, and `*` for an IP address.
            is_set = bool(getproxies().keys() & {self._address.scheme, "all"})
            self._proxied = is_set and not proxy_bypass(self._address.netloc)
        if not self._proxied:
            # Direct, plain HTTP meets no certificate. This spares loading the system's, which a container may lack.
            builder = builder.no_proxy().danger_accept_invalid_certs(self._address.scheme == "http")
        return builder.build()

    async def exchange(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        try:
            self._client = self._client or self._connect()
        except (PyreqwestError, RuntimeError) as error:
            raise CallError("denied", "the HTTP client cannot start", _reason(error)) from None
        try:
            async with self._client.request(method, url).headers(headers).body_bytes(body).build_streamed() as response:
                received = bytearray()
                while chunk := await response.body_reader.read():
                    received += chunk
                    if len(received) > MAX_REPLY_BYTES:
                        raise CallError("rejected", f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
                return Response(response.status, response.headers, bytes(received))
        except (ConnectError, ConnectTimeoutError) as error:
            origin, reason = f"{self._address.scheme}://{self._address.netloc}", _reason(error)
            if _TLS_FAULT.search(reason):
                raise CallError("denied", f"no secure connection to {origin}", reason) from None
            if self._proxied:
                raise CallError("unreachable", f"nothing answers at {origin} (a proxy is set)", reason) from None
            raise CallError("unreachable", f"nothing answers at {origin}") from None
        except PyreqwestError as error:
            raise CallError("broken", f"the connection broke ({type(error).__name__})") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()
            self._client = None


def _reason(error: Any) -> str:
    """The innermost cause of a client's error. The outer ones quote the URL, which may hold a token."""
    causes = getattr(error, "details", {}).get("causes")
    return str(causes[-1]["message"] if causes else error.args[0])


class HttpBackend(Backend):
    """A backend that posts JSON to the target's endpoint."""

    optional_fields: ClassVar[Mapping[str, Field]] = {}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        secrets = target.secrets or Secrets()
        self.url = target.url or ""
        self.transport = Transport(target)
        self.headers = {"Content-Type": "application/json", "User-Agent": f"jevoss/{__version__}"}
        if secrets.api_key:
            self.headers["Authorization"] = f"Bearer {secrets.api_key}"
        self.headers |= secrets.headers
        self.extra = dict(target.extra)
        self.optional = OptionalFields(self.optional_fields, self.note)
        self._redactor = Redactor(secrets)

    async def open(self) -> Any:
        name, key_env = self.target.name, self.target.key_env
        if key_env and not self.target.api_key:
            raise InputError(f'The target "{name}" needs a key for {urlsplit(self.url).hostname}. Set {key_env}.')
        if urls.is_masked(self.url):
            raise InputError(f"The endpoint {self.url} has a hidden part. Give the address in full.")
        if not Url.is_valid(self.url):
            raise InputError(f"The endpoint {urls.masked(self.url)} has no valid host.")

    async def close(self) -> None:
        await self.transport.close()

    async def post(self, request: Request, body: dict[str, Any], offered: Mapping[str, Any]) -> bytes:
        """The body of a successful reply, or a `CallError`. `offered` are the optional fields within `body`."""
        data = msgspec.json.encode(body | self.extra)
        response = await self.transport.exchange("POST", self.url, self.headers, data)
        try:
            reply = self.body_of(response, data)
        except CallError as error:
            invalid = error.cause == "rejected" and response.status in (400, 422)
            if invalid and self.optional.refused(request, self.suspects(request, offered), error.detail):
                error.cause = "adjusted"
            raise
        self.optional.succeeded(request, offered)
        return reply

    def suspects(self, request: Request, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        """What a refused attempt could have gone without."""
        return offered

    def body_of(self, response: Response, sent: bytes) -> bytes:
        """The body of a successful response to `sent`, without our secrets."""
        if not 200 <= response.status < 300:
            cause, message = classify(response.status, response.body, sent)
            if cause == "denied":
                # With a fallback or several targets, the user must know which account to look at.
                source = f" ({self.target.key_env})" if self.target.key_env else ""
                message += f" for {brief(self.target.name)}{source}"
            detail = self._detail(response.body, response.body.decode(errors="replace"))
            raise CallError(cause, message, detail, retry_after(response.headers))
        body = self._redactor.in_reply(strict_json(response.body), sent)
        if _is_too_deep(body):
            message = f"the reply is nested more than {MAX_DEPTH} levels deep"
            raise replace(malformed(body, ""), cause="rejected", message=message)
        return body

    def decode(self, body: bytes, shape: type[T], dialect: str) -> T:
        """A successful reply in the shape of its dialect."""
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError) as error:
            raise malformed(body, f"is not {dialect}", self._detail(body, str(error))) from None

    def _detail(self, body: bytes, otherwise: str) -> str:
        detail = "an HTML page" if _is_page(body) else otherwise
        with suppress(ValueError, RecursionError):
            detail = _server_message(json.loads(body)) or detail
        detail = self._redactor.in_message(detail[:4000])
        return brief(detail.encode(errors="backslashreplace").decode(), 300)


def _is_too_deep(body: bytes) -> bool:
    """A reply that only just decodes here would not decode where the stack is deeper, and spoil the run's log."""
    try:
        if body.count(b"[") + body.count(b"{") > _FEW_BRACKETS:
            check_content([msgspec.json.decode(body)], "the reply")
    except (InputError, RecursionError):
        return True
    except ValueError:
        pass  # The reader of the reply reports broken JSON.
    return False


def classify(status: int, body: bytes, request: bytes = b"") -> tuple[Cause, str]:
    """The cause of a failing response to `request`, and how to say it."""
    message, said = f"HTTP {status}", body.lower()
    if 300 <= status < 400:
        # Following it could carry the key and the data to another host.
        return "broken", f"{message}, a redirect, which jevoss never follows"
    # An error may echo a state, and a state may well be about a low balance.
    if status == 402 or (status < 500 and any(s in said and s not in request.lower() for s in _NO_CREDIT_SIGNS)):
        return "denied", f"{message}, the account has no credit left or is at its spending limit"
    if status == 403 and (_is_page(body) or b"input was flagged" in said):
        return "rejected", message  # A firewall or a moderation filter objects to this item alone.
    if status in (401, 403):
        return "denied", f"{message}, the key is missing or was refused"
    if status in (404, 405):
        return "rejected", f"{message}, so the endpoint, the backend or the model may be wrong"
    if status == 429:
        return "limited", message
    if status in (503, 529):
        return "overloaded", message
    return "broken" if status == 408 or (status >= 500 and status != 501) else "rejected", message


def _is_page(body: bytes) -> bool:
    return body.lstrip()[:1] == b"<"


def _server_message(data: Any) -> str:
    """The message in an error body, wherever the known servers put it."""
    if isinstance(data, list):
        return "; ".join(filter(None, map(_server_message, data[:5])))
    if not isinstance(data, dict):
        return data if isinstance(data, str) else ""
    for key in ("error", "message", "detail", "errors", "msg", "error_type"):
        if message := _server_message(data.get(key)):
            path = data.get("loc")  # FastAPI names the field at fault.
            return f"{'.'.join(map(str, path))}: {message}" if isinstance(path, list) else message
    return ""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a server asked for, in seconds, or None when it gave none that is usable."""
    for name, read, per_second in (
        ("retry-after-ms", float, 1000),
        ("retry-after", float, 1),
        ("retry-after", _seconds_until, 1),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            wait = read(headers[name]) / per_second
            if 0 <= wait < math.inf:
                return wait
    return None


def _seconds_until(date: str) -> float:
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(date).timestamp() - time.time()


class Redactor:
    """Takes a target's secrets out of what its server sends back, whole, cut short or escaped."""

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
