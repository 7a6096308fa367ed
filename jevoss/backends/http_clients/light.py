"""pyreqwest, for plain HTTP without a proxy. Against a nearby server, aiohttp would take a third of a run's CPU.

It is not used for TLS, where it refuses the usual self-signed certificate even when the user trusts that.
"""

from collections.abc import Awaitable, Mapping
from datetime import timedelta

from pyreqwest.bytes import Bytes
from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import ConnectError, ConnectTimeoutError, PyreqwestError
from pyreqwest.request import StreamRequest
from pyreqwest.response import Response
from yarl import URL

from jevoss.backends.http_clients import CONNECT_SECONDS, IDLE_SECONDS, Errors


class LightClient:
    insecure: Errors = ()
    unreachable: Errors = (ConnectError, ConnectTimeoutError)
    broken: Errors = (PyreqwestError,)

    def __init__(self) -> None:
        self._client = (
            ClientBuilder()
            .no_proxy()
            .follow_redirects(False)
            .connect_timeout(timedelta(seconds=CONNECT_SECONDS))
            .pool_idle_timeout(timedelta(seconds=IDLE_SECONDS))
            .build()
        )

    def request(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None) -> StreamRequest:
        request = self._client.request(method, str(url)).headers(headers)
        return (request if body is None else request.body_bytes(body)).build_streamed()

    def read(self, response: Response) -> Awaitable[Bytes | None]:
        return response.body_reader.read()

    async def close(self) -> None:
        await self._client.close()
