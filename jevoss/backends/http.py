"""The HTTP client of every networked backend: bounded bodies and no redirects. Only this module imports aiohttp."""

import socket
from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

from msgspec import Struct
from yarl import URL

from jevoss.backends import certificates
from jevoss.backends.base import MAX_REPLY_BYTES, CallError
from jevoss.target import Target, is_loopback

with certificates.read_when_needed():
    import aiohttp

CONNECT_SECONDS = 10
# A server that serves one connection at a time turns to our second only once the first is closed.
IDLE_SECONDS = 3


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
        if url.scheme == "https" or self._proxy:
            certificates.read_now()  # Or it would count as the latency of the first call.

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
            # The error's text can hold the URL, or a proxy's password.
            raise CallError("broken", f"the connection broke ({type(error).__name__})") from None

    def _route(self, url: URL) -> str:
        return f"{url.origin()}{' (through the proxy set in the environment)' if self._proxy else ''}"

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
