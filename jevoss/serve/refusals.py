"""Errors in the shapes and with the statuses that Jev uses, so that its clients retry the right ones."""

import math
from typing import Any

import msgspec
from aiohttp import web

from jevoss.backends.calls import Failure

# Jev's name for a request that is too long. Clients test for it, so it is passed on as it came.
_TOO_LONG = "max_tokens_exceeded"
_UPSTREAM = {
    "rejected": (400, "api_usage_error"),
    # Not 5xx: a client would retry, and pay again for the same refusal.
    "unanswered": (424, "unanswered_error"),
    "limited": (429, "rate_limit_error"),
    "overloaded": (529, "overloaded_error"),
    "timeout": (504, "upstream_error"),
}


def json_response(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=msgspec.json.encode(data), status=status, headers=headers, content_type="application/json")


class RefusalError(Exception):
    """Ends a request with an error reply."""

    def __init__(
        self, status: int, message: str, kind: str = "api_usage_error", headers: dict[str, str] | None = None
    ) -> None:
        # A header that is not UTF-8 arrives with lone surrogates, which JSON cannot carry.
        self.message = message.encode(errors="backslashreplace").decode()
        super().__init__(self.message)
        self.status = status
        self.kind = kind
        self.headers = headers

    def detail(self) -> Any:
        return {"error_type": self.kind, "message": self.message}

    def response(self) -> web.Response:
        response = json_response({"detail": self.detail()}, self.status, self.headers)
        if self.status == 408:
            response.force_close()
        return response


def overloaded(message: str) -> RefusalError:
    return RefusalError(529, message, "overloaded_error", {"Retry-After": "1"})


class InvalidError(RefusalError):
    """The body is not a valid request."""

    def __init__(self, message: str, *place: str, kind: str = "value_error") -> None:
        super().__init__(422, message, kind)
        self.place = place

    def detail(self) -> Any:
        return [{"loc": ["body", *self.place], "msg": self.message, "type": self.kind}]


def from_failure(failure: Failure) -> RefusalError:
    """The refusal for a request that the target did not answer.

    A refused upstream key is 502, since a 401 would blame the caller's key. The upstream's own words are passed
    on only when they concern the request: others can name the account or quote part of its key.
    """
    status, kind = _UPSTREAM.get(failure.cause, (502, "upstream_error"))
    if failure.cause == "rejected" and failure.detail == _TOO_LONG:
        kind = _TOO_LONG
    said = str(failure) if failure.cause in ("rejected", "unanswered") else failure.message
    headers = {"Retry-After": str(math.ceil(failure.wait))} if failure.wait else None
    return RefusalError(status, f"from the model behind this server: {said}", kind, headers)
