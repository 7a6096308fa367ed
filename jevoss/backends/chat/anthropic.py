"""Anthropic's Messages API, with the answer held to the options by a schema. It gives no probabilities."""

from typing import Any, ClassVar

from msgspec import Struct

from jevoss.backends.base import Backend, CallShape, Sent
from jevoss.backends.chat import prompt, rewriting
from jevoss.backends.http import HttpBackend
from jevoss.backends.optional_fields import Field
from jevoss.errors import brief
from jevoss.protocol import NoAnswer, Request, read_usage
from jevoss.target import Target
from jevoss.vendors import ANTHROPIC

VERSION = "2026-10-21"
# Thinking counts against `max_tokens`.
ANSWER_TOKENS = 1024
THINKING_TOKENS = 8192
_NO_THINKING = {"type": "disabled"}
_ALWAYS_THINKS = "claude-opus-5-5"
_STOPS = {
    "refusal": prompt.REFUSED,
    "max_tokens": prompt.CUT_OFF,
    "model_context_window_exceeded": "the reply was cut off at the end of the model's context",
    "schema_enforcement_failed": "the model's reply did not fit the schema",
}


class Claude(Backend):
    """What the API and the `claude` program have in common."""

    default_model = "claude-haiku-5-5"
    named_by_model = True
    family = "claude"
    gives_probabilities = False
    one_question = True
    rewrites = True

    @classmethod
    def price_provider(cls, target: Target) -> str:
        return "anthropic"

    @classmethod
    def may_think(cls, target: Target) -> bool:
        """Of Claude 5.5, only Haiku is known to do without."""
        return target.thinks or "haiku" not in target.model.lower()


def effort(target: Target) -> str:
    return {"on": "high", "auto": "medium"}.get(target.reasoning or "", "low")


def stopped(reason: str | None) -> NoAnswer:
    """Why there is no answer, from a `stop_reason`."""
    return NoAnswer(_STOPS.get(reason or "", f"the model stopped without an answer ({brief(reason, 40)})"))


class _Block(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    content: list[_Block]
    model: str | None = None
    stop_reason: str | None = None
    usage: Any = None


class Anthropic(Claude, HttpBackend):
    route = "/messages"
    vendor = ANTHROPIC
    call_shape = CallShape(0.8, 450, 40, copies=2)  # Each option is named again in the schema.
    optional_fields: ClassVar = {"thinking": Field(blamed="never"), "effort": Field(blamed="never")}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.headers.setdefault("Anthropic-Version", VERSION)
        self._settings: dict[str, Any] = {"effort": effort(target)}
        if target.thinks or _ALWAYS_THINKS not in target.model:
            self._settings["thinking"] = {"type": "adaptive"} if target.thinks else _NO_THINKING

    def output_limit(self, request: Request) -> int:
        silent = self.optional.offer(request, self._settings).get("thinking") == _NO_THINKING
        writing = rewriting.output_limit(request) if isinstance(request, rewriting.RewriteRequest) else 0
        return int(self.target.extra.get("max_tokens", writing + (ANSWER_TOKENS if silent else THINKING_TOKENS)))

    async def send(self, request: Request) -> Sent:
        offered = self.optional.offer(request, self._settings)
        text = prompt.build(request)
        content = [
            {"type": "text", "text": text.question, "cache_control": {"type": "ephemeral"}},
            {"type": "text", "text": text.state},
        ]
        output = {"format": {"type": "json_schema", "schema": prompt.schema(request)}}
        body = {
            "model": self.target.model,
            "max_tokens": self.output_limit(request),
            "system": prompt.system(request),
            "messages": [{"role": "user", "content": content}],
            "output_config": output | ({"effort": offered["effort"]} if "effort" in offered else {}),
        }
        if "thinking" in offered:
            body["thinking"] = offered["thinking"]
        raw = await self.post(request, body, offered)
        message = self.decode(raw, _Message, "a Messages API reply")
        usage = read_usage({"usage": message.usage})
        return Sent(prompt.reply(request, _answer(message, request), message.model, usage), raw)


def _answer(message: _Message, request: Request) -> prompt.Said:
    if message.stop_reason != "end_turn":
        return stopped(message.stop_reason)
    return prompt.read_text("".join(block.text for block in message.content if block.type == "text"), request)
