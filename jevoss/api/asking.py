"""One request."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from jevoss.api.blocking import blocking
from jevoss.api.targeting import resolve_target, with_request_fields
from jevoss.backends.calls import Slot
from jevoss.errors import RunError
from jevoss.protocol import Reply, Request
from jevoss.scheduler.client import Client
from jevoss.settings import FilePath, Settings, keywords, parse_settings
from jevoss.suites.request import read_request, request_from
from jevoss.target import Target
from jevoss.targets import TargetSpec


@keywords("ask")
async def ask_async(
    request: Mapping[str, Any] | FilePath, target: TargetSpec | None = None, **options: Any
) -> dict[str, Any]:
    """Send a request (a mapping, a finding, JSON text or a file), and return the reply as the server gave it."""
    _, body = await answer(*prepare_request(request, parse_settings("ask", options | {"target": target})))
    reply: dict[str, Any] = msgspec.json.decode(body)
    return reply


ask = blocking(ask_async)


def prepare_request(request: Mapping[str, Any] | FilePath, settings: Settings) -> tuple[Request, Target]:
    if isinstance(request, Mapping):
        checked, fields = request_from(request)
    else:
        checked, fields = read_request(os.fspath(request), encoding=settings.encoding)
    return checked, with_request_fields(resolve_target(settings), fields, settings)


async def answer(request: Request, target: Target) -> tuple[Reply, bytes]:
    """The checked reply and its body. Raises `RunError` when there is none."""
    client = Client(target)
    client.check(request)
    async with client.connected():
        outcome = await client.ask(request, Slot(0))
    if outcome.reply is None or outcome.body is None:
        raise RunError(f"{target.name} gave no answer: {outcome.failure}")
    return outcome.reply, outcome.body
