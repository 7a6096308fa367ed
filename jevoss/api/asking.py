"""One request."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

import msgspec
from msgspec.structs import replace

from jevoss.api.blocking import blocking
from jevoss.api.options import FilePath
from jevoss.backends.calls import Slot
from jevoss.errors import RunError
from jevoss.protocol import Reply, Request
from jevoss.runs.engine import Engine
from jevoss.suites.request import read_request, request_from
from jevoss.target import DEFAULT_MODEL, Target
from jevoss.targets import TargetOptions, TargetSpec, resolve


async def ask_async(
    request: Mapping[str, Any] | FilePath, target: TargetSpec | None = None, **options: Unpack[TargetOptions]
) -> dict[str, Any]:
    """Send a request (a mapping, a finding, JSON text or a file), and return the reply as the server gave it."""
    _, body = await answer(*prepare_request(request, target, options))
    reply: dict[str, Any] = msgspec.json.decode(body)
    return reply


ask = blocking(ask_async)


def prepare_request(
    request: Mapping[str, Any] | FilePath,
    spec: TargetSpec | None,
    options: Mapping[str, Any],
    encoding: str | None = None,
) -> tuple[Request, Target]:
    """The request's own `model` and further fields apply unless an option or a named target says otherwise."""
    if isinstance(request, Mapping):
        checked, others = request_from(request)
    else:
        checked, others = read_request(os.fspath(request), encoding=encoding)
    target = resolve(spec, **options)
    model = others.pop("model", None)
    if target.backend != "systemone":
        return checked, target
    if isinstance(model, str) and target.model == DEFAULT_MODEL and not options.get("model"):
        target = replace(target, model=model)
    if target.reasoning is not None:
        others.pop("reasoning", None)
    return checked, replace(target, extra=others | target.extra)


async def answer(request: Request, target: Target) -> tuple[Reply, bytes]:
    """The checked reply and its body. Raises `RunError` when there is none."""
    engine = Engine(target)
    engine.check(request)
    async with engine:
        outcome = await engine.ask(request, Slot(0))
    if outcome.reply is None or outcome.body is None:
        raise RunError(f"{target.name} gave no answer: {outcome.failure}")
    return outcome.reply, outcome.body
