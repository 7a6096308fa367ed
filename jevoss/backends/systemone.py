"""`POST /v1/systemone`: Jev and every compatible server."""

import re
from typing import Any

import msgspec

from jevoss.backends.base import CallError, Sent
from jevoss.backends.http import HttpBackend
from jevoss.protocol import Request
from jevoss.target import Target

_STRICT = re.compile(r"(unknown|extra|unexpected|additional|unrecogni[sz]ed) (field|input|propert|key)", re.I)
_encode = msgspec.json.Encoder().encode


class SystemOne(HttpBackend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # Servers do not say which optional fields they take, so each is sent until it is refused.
        self._refused: set[tuple[str, object]] = set()

    async def open(self) -> Any:
        if self.url.name != "systemone":
            return None
        try:
            return msgspec.json.decode(await self.fetch("GET", self.url.with_name("models", keep_query=True)))
        except CallError as error:
            if error.cause == "unreachable":
                raise
        except (ValueError, RecursionError):
            pass
        return None  # Many servers have no such list.

    async def send(self, request: Request) -> Sent:
        target = self.target
        wanted = (
            ("language", request.language),
            ("abstain", request.abstain),
            ("reasoning", target.reasoning),
        )
        optional = {key: value for key, value in wanted if value and (key, value) not in self._refused}
        body = {"model": target.model, "state": request.state, "questions": request.questions}
        try:
            return Sent(await self.post(_encode(body | optional | target.extra)))
        except CallError as error:
            if error.cause == "rejected" and self._drop_refused(optional, error.detail):
                raise CallError("adjusted", error.message, error.detail) from None
            raise

    def _drop_refused(self, optional: dict[str, Any], complaint: str) -> bool:
        named = [key for key in optional if re.search(rf"\b{key}\b", complaint)]
        dropped = named or (list(optional) if _STRICT.search(complaint) else [])
        for key in dropped:
            if (key, optional[key]) not in self._refused and key != "language":
                self.notes.append(f'The server refused the "{key}" field, so requests went without it.')
            self._refused.add((key, optional[key]))
        return bool(dropped)
