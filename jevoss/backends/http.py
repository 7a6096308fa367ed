"""The one HTTP path of every networked backend: bounded bodies, no redirects, errors sorted by cause."""

import json
import math
import socket
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec import Struct
from yarl import URL

from jevoss.backends.base import Backend, CallError, Cause
from jevoss.errors import brief
from jevoss.target import Secrets, Target, is_loopback
from jevoss.version import __version__

MAX_REPLY_BYTES = 16 * 2**20
CONNECT_SECONDS = 10
_OUT_OF_CREDIT = (b"insufficient_quota", b"enforced_spend_limit_reached", b"billing_error")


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
                connector=aiohttp.TCPConnector(limit=0, family=self._family),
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

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        secrets = target.secrets or Secrets()
        self.url = URL(target.endpoint or "")
        self.transport = Transport(target)
        self.headers = {
            "Content-Type": "application/json",
            "User-Agent": f"jevoss/{__version__}",
            **(self.key_headers(secrets.api_key) if secrets.api_key else {}),
            **secrets.headers,
        }
        self._secrets: list[str] = [s for s in (secrets.api_key, *secrets.headers.values()) if s]
        # A short dummy key could equal an option's name, and hiding that would corrupt the answer.
        self._long_secrets = [s.encode() for s in self._secrets if len(s) >= 12]

    def key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    async def post(self, body: bytes) -> bytes:
        """The body of a successful reply. Anything else is a `CallError`."""
        return await self.fetch("POST", self.url, body)

    async def fetch(self, method: str, url: URL, body: bytes | None = None) -> bytes:
        response = await self.transport.exchange(method, url, self.headers, body)
        if not 200 <= response.status < 300:
            raise self._error(response)
        received = response.body
        for secret in self._long_secrets:
            received = received.replace(secret, b"[hidden]")
        return received

    def _error(self, response: Response) -> CallError:
        status = response.status
        try:
            data = json.loads(response.body)
        except (ValueError, RecursionError):
            data = None
        page = response.body.lstrip()[:1] == b"<"
        detail = "an HTML page" if page else _message(data) or response.body.decode(errors="replace")
        for secret in self._secrets:
            detail = detail.replace(secret, "[hidden]")
        detail = brief(detail.encode(errors="backslashreplace").decode(), 300)
        message = f"HTTP {status}"
        cause: Cause = "rejected"
        if 300 <= status < 400:
            # Following it could carry the key and the data to another host.
            cause, message = "broken", f"HTTP {status}, a redirect, which jevoss never follows"
        elif status == 401 or (status == 403 and not page):
            # An HTML 403 is a firewall's objection to one item's content.
            cause, message = "denied", f"HTTP {status}, the key is missing or was refused"
        elif status == 402 or (status == 429 and any(code in response.body for code in _OUT_OF_CREDIT)):
            cause, message = "denied", f"HTTP {status}, the account has no credit left"
        elif status == 429:
            cause = "limited"
        elif status in (503, 529):
            cause = "overloaded"
        elif status == 408 or (status >= 500 and status != 501):
            cause = "broken"
        return CallError(cause, message, detail, retry_after(response.headers))

    async def close(self) -> None:
        await self.transport.close()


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
