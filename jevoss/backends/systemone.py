"""`POST /v1/systemone`: Jev and every compatible server."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from jevoss.backends import rewrites
from jevoss.backends.base import CallError, Sent
from jevoss.backends.http_backend import HttpBackend
from jevoss.backends.optional_fields import Field
from jevoss.protocol import Answer, Flag, MalformedReplyError, Request, read_reply
from jevoss.target import DEFAULT_ENDPOINT, Target, is_loopback
from jevoss.vendors import GATEWAYS, TYPESAFE, VERCEL

# Stands among the optional fields for all that `rewrites.in_plain_form` takes away. It is never sent.
_FULL_FORM = "full_form"
_NO_ABSTAIN = 'The server has no "abstain", so "unknown" was offered as an option, and any score was asked as a choice.'
_NO_REASONING = 'The server has no "reasoning" field, so the model answered without reasoning.'
_REASONING_IGNORED = 'The replies show no reasoning, so the server may ignore the "reasoning" field.'
_PLAIN_FORM = (
    "The server refused some questions as written, so they went with default instructions where they had none, "
    "descriptions as text, and simple ids."
)


class SystemOne(HttpBackend):
    route = "/systemone"
    default_endpoint = DEFAULT_ENDPOINT
    vendor = TYPESAFE
    forwards_fields = True
    # The loss of the first three is either harmless or noted in `send`.
    optional_fields: ClassVar = {
        "language": Field(None),
        "abstain": Field(None),
        "reasoning": Field(None),
        _FULL_FORM: Field(_PLAIN_FORM, words="instructions|criteria|descriptions?", blamed="last"),
    }

    @classmethod
    def price_provider(cls, target: Target) -> str | None:
        url = target.url or ""
        return "typesafe" if not is_loopback(url) and (TYPESAFE.serves(url) or VERCEL.serves(url)) else None

    @classmethod
    def listed_model(cls, target: Target) -> str:
        if cloudflare := (target.url or "").partition("?")[0].partition("/ai/run/")[2]:
            return cloudflare
        return "jev-latest" if target.model == "typesafe-ai/jev" else target.model.removeprefix("typesafe-ai/")

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # Hosted Jev refuses any field outside its schema, and no model behind these gateways reads ours.
        hosts = (TYPESAFE, *GATEWAYS)
        self._schema_only = target.vendor is TYPESAFE or any(host.serves(target.url or "") for host in hosts)
        self._reasoning = self.extra.pop("reasoning", target.reasoning)
        self._abstains: bool | None = None
        """Whether the server implements `abstain`. None until a reply has shown it."""
        # Cloudflare's route for other makers' models, such as Jev, takes the request under "input".
        self._nested = self.url.path.endswith("/ai/run")

    async def open(self) -> Any:
        await super().open()
        if self.url.name != "systemone":
            return None
        try:
            return msgspec.json.decode(await self.get("models"))
        except CallError as error:
            if error.cause == "unreachable":
                raise
        except (ValueError, RecursionError):
            pass
        return None  # Many servers have no such list.

    async def send(self, request: Request) -> Sent:
        abstain = request.abstain and bool(rewrites.abstaining(request))
        wanted: dict[str, Any] = {_FULL_FORM: True}
        if not self._schema_only:
            wanted["language"], wanted["reasoning"] = request.language or None, self._reasoning
            if abstain and self._abstains is not False:
                wanted["abstain"] = True
        offered = self.optional.offer(request, wanted)
        sent = request if offered.pop(_FULL_FORM, False) else rewrites.in_plain_form(request)
        if abstain and "abstain" not in offered:
            sent = rewrites.with_unknown_option(sent)
        body = {"model": self.target.model, "state": sent.state, "questions": sent.questions, **offered}
        if self._nested:
            body = {"model": body.pop("model"), "input": body}
        raw = await self.post(request, body, offered)
        if "abstain" in offered:
            self._check_abstains(raw, sent)
        elif abstain:
            self.note(_NO_ABSTAIN)
        if self._reasoning in ("on", "auto") and ("reasoning" not in offered or b'"reason' not in raw):
            self.note(_REASONING_IGNORED if "reasoning" in offered else _NO_REASONING)
        if sent is request or (reply := rewrites.restored(raw, sent, request)) is raw:
            return Sent(raw)
        return Sent(reply, raw)

    def suspects(self, request: Request, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        full = self.optional.offer(request, {_FULL_FORM: True})
        return {**offered, **full} if rewrites.in_plain_form(request) != request else offered

    def _check_abstains(self, raw: bytes, request: Request) -> None:
        """Most servers ignore a field that they do not know. The call is then made again, with a real option."""
        if self._abstains:
            return
        try:
            reply = read_reply(raw, request)
        except MalformedReplyError as error:
            raise CallError.from_malformed(error) from None
        given = [reply.answers[name] for name in rewrites.abstaining(request)]
        answers = [answer for answer in given if isinstance(answer, Answer)]
        if not answers:
            return
        # A bare label does not show which options the model had.
        self._abstains = Flag.ABSTAIN_IGNORED not in reply.flags and all(answer.probs for answer in answers)
        if not self._abstains:
            raise CallError("adjusted", 'the server ignores "abstain"', usage=reply.usage, model=reply.model)
