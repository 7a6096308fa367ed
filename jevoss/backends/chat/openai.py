"""`POST /v1/chat/completions`: llama.cpp, vLLM, Ollama, OpenAI and the many that copy it."""

import re
from typing import Any, ClassVar

from msgspec import Struct

from jevoss.backends.base import CallError, CallShape, Sent
from jevoss.backends.chat import logprobs, prompt, rewriting
from jevoss.backends.http import HttpBackend
from jevoss.backends.optional_fields import Field
from jevoss.errors import InputError, brief
from jevoss.protocol import NoAnswer, Request, labels, read_usage
from jevoss.target import Target
from jevoss.vendors import OPENAI

ANSWER_TOKENS = 256
THINKING_TOKENS = 4096
# OpenAI's newer models refuse a limit of one token, and list at most five tokens.
FIRST_TOKEN_ROOM = 16
FEW_LISTED = 5
_OPENAI_MODEL = re.compile(r"(openai/)?(gpt-\d|o\d)")
_FEW_LISTED = f"The server lists only {FEW_LISTED} tokens, so the probabilities of less likely options are estimates."
_OPEN_SERVER_FIELDS = ("top_k", "min_p", "chat_template_kwargs")
_EFFORT = {"on": "medium", "auto": None}
_STOPS = {"length": prompt.CUT_OFF, "content_filter": "a content filter stopped the reply"}


class _Token(Struct):
    token: str
    logprob: float | None = None  # llama.cpp writes minus infinity as null.
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(Struct):
    content: list[_Token] | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Completion(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: Any = None


class OpenAIChat(HttpBackend):
    route = "/chat/completions"
    vendor = OPENAI
    default_model = ""  # Left out of requests: llama.cpp and vLLM then use the model that they loaded.
    named_by_model = True
    modes = (*HttpBackend.modes, "logprobs")
    gives_probabilities = False
    one_question = True
    rewrites = True
    call_shape = CallShape(1.5, 250, 40, copies=2)  # Each option is named again in the schema.
    optional_fields: ClassVar = {
        "temperature": Field(words="temperature|top_p", blamed="never"),
        "top_p": Field(None, words="temperature|top_p", blamed="never"),
        "max_tokens": Field(None, blamed="never"),
        "top_logprobs": Field(None, blamed="never"),
        "reasoning_effort": Field(words="reasoning_effort|support thinking|think value"),  # Ollama's words.
        **dict.fromkeys(_OPEN_SERVER_FIELDS, Field(None, words="|".join(_OPEN_SERVER_FIELDS))),
    }

    @classmethod
    def price_provider(cls, target: Target) -> str | None:
        # OpenAI's open-weight models are the ones that people serve themselves.
        return "openai" if OPENAI.serves(target.url or "") and "gpt-oss" not in target.model else None

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._logprobs = target.mode == "logprobs"
        # Votes estimate the model's distribution only if nothing sharpens or trims it, and servers do by default.
        untrimmed = target.mode in ("sampled", "logprobs")
        self._settings: dict[str, Any] = {"temperature": 1, "top_p": 1} if untrimmed else {"temperature": 0}
        self._settings["reasoning_effort"] = _EFFORT.get(target.reasoning or "", "none")
        if self._logprobs and not re.match(r"(openai/)?gpt-5", target.model):
            self._settings["top_logprobs"] = logprobs.TOP
        if not _OPENAI_MODEL.match(target.model):
            # Every open server knows the old name of the limit, and OpenAI's newer models take only the new one.
            self._settings["max_tokens"] = True
            # SGLang refuses a top_k of 0. All three of it, vLLM and llama.cpp read -1 as no cut.
            if untrimmed:
                self._settings |= {"top_k": -1, "min_p": 0}
            if target.reasoning != "auto":
                self._settings["chat_template_kwargs"] = {"enable_thinking": target.thinks}

    def check(self, request: Request) -> None:
        for name, question in request.questions.items():
            if self._logprobs and (count := len(labels(question, request.abstain))) > logprobs.TOP:
                raise InputError(
                    f'Question "{brief(name)}" has {count} options, and servers list the probabilities of only '
                    f"{logprobs.TOP} tokens. Use --mode sampled or shuffled."
                )

    def output_limit(self, request: Request) -> int:
        offered = self.optional.offer(request, self._settings)
        if given := self.extra.get("max_completion_tokens") or self.extra.get("max_tokens"):
            return int(given)
        if isinstance(request, rewriting.RewriteRequest):
            return rewriting.output_limit(request)
        if self._logprobs:
            return 1 if "max_tokens" in offered else FIRST_TOKEN_ROOM
        return THINKING_TOKENS if self.target.thinks or "reasoning_effort" not in offered else ANSWER_TOKENS

    async def send(self, request: Request) -> Sent:
        offered = self.optional.offer(request, self._settings)
        if self._logprobs:
            text = prompt.build(request, logprobs.tokens_for(request))
            body: dict[str, Any] = {"logprobs": True, "top_logprobs": FEW_LISTED}
            if "top_logprobs" not in offered and len(prompt.options_of(request)) > FEW_LISTED:
                self.note(_FEW_LISTED)
        else:
            text = prompt.build(request)
            schema = {"name": prompt.FIELD, "strict": True, "schema": prompt.schema(request)}
            body = {"response_format": {"type": "json_schema", "json_schema": schema}}
        if self.target.model:
            body["model"] = self.target.model
        body["messages"] = [
            {"role": "system", "content": prompt.system(request)},
            {"role": "user", "content": text.text()},
        ]
        limit = {"max_tokens" if "max_tokens" in offered else "max_completion_tokens": self.output_limit(request)}
        raw = await self.post(request, body | offered | limit, offered)
        completion = self.decode(raw, _Completion, "a chat completion")
        usage = read_usage({"usage": completion.usage})
        if not completion.choices:  # Gateways send this when their upstream fails.
            raise CallError("broken", "the reply has no choices", usage=usage, model=completion.model)
        return Sent(prompt.reply(request, self._answer(completion.choices[0], request), completion.model, usage), raw)

    def _answer(self, choice: _Choice, request: Request) -> prompt.Said:
        if choice.message.refusal:
            return NoAnswer(prompt.REFUSED)
        # Mode logprobs reads only the first token, so its reply may end at the limit.
        if choice.finish_reason in _STOPS and not (self._logprobs and choice.finish_reason == "length"):
            return NoAnswer(_STOPS[choice.finish_reason])
        if not self._logprobs:
            return prompt.read_text(choice.message.content or "", request)
        written = choice.logprobs.content if choice.logprobs else None
        if not written or not written[0].top_logprobs:
            return NoAnswer("the server returned no token probabilities; try --mode sampled")
        return logprobs.read(((entry.token, entry.logprob) for entry in written[0].top_logprobs), request)
