"""One request."""

import os
import warnings
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jevoss.api.blocking import blocking
from jevoss.api.project import with_project
from jevoss.api.targeting import resolve_target, with_request_fields
from jevoss.backends.calls import Slot
from jevoss.errors import RunError
from jevoss.policy.deciding import Policy, policy_for
from jevoss.protocol import Reply, Request, write_reply
from jevoss.scheduler.client import Client
from jevoss.settings import FilePath, Settings, keywords, parse_settings
from jevoss.suites.request import read_request, request_from
from jevoss.target import Target
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.results.probe import Finding


class Answered(NamedTuple):
    request: Request
    """The one whose options the answers are in."""
    reply: Reply
    body: bytes
    acted: Collection[str] | None = None
    """Under a policy, the questions that it acts on."""


@keywords("ask")
async def ask_async(
    request: Mapping[str, Any] | FilePath, target: TargetSpec | None = None, **options: Any
) -> dict[str, Any]:
    """Send a request (a mapping, a finding, JSON text or a file), and return the reply as the server gave it.

    With `policy`, the reply has the policy's answers, each with an "x_action".
    """
    settings = with_project("ask", None, parse_settings("ask", options | {"target": target})).settings
    checked, resolved = prepare_request(request, settings)
    answered = await answer(checked, resolved, policy := policy_for(settings.policy, resolved))
    for doubt in policy_warnings(policy, answered, resolved):
        warnings.warn(doubt, stacklevel=2)
    reply: dict[str, Any] = msgspec.json.decode(answered.body)
    return reply


ask = blocking(ask_async)


def prepare_request(request: Mapping[str, Any] | FilePath, settings: Settings) -> tuple[Request, Target]:
    if isinstance(request, Mapping):
        checked, fields = request_from(request)
    else:
        checked, fields = read_request(os.fspath(request), encoding=settings.encoding)
    return checked, with_request_fields(resolve_target(settings), fields, settings)


async def answer(request: Request, target: Target, policy: Policy | None, finding: "Finding | None" = None) -> Answered:
    """Raises `RunError` when there is no reply. `finding` is the one whose changed request this is."""
    if policy is None:
        return Answered(request, *await _send(request, target))
    baseline = finding and finding.baseline_request
    if finding and baseline and policy.reworded(baseline) == baseline:
        # It is a variant of the policy's questions, so it is sent as it is and mapped back, as in its run.
        reply, acted = policy.apply_changed(baseline, request, finding.aims, (await _send(request, target))[0])
        request = replace(baseline, questions={name: baseline.questions[name] for name in reply.answers})
    else:
        reply, acted = policy.apply_for(request, (await _send(policy.reworded(request), target))[0])
    return Answered(request, reply, write_reply(reply, request, acted), acted)


def policy_warnings(policy: Policy | None, answered: Answered, target: Target) -> list[str]:
    models = filter(None, [answered.reply.model])
    return [*map(str, policy.mismatches(models, [answered.request], target.mode))] if policy else []


async def _send(request: Request, target: Target) -> tuple[Reply, bytes]:
    client = Client(target)
    client.check(request)
    async with client.connected():
        outcome = await client.ask(request, Slot(0))
    if outcome.reply is None or outcome.body is None:
        raise RunError(f"{target.name} gave no answer: {outcome.failure}")
    return outcome.reply, outcome.body
