"""Which requests are let in: who may call, and the limits on a body. Every call may spend the owner's money."""

import asyncio
import gzip
import hashlib
import hmac
import sys
import zlib
from io import BytesIO
from typing import Annotated, Any

import msgspec
from aiohttp import hdrs, web
from msgspec import Meta, Struct

from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH, Request, check_no_media, check_request
from jevoss.serve.replies import RefusalError
from jevoss.target import is_loopback

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Jev's own limit.
MAX_BODY_BYTES = 32 * 2**20
MAX_UPLOADING_BYTES = 32 * MAX_BODY_BYTES
# An upload has this many seconds, and one more for each `SLOWEST_UPLOAD` bytes that have arrived.
UPLOAD_SECONDS = 10.0
SLOWEST_UPLOAD = 100_000
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB"


def check_access(http: web.Request, key: str | None) -> None:
    headers = http.headers
    # A page in the owner's browser can reach loopback. "none" is an address typed by hand.
    if hdrs.ORIGIN in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise RefusalError(403, "requests from web pages are refused")
    if key is None:
        # A page can point its own domain at 127.0.0.1 (DNS rebinding). It cannot know a key.
        if not names_loopback(headers.get(hdrs.HOST, "")):
            message = "without a key this server answers only to localhost and loopback addresses; see --serve-key"
            raise RefusalError(403, message)
    elif http.path != "/health":
        scheme, _, given = headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(_digest(given.strip()), _digest(key)):
            message = "this server needs its own key, in the header Authorization: Bearer KEY"
            raise RefusalError(401, message, {"WWW-Authenticate": "Bearer"})


def _digest(key: str) -> bytes:
    """Digests are compared, so that the time taken does not tell the key's length."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


def names_loopback(host: str) -> bool:
    """For a host as a URL has it, with or without a port."""
    try:
        return is_loopback(f"//{host}") and set(host).isdisjoint("/@?#")
    except ValueError:
        return False


class Uploads:
    """Receives bodies, within limits on the time that one takes and the memory that all take."""

    def __init__(self) -> None:
        self._bytes = 0

    async def read(self, http: web.Request) -> bytes:
        # The other types are those that a web page may post without asking first.
        if http.content_type != "application/json":
            raise RefusalError(415, "send the header Content-Type: application/json")
        encoding = http.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
        if encoding not in ("identity", "zstd", "gzip"):
            raise RefusalError(415, f'Content-Encoding "{brief(encoding)}" is not supported; use zstd, gzip or none')
        if (http.content_length or 0) > MAX_BODY_BYTES:
            raise RefusalError(413, _TOO_LARGE)
        body = await self._receive(http)
        return body if encoding == "identity" else _unpack(body, encoding)

    async def _receive(self, http: web.Request) -> bytes:
        body, started = bytearray(), asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS) as deadline:
                async for chunk in http.content.iter_any():
                    body += chunk
                    self._bytes += len(chunk)
                    if len(body) > MAX_BODY_BYTES:
                        raise RefusalError(413, _TOO_LARGE)
                    if self._bytes > MAX_UPLOADING_BYTES:
                        raise RefusalError(529, "too many large requests are arriving at once", {"Retry-After": "1"})
                    deadline.reschedule(started + UPLOAD_SECONDS + len(body) / SLOWEST_UPLOAD)
            return bytes(body)
        except TimeoutError:
            raise RefusalError(408, "the body arrived too slowly") from None
        except (web.RequestPayloadError, ConnectionError):
            raise RefusalError(400, "the body did not arrive completely") from None
        finally:
            self._bytes -= len(body)


def _unpack(body: bytes, encoding: str) -> bytes:
    try:
        with zstd.open(BytesIO(body)) if encoding == "zstd" else gzip.open(BytesIO(body)) as file:
            unpacked = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise RefusalError(400, f"the body is not valid {encoding}") from None
    if len(unpacked) > MAX_BODY_BYTES:
        raise RefusalError(413, _TOO_LARGE)
    return unpacked


class _Limits(Struct):
    """What only a server asks of a request."""

    questions: Annotated[dict[str, Any], Meta(max_length=1024)] = {}
    coverage: Annotated[float, Meta(gt=0, le=1)] | None = None


def parse_request(body: bytes) -> tuple[Request, float | None]:
    """The request, and the coverage that it asks for. Raises `InputError`."""
    try:
        data = msgspec.json.decode(body)
        coverage = msgspec.convert(data, _Limits).coverage
    except RecursionError:
        raise InputError(f"the body is nested more than {MAX_DEPTH} levels deep") from None
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    except ValueError as error:
        raise RefusalError(422, f"the body is not valid JSON: {brief(error, 200)}", kind="json_invalid") from None
    check_no_media(data)
    return check_request(data), coverage
