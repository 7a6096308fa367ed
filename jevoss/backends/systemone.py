"""`POST /v1/systemone`: Jev and every compatible server, and the forms of a request that limited servers take."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from jevoss.backends import prompt
from jevoss.backends.base import CallError, Sent
from jevoss.backends.http import Field, HttpBackend
from jevoss.protocol import Answer, Flag, Question, Request, labels, read_reply, write_reply
from jevoss.target import DEFAULT_ENDPOINT, Target, is_loopback
from jevoss.urls import GATEWAYS, TYPESAFE, VERCEL

# Stands among the optional fields for all that `in_plain_form` takes away. It is never sent.
_FULL_FORM = "full_form"
# Cloudflare's rule, which is the narrowest known.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")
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
        self._schema_only = any(vendor.serves(self.url) for vendor in (TYPESAFE, *GATEWAYS))
        self._reasoning = self.extra.pop("reasoning", target.reasoning)
        self._abstains: bool | None = None
        """Whether the server implements `abstain`. None until a reply has shown it."""
        # Cloudflare's route for other makers' models, such as Jev, takes the request under "input".
        self._nested = urlsplit(self.url).path.endswith("/ai/run")

    async def open(self) -> Any:
        await super().open()
        address, mark, query = self.url.partition("?")
        base, _, last = address.rpartition("/")
        if last != "systemone":
            return None
        try:
            response = await self.transport.exchange("GET", f"{base}/models{mark}{query}", self.headers, b"")
            return self.decode(self.body_of(response, b""), object, "a list of models")
        except CallError as error:
            if error.cause == "unreachable":
                raise
            return None  # Many servers have no such list.

    async def send(self, request: Request) -> Sent:
        abstain = request.abstain and bool(abstaining(request))
        wanted: dict[str, Any] = {_FULL_FORM: True}
        if not self._schema_only:
            wanted["language"], wanted["reasoning"] = request.language or None, self._reasoning
            if abstain and self._abstains is not False:
                wanted["abstain"] = True
        offered = self.optional.offer(request, wanted)
        sent = request if offered.pop(_FULL_FORM, False) else in_plain_form(request)
        if abstain and "abstain" not in offered:
            sent = with_unknown_option(sent)
        body = {"model": self.target.model, "state": sent.state, "questions": sent.questions, **offered}
        if self._nested:
            body = {"model": body.pop("model"), "input": body}
        raw = await self.post(request, body, offered)
        if "abstain" in offered and not self._abstains:
            self._check_abstains(raw, sent)
        if abstain and "abstain" not in offered:
            self.note(_NO_ABSTAIN)
        if self._reasoning in ("on", "auto") and ("reasoning" not in offered or b'"reason' not in raw):
            self.note(_REASONING_IGNORED if "reasoning" in offered else _NO_REASONING)
        reply = raw if sent is request else restored(raw, sent, request)
        return Sent(reply, None if reply is raw else raw)

    def suspects(self, request: Request, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        full = self.optional.offer(request, {_FULL_FORM: True})
        return {**offered, **full} if in_plain_form(request) != request else offered

    def _check_abstains(self, raw: bytes, request: Request) -> None:
        """Most servers ignore a field that they do not know. The call is then made again, with a real option."""
        reply = read_reply(raw, request)
        given = [reply.answers[name] for name in abstaining(request)]
        answers = [answer for answer in given if isinstance(answer, Answer)]
        if not answers:
            return
        # A bare label does not show which options the model had.
        self._abstains = Flag.ABSTAIN_IGNORED not in reply.flags and all(answer.probs for answer in answers)
        if not self._abstains:
            raise CallError("adjusted", 'the server ignores "abstain"', usage=reply.usage, model=reply.model)


def abstaining(request: Request) -> list[str]:
    """The questions to which `abstain` adds an option."""
    return [name for name, q in request.questions.items() if labels(q, request.abstain) != labels(q)]


def with_unknown_option(request: Request) -> Request:
    """For a server without `abstain`. A score becomes a choice, since `unknown` is no level of its scale."""
    questions = dict(request.questions)
    for name, question in questions.items():
        if question["type"] != "noul":
            questions[name] = question = question.copy()
            question["criteria"] = prompt.descriptions(question, abstain=True)
            question["type"] = "choice"
    return replace(request, questions=questions, abstain=False)


def in_plain_form(request: Request) -> Request:
    """With only what every known server takes: instructions, descriptions as text, and simple ids."""
    names = list(request.questions)
    if not all(map(_PLAIN_ID.fullmatch, names)):
        names = [f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:90]}.{n}" for n, name in enumerate(names)]
    return replace(request, questions=dict(zip(names, map(_plain_question, request.questions.values()), strict=True)))


def _plain_question(question: Question) -> Question:
    plain = Question(type=question["type"], instructions=question.get("instructions") or prompt.instructions(question))
    criteria: Any = question.get("criteria")
    if isinstance(criteria, list):
        plain["criteria"] = [prompt.as_text(level) for level in criteria]
    elif criteria is not None:
        described = {key: prompt.as_text(text) for key, text in criteria.items() if text is not None}
        plain["criteria"] = criteria | described if question["type"] == "choice" else described
    return plain


def restored(body: bytes, sent: Request, asked: Request) -> bytes:
    """The reply to `sent` as a reply to `asked`. Rewriting keeps the order of questions and of labels."""
    if _types(sent) == _types(asked):
        return body
    reply = read_reply(body, sent)
    return write_reply(replace(reply, answers=dict(zip(asked.questions, reply.answers.values(), strict=True))), asked)


def _types(request: Request) -> list[tuple[str, str]]:
    return [(name, question["type"]) for name, question in request.questions.items()]
