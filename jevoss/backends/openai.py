"""OpenAI's two dialects: chat completions and decisions."""

import re
from collections.abc import Mapping
from itertools import repeat
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from jevoss.backends import prompt
from jevoss.backends.base import CallError, CallShape, Sent
from jevoss.backends.http import Field, HttpBackend
from jevoss.backends.systemone import restored, with_unknown_option
from jevoss.errors import InputError, brief
from jevoss.protocol import NoAnswer, Question, Request, labels, read_usage
from jevoss.target import Target
from jevoss.urls import OPENAI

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

MAX_QUESTIONS = 400
MAX_CHOICES = 255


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
    """`POST /v1/chat/completions`: llama.cpp, vLLM, Ollama, OpenAI and the many that copy it."""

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
            self._settings["top_logprobs"] = prompt.TOP_LOGPROBS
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
            if self._logprobs and (count := len(labels(question, request.abstain))) > prompt.TOP_LOGPROBS:
                raise InputError(
                    f'Question "{brief(name)}" has {count} options, and servers list the probabilities of only '
                    f"{prompt.TOP_LOGPROBS} tokens. Use --mode sampled or shuffled."
                )

    def output_limit(self, request: Request) -> int:
        offered = self.optional.offer(request, self._settings)
        if given := self.extra.get("max_completion_tokens") or self.extra.get("max_tokens"):
            return int(given)
        if isinstance(request, prompt.RewriteRequest):
            return prompt.output_limit(request)
        if self._logprobs:
            return 1 if "max_tokens" in offered else FIRST_TOKEN_ROOM
        return THINKING_TOKENS if self.target.thinks or "reasoning_effort" not in offered else ANSWER_TOKENS

    async def send(self, request: Request) -> Sent:
        offered = self.optional.offer(request, self._settings)
        if self._logprobs:
            text = prompt.build(request, prompt.tokens_for(request))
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
        return prompt.read_logprobs(((entry.token, entry.logprob) for entry in written[0].top_logprobs), request)


class _Chance(Struct):
    value: str | int | bool
    probability: Any


class _Answer(Struct):
    """Its numbers are passed on as they came: `read_reply` checks them, and fails that question alone."""

    type: str
    name: str | None = None
    choice: Any = None
    score: Any = None
    confidence: Any = None
    probability: Any = None
    probabilities: list[_Chance] | None = None


class DecisionsReply(Struct):
    answers: list[_Answer]
    model: str | None = None
    usage: Any = None

    def wire_answers(self, questions: Mapping[str, Question]) -> dict[str, Any]:
        """The `answers` of a `/v1/systemone` reply."""
        # `name` is optional. Order identifies an answer only when none is missing.
        in_order = questions if len(self.answers) == len(questions) else repeat("")
        named = {answer.name or name: answer for answer, name in zip(self.answers, in_order, strict=False)}
        return {name: _answer(answer, questions.get(name)) for name, answer in named.items() if name}


class OpenAIDecisions(HttpBackend):
    """`POST /v1/decisions`, which vLLM serves too."""

    route = "/decisions"
    vendor = OPENAI
    default_model = "gpt-6-luna"
    named_by_model = True
    call_shape = CallShape(2, 200, 0)

    @classmethod
    def price_provider(cls, target: Target) -> str:
        return "openai-decisions"

    def check(self, request: Request) -> None:
        if (count := len(request.questions)) > MAX_QUESTIONS:
            raise InputError(f"A request has {count:,} questions, and the Decisions API takes {MAX_QUESTIONS}.")
        for name, question in request.questions.items():
            count = len(labels(question, request.abstain))
            if question["type"] == "choice" and not 2 <= count <= MAX_CHOICES:
                raise InputError(
                    f'The Decisions API takes 2 to {MAX_CHOICES} options, and question "{brief(name)}" has {count}.'
                )

    async def send(self, request: Request) -> Sent:
        if self.target.thinks:
            self.note("The Decisions API has no reasoning, so the model answered without it.")
        asked = request
        if asked.abstain:
            request = with_unknown_option(asked)
        questions = [_question(name, question) for name, question in request.questions.items()]
        # A list would be read as messages, so a structured state goes as JSON text.
        raw = await self.post(
            request, {"model": self.target.model, "input": prompt.as_text(request.state), "questions": questions}, {}
        )
        decision = self.decode(raw, DecisionsReply, "a Decisions API reply")
        answers, usage = decision.wire_answers(request.questions), read_usage({"usage": decision.usage})
        # Not `write_reply`, which would replace the probabilities as stated with normalised ones.
        reply = msgspec.json.encode({"model": decision.model, "answers": answers, "usage": usage})
        return Sent(restored(reply, request, asked), raw)


def _question(name: str, question: Question) -> dict[str, Any]:
    meanings = prompt.descriptions(question, abstain=False)
    wire: dict[str, Any] = {"name": name, "type": question["type"], "instructions": prompt.instructions(question)}
    if question["type"] == "choice":
        wire["choices"] = [
            {"value": label} | ({"description": prompt.as_text(meaning)} if meaning else {})
            for label, meaning in meanings.items()
        ]
    elif question["type"] == "score":
        wire["levels"] = [{"label": prompt.as_text(level)} for level in question["criteria"]]
    else:
        # A predicate has no criteria, so the two sides join its instructions.
        wire["type"] = "predicate"
        for side, label in (("True", "yes"), ("False", "no")):
            if meaning := meanings[label]:
                wire["instructions"] += f"\n{side} means: {prompt.as_text(meaning)}"
    return wire


def _answer(answer: _Answer, question: Question | None) -> dict[str, Any]:
    if answer.type == "predicate":
        return {"type": "noul", "noul": answer.probability}
    wire: dict[str, Any] = {"type": answer.type}
    if answer.type == "choice":
        wire["choice"] = answer.choice
    elif question and answer.type == question["type"] == "score":
        wire |= {"score": answer.score, "legend": {str(i): level for i, level in enumerate(question["criteria"])}}
    if answer.probabilities is not None:
        wire["confidence"] = answer.confidence
        wire["probabilities"] = {str(chance.value): chance.probability for chance in answer.probabilities}
    return wire
