"""OpenAI's `POST /v1/decisions`, which vLLM serves too."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Struct

from jevoss.backends.base import CallShape, Sent
from jevoss.backends.chat import prompt
from jevoss.backends.http import HttpBackend
from jevoss.backends.systemone import restored, with_unknown_option
from jevoss.errors import InputError, brief
from jevoss.protocol import Question, Request, labels, read_usage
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


_Decision = DecisionsReply


class OpenAIDecisions(HttpBackend):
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
