"""`POST /v1/systemone`: Jev and every compatible server."""

from typing import Any

import msgspec

from jevoss.backends.base import CallError, Sent
from jevoss.backends.http import HttpBackend
from jevoss.protocol import Request


class SystemOne(HttpBackend):
    unremarked = ("language",)

    async def open(self) -> Any:
        await super().open()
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
        offered = self.offer(
            {"language": request.language or None, "abstain": request.abstain or None, "reasoning": target.reasoning}
        )
        body = {"model": target.model, "state": request.state, "questions": request.questions, **offered}
        return Sent(await self.post(body, offered))
