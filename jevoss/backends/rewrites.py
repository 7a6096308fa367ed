"""Putting a request in a form that a more limited server takes, and its reply back in the terms of the original."""

import re
from typing import Any

from msgspec.structs import replace

from jevoss.backends.base import CallError
from jevoss.backends.chat import prompt
from jevoss.protocol import MalformedReplyError, Question, Request, labels, read_reply, write_reply

# Cloudflare's rule, which is the narrowest known.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")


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
        kept = {key: text for key, text in criteria.items() if text is not None or question["type"] == "choice"}
        plain["criteria"] = {key: None if text is None else prompt.as_text(text) for key, text in kept.items()}
    return plain


def restored(body: bytes, sent: Request, asked: Request) -> bytes:
    """The reply to `sent` as a reply to `asked`. Rewriting keeps the order of questions and of labels."""
    if [(n, q["type"]) for n, q in sent.questions.items()] == [(n, q["type"]) for n, q in asked.questions.items()]:
        return body
    try:
        reply = read_reply(body, sent)
    except MalformedReplyError as error:
        raise CallError.from_malformed(error) from None
    return write_reply(replace(reply, answers=dict(zip(asked.questions, reply.answers.values(), strict=True))), asked)
