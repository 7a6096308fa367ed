"""aiohttp, for any address. It trusts the certificates that the rest of Python trusts."""

import socket
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager

import aiohttp
from yarl import URL

from jevoss.backends.http_clients import CONNECT_SECONDS, IDLE_SECONDS, Errors


class GeneralClient:
    insecure: Errors = (aiohttp.ClientSSLError,)
    unreachable: Errors = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
    broken: Errors = (aiohttp.ClientError, OSError)

    def __init__(self, proxy: str | None, ipv4: bool) -> None:
        self._proxy, self._family = proxy, socket.AF_INET if ipv4 else socket.AF_UNSPEC
        self._session: aiohttp.ClientSession | None = None

    def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        if self._session is None:  # It can only be made in a running event loop.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, family=self._family, keepalive_timeout=IDLE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                proxy=self._proxy,
            )
        return self._session.request(method, url, data=body, headers=headers, allow_redirects=False)

    def read(self, response: aiohttp.ClientResponse) -> Awaitable[bytes]:
        return response.content.readany()

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
