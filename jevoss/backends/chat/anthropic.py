"""Anthropic's Messages API, with the answer held to the options by a schema. It gives no probabilities."""

from typing import Any, ClassVar

from msgspec import Struct, convert, field

from jevoss.backends.base import CallShape, Sent
from jevoss.backends.chat import prompt, rewriting
from jevoss.backends.chat.claude import Claude, ClaudeUsage, effort, stopped
from jevoss.backends.http_backend import HttpBackend
from jevoss.backends.optional_fields import Field
from jevoss.protocol import Answer, NoAnswer, Request, Usage
from jevoss.target import Target
from jevoss.vendors import ANTHROPIC

VERSION = "2026-10-21"
# Thinking counts against `max_tokens`.
ANSWER_TOKENS = 1024
THINKING_TOKENS = 8192
_ALWAYS_THINKS = "claude-opus-5-5"


class _Block(Struct):
    type: str
    text: str = ""


class _StopDetails(Struct):
    category: str | None = None


class _Message(Struct):
    content: list[_Block]
    model: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: ClaudeUsage = field(default_factory=ClaudeUsage)


class Anthropic(Claude, HttpBackend):
    route = "/messages"
    vendor = ANTHROPIC
    call_shape = CallShape(0.8, 450, 40, copies=2)  # Each option is named again in the schema.
    optional_fields: ClassVar = {"thinking": Field(blamed="never"), "effort": Field(blamed="never")}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.headers.setdefault("Anthropic-Version", VERSION)
        self._effort = effort(target)
        self._thinking = None
        if target.thinks:
            self._thinking = {"type": "adaptive"}
        elif _ALWAYS_THINKS not in target.model:
            self._thinking = {"type": "disabled"}

    def output_limit(self, request: Request) -> int:
        silent = self.optional.offer(request, {"thinking": self._thinking}) == {"thinking": {"type": "disabled"}}
        writing = rewriting.output_limit(request) if isinstance(request, rewriting.RewriteRequest) else 0
        return int(self.target.extra.get("max_tokens", writing + (ANSWER_TOKENS if silent else THINKING_TOKENS)))

    def usage_of(self, reply: dict[str, Any]) -> Usage:
        return convert(reply.get("usage"), ClaudeUsage).total()

    async def send(self, request: Request) -> Sent:
        offered = self.optional.offer(request, {"thinking": self._thinking, "effort": self._effort})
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
            "output_config": output | ({"effort": self._effort} if "effort" in offered else {}),
        }
        if "thinking" in offered:
            body["thinking"] = self._thinking
        raw = await self.post(request, body, offered)
        message = self.decode(raw, _Message, "a Messages API reply")
        return Sent(prompt.reply(request, _answer(message, request), message.model, message.usage.total()), raw)


def _answer(message: _Message, request: Request) -> Answer | NoAnswer:
    if message.stop_reason != "end_turn":
        return stopped(message.stop_reason, message.stop_details.category if message.stop_details else None)
    return prompt.read_text("".join(block.text for block in message.content if block.type == "text"), request)
