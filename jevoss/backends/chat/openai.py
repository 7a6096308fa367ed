"""`POST /v1/chat/completions`: llama.cpp, vLLM, Ollama, OpenAI and the many that copy it."""

import re
from typing import Any

from msgspec import Struct, convert

from jevoss.backends import logprobs, prompt
from jevoss.backends.base import CallError, Sent
from jevoss.backends.http import HttpBackend
from jevoss.errors import InputError, brief
from jevoss.protocol import Answer, NoAnswer, Request, Usage, labels
from jevoss.target import Target

ANSWER_TOKENS = 256
THINKING_TOKENS = 4096
_OPENAI_MODEL = re.compile(r"(openai/)?(gpt-\d|o\d)")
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


class CacheDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: CacheDetails | None = None
    cost: Any = None  # OpenRouter's is a number, and others' is not.

    def total(self) -> Usage:
        cache = self.prompt_tokens_details or CacheDetails()
        cost = self.cost if type(self.cost) in (int, float) else None
        return Usage(self.prompt_tokens, self.completion_tokens, cache.cached_tokens, cache.cache_write_tokens, cost)


class _Completion(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class OpenAIChat(HttpBackend):
    one_question = True
    together = (("temperature", "top_p"), ("top_k", "min_p", "chat_template_kwargs"))
    unremarked = ("top_p", "top_k", "min_p", "chat_template_kwargs", "max_tokens")

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._logprobs = target.mode == "logprobs"
        self._by_openai = bool(_OPENAI_MODEL.match(target.model))
        # Votes estimate the model's own distribution only if nothing sharpens or trims it, and servers do by default.
        untrimmed = target.mode in ("sampled", "logprobs")
        self._settings: dict[str, Any] = {"temperature": 1, "top_p": 1} if untrimmed else {"temperature": 0}
        self._settings["reasoning_effort"] = _EFFORT.get(target.reasoning or "", "none")
        if not self._by_openai:
            self._settings |= {"top_k": 0, "min_p": 0} if untrimmed else {}
            if target.reasoning != "auto":
                self._settings["chat_template_kwargs"] = {"enable_thinking": target.thinks}

    def check(self, request: Request) -> None:
        for name, question in request.questions.items() if self._logprobs else ():
            if (count := len(labels(question, request.abstain))) > logprobs.TOP:
                raise InputError(
                    f'Question "{brief(name)}" has {count} options, and servers list the probabilities of only '
                    f"{logprobs.TOP} tokens. Use --mode sampled or shuffled."
                )

    def output_limit(self, request: Request) -> int:
        if given := self.target.extra.get("max_completion_tokens") or self.target.extra.get("max_tokens"):
            return int(given)
        if self._logprobs:
            return 1
        silent = not self.target.thinks and "reasoning_effort" in self.offer(self._settings)
        return ANSWER_TOKENS if silent else THINKING_TOKENS

    def usage_of(self, reply: dict[str, Any]) -> Usage:
        return convert(reply.get("usage"), _Usage).total()

    async def send(self, request: Request) -> Sent:
        offered, limit = self.offer(self._settings), self.output_limit(request)
        if self._logprobs:
            text = prompt.build(request, logprobs.tokens_for(request))
            body: dict[str, Any] = {"logprobs": True, "top_logprobs": logprobs.TOP}
        else:
            text = prompt.build(request)
            schema = {"name": prompt.FIELD, "strict": True, "schema": prompt.schema(request)}
            body = {"response_format": {"type": "json_schema", "json_schema": schema}}
        if self.target.model:
            body["model"] = self.target.model
        body["messages"] = [{"role": "system", "content": prompt.SYSTEM}, {"role": "user", "content": text.text()}]
        # Every open server knows the old name of the limit, and OpenAI's newer models take only the new one.
        offered |= self.offer({"max_tokens": None if self._by_openai else limit})
        if "max_tokens" not in offered:
            body["max_completion_tokens"] = limit
        raw = await self.post(body | offered, offered)
        completion = self.decode(raw, _Completion, "a chat completion")
        usage = (completion.usage or _Usage()).total()
        if not completion.choices:  # Gateways send this when their upstream fails.
            raise CallError("broken", "the reply has no choices", usage=usage, model=completion.model)
        return Sent(prompt.reply(request, self._answer(completion.choices[0], request), completion.model, usage), raw)

    def _answer(self, choice: _Choice, request: Request) -> Answer | NoAnswer:
        if choice.message.refusal:
            return NoAnswer(prompt.REFUSED)
        # One token is all that logprobs asks for, so its reply always ends at the limit.
        if choice.finish_reason in _STOPS and not (self._logprobs and choice.finish_reason == "length"):
            return NoAnswer(_STOPS[choice.finish_reason])
        if not self._logprobs:
            return prompt.read_text(choice.message.content or "", request)
        written = choice.logprobs.content if choice.logprobs else None
        if not written or not written[0].top_logprobs:
            return NoAnswer("the server returned no token probabilities; try --mode sampled")
        return logprobs.read(((entry.token, entry.logprob) for entry in written[0].top_logprobs), request)
