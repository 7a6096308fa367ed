"""The base of every backend that posts JSON: headers, optional fields, redaction and errors."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec

from jevoss import urls
from jevoss.backends.base import Backend, CallError
from jevoss.backends.http_errors import classify, is_page, retry_after, server_message
from jevoss.backends.optional_fields import Field, OptionalFields
from jevoss.backends.redaction import Redactor
from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH, Request, Usage, check_content, malformed, read_usage, strict_json
from jevoss.target import Secrets, Target
from jevoss.version import __version__

if TYPE_CHECKING:
    from jevoss.backends.http import Response

# A reply with no more brackets than this is too shallow to do harm, and is not examined.
_FEW_BRACKETS = 200
_encode = msgspec.json.Encoder().encode

T = TypeVar("T")


class HttpBackend(Backend):
    """A backend that posts JSON to the target's endpoint."""

    optional_fields: ClassVar[Mapping[str, Field]] = {}

    def __init__(self, target: Target) -> None:
        # Not at the top, so that reading what a class declares imports no HTTP library.
        from yarl import URL

        from jevoss.backends.http import Transport

        super().__init__(target)
        secrets = target.secrets or Secrets()
        self.url = URL(target.url or "")
        self.transport = Transport(target)
        self.headers = {
            "Content-Type": "application/json",
            "User-Agent": f"jevoss/{__version__}",
            **({"Authorization": f"Bearer {secrets.api_key}"} if secrets.api_key else {}),
            **secrets.headers,
        }
        self.extra = dict(target.extra)
        self.optional = OptionalFields(self.optional_fields, self.note)
        self._redactor = Redactor(secrets)

    async def open(self) -> Any:
        target = self.target
        if target.key_env and not (target.secrets and target.secrets.api_key):
            raise InputError(f'The target "{target.name}" needs a key for {self.url.host}. Set {target.key_env}.')
        if urls.is_masked(target.url):
            raise InputError(f"The endpoint {target.url} has a hidden part. Give the address in full.")
        return None

    async def post(self, request: Request, body: Mapping[str, Any], offered: Mapping[str, Any] | None = None) -> bytes:
        """The body of a successful reply, or a `CallError`. `offered` are the optional fields within `body`."""
        data, offered = _encode({**body, **self.extra} if self.extra else body), offered or {}
        response = await self.transport.exchange("POST", self.url, self.headers, data)
        try:
            reply = self._body(response, data)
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

    async def get(self, name: str) -> bytes:
        """The body of another resource beside the endpoint."""
        url = self.url.with_name(name, keep_query=True)
        return self._body(await self.transport.exchange("GET", url, self.headers, None), b"")

    def decode(self, body: bytes, shape: type[T], dialect: str) -> T:
        """A successful reply in the shape of its dialect."""
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError) as error:
            fault = malformed(body, f"is not {dialect}", self.usage_of)
            raise CallError.from_malformed(fault, self._detail(body, str(error))) from None

    def usage_of(self, reply: dict[str, Any]) -> Usage:
        """What a reply in this dialect says that its call used, however wrong the rest of it is."""
        return read_usage(reply)

    def _body(self, response: "Response", request: bytes) -> bytes:
        if not 200 <= response.status < 300:
            cause, message = classify(response.status, response.body, request)
            if cause == "denied":
                # With a fallback or several targets, the user must know which account to look at.
                source = f" ({self.target.key_env})" if self.target.key_env else ""
                message += f" for {brief(self.target.name)}{source}"
            detail = self._detail(response.body, response.body.decode(errors="replace"))
            raise CallError(cause, message, detail, retry_after(response.headers))
        body = strict_json(response.body)
        if _is_too_deep(body):
            fault = malformed(self._redactor.in_reply(body, request), "", self.usage_of)
            message = f"the reply is nested more than {MAX_DEPTH} levels deep"
            raise CallError("rejected", message, usage=fault.usage, model=fault.model)
        return self._redactor.in_reply(body, request)

    def _detail(self, body: bytes, otherwise: str) -> str:
        try:
            data = json.loads(body)
        except (ValueError, RecursionError):
            data = None
        detail = "an HTML page" if is_page(body) else server_message(data) or otherwise
        detail = self._redactor.in_message(detail[:4000])
        return brief(detail[:2000].encode(errors="backslashreplace").decode(), 300)

    async def close(self) -> None:
        await self.transport.close()


def _is_too_deep(body: bytes) -> bool:
    """A reply that only just decodes here would not decode where the stack is deeper, and spoil the run's log."""
    if len(body) > 2 * _FEW_BRACKETS and body.count(b"[") + body.count(b"{") > _FEW_BRACKETS:
        with suppress(msgspec.DecodeError, UnicodeError):  # The reader of the reply reports these.
            try:
                check_content([msgspec.json.decode(body)], "the reply")
            except (InputError, RecursionError):
                return True
    return False
