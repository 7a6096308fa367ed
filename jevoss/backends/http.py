"""How every networked backend reaches its server: bounded bodies, no redirects, and one meaning for each failure."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from yarl import URL

from jevoss.backends.base import MAX_REPLY_BYTES, CallError
from jevoss.backends.http_clients import HttpClient
from jevoss.target import Target, is_loopback


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Moves bytes. Tests of default addresses replace `exchange`."""

    def __init__(self, target: Target) -> None:
        url = URL(target.endpoint or "")
        self._proxy = None if is_loopback(target.endpoint) else _proxy_for(url)
        self._client = _client_for(url, self._proxy, bool(target.ipv4))

    async def exchange(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        client = self._client
        try:
            async with client.request(method, url, headers, body) as response:
                received = bytearray()
                while chunk := await client.read(response):
                    received += chunk
                    if len(received) > MAX_REPLY_BYTES:
                        raise CallError("rejected", f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
                return Response(response.status, response.headers, bytes(received))
        except client.insecure as error:
            raise CallError("denied", f"no secure connection to {url.origin()}", str(error)) from None
        except client.unreachable:
            raise CallError("unreachable", f"nothing answers at {self._route(url)}") from None
        except client.broken as error:
            # The error's text can hold the URL, or a proxy's password.
            raise CallError("broken", f"the connection broke ({type(error).__name__})") from None

    def _route(self, url: URL) -> str:
        return f"{url.origin()}{' (through the proxy set in the environment)' if self._proxy else ''}"

    async def close(self) -> None:
        await self._client.close()


def _proxy_for(url: URL) -> str | None:
    """Looked up once: aiohttp's `trust_env` does it in a thread for every request, and reads ~/.netrc too."""
    from urllib.request import getproxies, proxy_bypass

    return None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)


def _client_for(url: URL, proxy: str | None, ipv4: bool) -> HttpClient:
    if url.scheme == "http" and not proxy and not ipv4:
        # It cannot start without its compiled part, without any certificates, or after a fork.
        with suppress(ImportError, ValueError, RuntimeError):
            from jevoss.backends.http_clients.light import LightClient

            return LightClient()
    from jevoss.backends.http_clients.general import GeneralClient

    return GeneralClient(proxy, ipv4)
