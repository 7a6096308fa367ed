"""The one HTTP path of every networked backend: bounded bodies, no redirects, errors sorted by cause."""

import json
import math
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from jevoss.backends.base import Backend, CallError, Cause
from jevoss.backends.hiding import Hider
from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH, Usage, check_content, malformed, read_usage
from jevoss.target import Secrets, Target, is_loopback
from jevoss.version import __version__

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_SECONDS = 10
# A server that serves one connection at a time turns to our second only once the first is closed.
IDLE_SECONDS = 3
# A reply with no more brackets than this is too shallow to do harm, and is not examined.
_FEW_BRACKETS = 200
_OUT_OF_CREDIT = (b"insufficient_quota", b"enforced_spend_limit_reached", b"billing_error")
_LOW_BALANCE = "Your credit balance is too low"  # Anthropic says so with a 400.
_STRICT = re.compile(r"(unknown|extra|unexpected|additional|unrecogni[sz]ed) (field|input|propert|key)", re.I)
_encode = msgspec.json.Encoder().encode

T = TypeVar("T")


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Moves bytes. Tests of default addresses replace `exchange`.

    This is aiohttp itself, not httpx on an aiohttp transport, which takes three times the CPU a request.
    """

    def __init__(self, target: Target) -> None:
        self._family = socket.AF_INET if target.ipv4 else socket.AF_UNSPEC
        self._session: aiohttp.ClientSession | None = None
        # Looked up once: aiohttp's `trust_env` does it in a thread for every request, and reads ~/.netrc too.
        url = URL(target.endpoint or "")
        direct = is_loopback(target.endpoint) or proxy_bypass(url.host or "")
        self._proxy = None if direct else getproxies().get(url.scheme)

    async def exchange(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, family=self._family, keepalive_timeout=IDLE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                proxy=self._proxy,
            )
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                received = bytearray()
                while chunk := await response.content.readany():
                    received += chunk
                    if len(received) > MAX_REPLY_BYTES:
                        raise CallError("rejected", f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
                return Response(response.status, response.headers, bytes(received))
        except aiohttp.ClientSSLError as error:
            raise CallError("denied", f"no secure connection to {url.origin()}", str(error)) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise CallError("unreachable", f"nothing answers at {self._route(url)}") from None
        except (aiohttp.ClientError, OSError) as error:
            # The error's own text can hold the URL, or a proxy's password.
            raise CallError("broken", f"the connection broke ({type(error).__name__})") from None

    def _route(self, url: URL) -> str:
        return f"{url.origin()}{' (through the proxy set in the environment)' if self._proxy else ''}"

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


class HttpBackend(Backend):
    """A backend that posts JSON to `target.endpoint`."""

    together: tuple[tuple[str, ...], ...] = ()
    """Groups of optional fields: a server that refuses one of a group refuses them all."""
    unremarked: tuple[str, ...] = ()
    """Optional fields whose loss is not worth a note."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        secrets = target.secrets or Secrets()
        self.url = URL(target.endpoint or "")
        self.transport = Transport(target)
        self.headers = {
            "Content-Type": "application/json",
            "User-Agent": f"jevoss/{__version__}",
            **({"Authorization": f"Bearer {secrets.api_key}"} if secrets.api_key else {}),
            **secrets.headers,
        }
        self._hider = Hider(secrets)
        self._refused: set[tuple[str, str]] = set()

    async def open(self) -> Any:
        target = self.target
        if target.key_env and not (target.secrets and target.secrets.api_key):
            raise InputError(f"{self.url.host} needs a key. Set {target.key_env}, or give --api-key.")
        return None

    def offer(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `fields` that are set and have not been refused.

        Servers do not say which optional fields they take, so each is sent until it is refused.
        """
        return {k: v for k, v in fields.items() if v is not None and (k, repr(v)) not in self._refused}

    async def post(self, body: Mapping[str, Any], offered: Mapping[str, Any] | None = None) -> bytes:
        """The body of a successful reply. Anything else is a `CallError`. `offered` is what `offer` returned."""
        try:
            return await self.fetch("POST", self.url, _encode({**body, **self.target.extra}))
        except CallError as error:
            if error.cause == "rejected" and offered and self._withdraw(offered, error.detail):
                raise CallError("adjusted", error.message, error.detail) from None
            raise

    def _withdraw(self, offered: Mapping[str, Any], complaint: str) -> bool:
        # Only the first field named is at fault: what follows is often advice on what to send instead.
        if named := re.search(rf"\b({'|'.join(offered)})\b", complaint):
            fields = next((group for group in self.together if named[1] in group), (named[1],))
        else:
            fields = tuple(offered) if _STRICT.search(complaint) else ()
        for field in self.offer({field: offered.get(field) for field in fields}):
            self._refused.add((field, repr(offered[field])))
            if field not in self.unremarked:
                self.notes.append(f'The server refused the "{field}" field, so requests went without it.')
        return bool(fields)

    async def fetch(self, method: str, url: URL, body: bytes | None = None) -> bytes:
        response = await self.transport.exchange(method, url, self.headers, body)
        if not 200 <= response.status < 300:
            raise self._error(response)
        if _is_too_deep(response.body):
            billed = malformed(response.body, "", self.usage_of)
            message = f"the reply is nested more than {MAX_DEPTH} levels deep"
            raise CallError("rejected", message, usage=billed.usage, model=billed.model)
        return self._hider.in_reply(response.body, body or b"")

    def decode(self, body: bytes, shape: type[T], dialect: str) -> T:
        """A successful reply in the shape of its dialect."""
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError) as error:
            fault = malformed(body, f"is not {dialect}", self.usage_of)
            cause: Cause = "rejected" if fault.steady else "broken"
            raise CallError(cause, str(fault), self._detail(body, str(error)), None, fault.usage, fault.model) from None

    def usage_of(self, reply: dict[str, Any]) -> Usage:
        """What a reply in this dialect says that its call used, however wrong the rest of it is."""
        return read_usage(reply)

    def _detail(self, body: bytes, otherwise: str) -> str:
        try:
            data = json.loads(body)
        except (ValueError, RecursionError):
            data = None
        detail = "an HTML page" if _is_page(body) else _message(data) or otherwise
        detail = self._hider.in_message(detail[:4000])
        return brief(detail[:2000].encode(errors="backslashreplace").decode(), 300)

    def _error(self, response: Response) -> CallError:
        status, body = response.status, response.body
        detail = self._detail(body, body.decode(errors="replace"))
        cause, message = classify(status)
        if status == 403 and _is_page(body):
            cause, message = "rejected", "HTTP 403"  # A firewall's objection to one item's content.
        elif (status == 429 and any(code in body for code in _OUT_OF_CREDIT)) or detail.startswith(_LOW_BALANCE):
            cause, message = "denied", f"HTTP {status}, the account has no credit left"
        return CallError(cause, message, detail, retry_after(response.headers))

    async def close(self) -> None:
        await self.transport.close()


def classify(status: int) -> tuple[Cause, str]:
    """What a failing HTTP status means, and how to say it."""
    message = f"HTTP {status}"
    if 300 <= status < 400:
        # Following it could carry the key and the data to another host.
        return "broken", f"{message}, a redirect, which jevoss never follows"
    if status in (401, 403):
        return "denied", f"{message}, the key is missing or was refused"
    if status == 402:
        return "denied", f"{message}, the account has no credit left"
    if status in (404, 405):
        return "rejected", f"{message}, so the endpoint, the backend or the model may be wrong"
    if status == 429:
        return "limited", message
    if status in (503, 529):
        return "overloaded", message
    return "broken" if status == 408 or (status >= 500 and status != 501) else "rejected", message


def _is_too_deep(body: bytes) -> bool:
    """A reply that only just decodes here would not decode where the stack is deeper, and spoil the run's log."""
    if body.count(b"[") + body.count(b"{") > _FEW_BRACKETS:
        with suppress(msgspec.DecodeError, UnicodeError):  # Whoever reads the reply says so.
            try:
                check_content([msgspec.json.decode(body)], "the reply")
            except (InputError, RecursionError):
                return True
    return False


def _is_page(body: bytes) -> bool:
    return body.lstrip()[:1] == b"<"


def _message(data: Any) -> str:
    """The message in an error body, wherever the known servers put it."""
    if not isinstance(data, dict):
        return ""
    for key in ("error", "message", "detail", "errors"):
        value = data.get(key)
        parts = value[:5] if isinstance(value, list) else [value]
        if texts := [text for part in parts if (text := _part(part))]:
            return "; ".join(texts)
    return ""


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else ""
    text = part.get("message") or part.get("msg") or part.get("error_type")
    if not isinstance(text, str):
        return ""
    place = part.get("loc")
    steps = [str(step) for step in place if isinstance(step, str | int)] if isinstance(place, list) else []
    return f"{'.'.join(steps)}: {text}" if steps else text


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a server asked for, in seconds, or None when it gave none that is usable."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            wait = float(value) * unit
        except ValueError:
            try:
                wait = parsedate_to_datetime(value).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if 0 <= wait < math.inf:
            return wait
    return None
