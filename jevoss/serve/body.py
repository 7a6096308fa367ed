"""From an HTTP body to a checked request, within limits."""

import asyncio
import gzip
import sys
import zlib
from io import BytesIO
from typing import NamedTuple

import msgspec
from aiohttp import hdrs, web

from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH, Request, check_no_media, check_request
from jevoss.serve.refusals import InvalidError, RefusalError, overloaded

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Jev's own limit.
MAX_BODY_BYTES = 32 * 2**20
MAX_QUESTIONS = 1024
MAX_UPLOADING_BYTES = 32 * MAX_BODY_BYTES
# An upload has this many seconds, and one more for each `SLOWEST_UPLOAD` bytes that have arrived.
UPLOAD_SECONDS = 10.0
SLOWEST_UPLOAD = 100_000
# Below this, handing a compressed body to a thread costs more than unpacking it.
_SMALL_BYTES = 2**14
_ENCODINGS = ("identity", "zstd", "gzip")


class Asked(NamedTuple):
    request: Request
    coverage: float | None


class Uploads:
    """Receives bodies, within limits on the time that one takes and the memory that all take."""

    def __init__(self) -> None:
        self._bytes = 0

    async def receive(self, http: web.Request) -> bytes:
        body, started = bytearray(), asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS) as deadline:
                while chunk := await http.content.readany():
                    body += chunk
                    self._bytes += len(chunk)
                    if len(body) > MAX_BODY_BYTES:
                        raise _too_large()
                    if self._bytes > MAX_UPLOADING_BYTES:
                        raise overloaded("too many large requests are arriving at once")
                    deadline.reschedule(started + UPLOAD_SECONDS + len(body) / SLOWEST_UPLOAD)
            return bytes(body)
        except TimeoutError:
            raise RefusalError(408, "the body arrived too slowly") from None
        except (web.RequestPayloadError, ConnectionError):
            raise RefusalError(400, "the body did not arrive completely") from None
        finally:
            self._bytes -= len(body)


async def read_body(http: web.Request, uploads: Uploads) -> Asked:
    # The other types are those that a web page may post without asking first.
    if http.content_type != "application/json":
        raise RefusalError(415, "send the header Content-Type: application/json")
    encoding = http.headers.get(hdrs.CONTENT_ENCODING, "identity").strip().lower()
    if encoding not in _ENCODINGS:
        raise RefusalError(415, f'Content-Encoding "{brief(encoding)}" is not supported; use zstd, gzip or none')
    if (http.content_length or 0) > MAX_BODY_BYTES:
        raise _too_large()
    body = await uploads.receive(http)
    if encoding != "identity":
        small = len(body) <= _SMALL_BYTES
        body = _unpack(body, encoding) if small else await asyncio.to_thread(_unpack, body, encoding)
    return _parse(body)


def _too_large() -> RefusalError:
    return RefusalError(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")


def _unpack(body: bytes, encoding: str) -> bytes:
    try:
        with zstd.ZstdFile(BytesIO(body)) if encoding == "zstd" else gzip.GzipFile(fileobj=BytesIO(body)) as file:
            unpacked = bytearray()
            while chunk := file.read(2**16):
                unpacked += chunk
                if len(unpacked) > MAX_BODY_BYTES:
                    raise _too_large()
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise RefusalError(400, f"the body is not valid {encoding}") from None
    return bytes(unpacked)


def _parse(body: bytes) -> Asked:
    try:
        data = msgspec.json.decode(body)
    except RecursionError:
        raise InvalidError(f"the body is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise InvalidError(f"the body is not valid JSON: {brief(error, 200)}", kind="json_invalid") from None
    fields = data if isinstance(data, dict) else {}
    if isinstance(questions := fields.get("questions"), dict) and len(questions) > MAX_QUESTIONS:
        raise InvalidError(f"{len(questions):,} questions; the limit is {MAX_QUESTIONS:,}", "questions")
    coverage = fields.get("coverage")
    if coverage is not None and not (type(coverage) in (float, int) and 0 < coverage <= 1):
        raise InvalidError('"coverage" must be a number above 0 and up to 1, such as 0.9', "coverage")
    try:
        check_no_media(fields)
        return Asked(check_request(data), coverage)
    except InputError as error:
        raise InvalidError(str(error)) from None
