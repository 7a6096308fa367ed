"""One reply, with each answer drawn as bars."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from jevoss.errors import brief
from jevoss.protocol import Answer, Question, Reply, Request, labels
from jevoss.reports.changes import answer as answer_text
from jevoss.reports.changes import flat
from jevoss.reports.terminal.screen import bar, indented, safe, sentence
from jevoss.reports.words import Sentence

_BAR = 30
_MOST_BARS = 8


def parts(request: Request, reply: Reply, sure: float) -> Iterator[RenderableType]:
    for name, question in request.questions.items():
        answer = reply.answers[name]
        if isinstance(answer, Answer):
            doubt = f", under your threshold of {sure:g}" if answer.stated is not None and answer.stated < sure else ""
            yield sentence(Sentence(f"{name}:", answer_text(_name(question, answer.label), answer.stated) + doubt))
        else:
            yield sentence(Sentence(f"{name}:", f"no answer ({answer.reason})", "bad"))
        if "instructions" in question:
            yield indented(safe(brief(flat(question["instructions"]), 150), "dim"))
        if isinstance(answer, Answer):
            yield indented(_bars(question, labels(question, request.abstain), answer))
        yield ""
    if reply.truncated:
        yield sentence(Sentence("Warning:", "the server cut the input, so it did not read all of it.", "unsure"))


def _name(question: Question, label: str) -> str:
    is_level = question["type"] == "score" and label.isdecimal()
    return f"{label} {brief(flat(question['criteria'][int(label)]), 34)}" if is_level else label


def _bars(question: Question, options: tuple[str, ...], answer: Answer) -> RenderableType:
    if answer.probs is None:
        return safe("The model gave no probabilities.", "dim")
    rows = list(zip(options, answer.probs, strict=True))
    if question["type"] != "score":
        rows.sort(key=lambda row: (row[0] != answer.label, -row[1]))
        if len(rows) > _MOST_BARS + 1:
            rows[_MOST_BARS:] = [(f"({len(rows) - _MOST_BARS} others)", sum(p for _, p in rows[_MOST_BARS:]))]
    grid = Table.grid(padding=(0, 1))
    for label, p in rows:
        style = "bold cyan" if label == answer.label else ""
        grid.add_row(safe(_name(question, label), style), safe(f"{p:.2f}", style), safe(bar(p, _BAR), style))
    return grid
