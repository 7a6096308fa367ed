"""OpenAI's `POST /v1/decisions`, which vLLM serves too."""

from typing import Any

import msgspec
from msgspec import Struct

from jevoss.backends.base import CallShape, Sent
from jevoss.backends.chat import prompt
from jevoss.backends.chat.openai import CacheDetails
from jevoss.backends.http import HttpBackend
from jevoss.backends.systemone import restored, with_unknown_option
from jevoss.errors import InputError, brief
from jevoss.protocol import Question, Request, Usage, labels
from jevoss.target import Target
from jevoss.vendors import OPENAI

MAX_QUESTIONS = 400
MAX_CHOICES = 255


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


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: CacheDetails | None = None

    def total(self) -> Usage:
        cache = self.input_tokens_details or CacheDetails()
        return Usage(self.input_tokens, self.output_tokens, cache.cached_tokens, cache.cache_write_tokens)


class _Decision(Struct):
    answers: list[_Answer]
    model: str | None = None
    usage: _Usage | None = None


class OpenAIDecisions(HttpBackend):
    route = "/decisions"
    vendor = OPENAI
    default_model = "gpt-6-luna"
    named_by_model = True
    usage_shape = _Usage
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
        decision = self.decode(raw, _Decision, "a Decisions API reply")
        # `name` is optional in a reply. Order identifies an answer only when none is missing.
        whole = len(decision.answers) == len(questions)
        order = list(request.questions) if whole else [None] * len(decision.answers)
        answers = {
            name: _answer(answer, request.questions[name])
            for answer, place in zip(decision.answers, order, strict=True)
            if (name := answer.name or place) in request.questions
        }
        usage = (decision.usage or _Usage()).total()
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


def _answer(answer: _Answer, question: Question) -> dict[str, Any]:
    if answer.type == "predicate":
        return {"type": "noul", "noul": answer.probability}
    wire: dict[str, Any] = {"type": answer.type}
    if answer.type == "choice":
        wire["choice"] = answer.choice
    elif answer.type == question["type"] == "score":
        wire |= {"score": answer.score, "legend": {str(i): level for i, level in enumerate(question["criteria"])}}
    if answer.probabilities is not None:
        wire["confidence"] = answer.confidence
        wire["probabilities"] = {str(chance.value): chance.probability for chance in answer.probabilities}
    return wire
