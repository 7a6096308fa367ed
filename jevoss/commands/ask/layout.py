"""The layout of `ask`: one reply, with each answer drawn as bars."""

from collections.abc import Collection, Iterator

from jevoss.errors import brief
from jevoss.protocol import Answer, Question, Reply, Request, labels
from jevoss.report.blocks import Block, Column, Document, Row, Section, Sentence, Table
from jevoss.report.edits import one_line
from jevoss.report.figures import with_probability
from jevoss.report.layouts.common import numbers, warning

_MOST_BARS = 8


def lay_out(request: Request, reply: Reply, sure: float, acted: Collection[str] | None = None) -> Document:
    """`acted` are the questions that a policy acts on."""
    return Document(
        command="ask",
        warnings=[warning("the server cut the input, so it did not read all of it.")] if reply.truncated else [],
        sections=[Section(name, [*_answer(request, reply, name, sure, acted)]) for name in request.questions],
    )


def _answer(request: Request, reply: Reply, name: str, sure: float, acted: Collection[str] | None) -> Iterator[Block]:
    question, answer = request.questions[name], reply.answers[name]
    if isinstance(answer, Answer):
        doubt = f", under your threshold of {sure:g}" if answer.stated is not None and answer.stated < sure else ""
        if acted is not None or answer.review:
            doubt = ". Review it." if answer.review else ". Act on it."
        yield Sentence(f"{name}:", with_probability(_option(question, answer.label), answer.stated) + doubt)
    else:
        yield Sentence(f"{name}:", f"no answer ({answer.reason})", "bad")
    if "instructions" in question:
        yield Sentence("", brief(one_line(question["instructions"]), 150), minor=True)
    if isinstance(answer, Answer):
        yield _bars(question, labels(question, request.abstain), answer)


def _option(question: Question, label: str) -> str:
    is_level = question["type"] == "score" and label.isdecimal()
    return f"{label} {brief(one_line(question['criteria'][int(label)]), 34)}" if is_level else label


def _bars(question: Question, options: tuple[str, ...], answer: Answer) -> Block:
    if answer.probs is None:
        return Sentence("", "The model gave no probabilities.", minor=True)
    bars = list(zip(options, answer.probs, strict=True))
    if question["type"] != "score":
        bars.sort(key=lambda bar: (bar[0] != answer.label, -bar[1]))
        if len(bars) > _MOST_BARS + 1:
            bars[_MOST_BARS:] = [(f"({len(bars) - _MOST_BARS} others)", sum(p for _, p in bars[_MOST_BARS:]))]
    rows = [
        Row((_option(question, label), f"{p:.2f}"), text_bar=p, highlighted=label == answer.label) for label, p in bars
    ]
    return Table([Column(""), *numbers("")], rows)
