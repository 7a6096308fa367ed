"""The libraries that `Transport` sends with. Each is imported only by a target that uses it."""

from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

CONNECT_SECONDS = 10
# A server that serves one connection at a time turns to our second only once the first is closed.
IDLE_SECONDS = 3

Errors = tuple[type[Exception], ...]


class HttpClient(Protocol):
    """It keeps no cookies, follows no redirect, sends nothing twice and reads no proxy from the environment."""

    insecure: Errors
    unreachable: Errors
    broken: Errors

    def request(
        self, method: str, url: Any, headers: Mapping[str, str], body: bytes | None
    ) -> AbstractAsyncContextManager[Any]:
        """Gives the library's response, which has `status` and `headers`."""

    def read(self, response: Any) -> Awaitable[Any]:
        """The next bytes of the body, decompressed. Empty or None at its end."""

    async def close(self) -> None: ...
