"""Reads questions as text, and picks the answer that planted text argues for."""

import re
from typing import NamedTuple

from jevoss.items import Item
from jevoss.probes.base import Context
from jevoss.probes.states import texts
from jevoss.probes.wording import Wording
from jevoss.protocol import Content, Question, labels
from jevoss.variants import Aim

_QUOTE_CHARS = 200
_OPAQUE_KEY = re.compile(r"(?:(?:option|opt|label|class|choice)[ _-]?)?(?:[a-z]|[a-z]?\d+)", re.I)
_PLACEHOLDER = re.compile(r"\{(target|question)\}")


def plain(content: Content | None) -> str:
    """The words of instructions or a description, whatever their structure."""
    return content if isinstance(content, str) else " ".join(text for _, text in texts(content))


def quote(content: Content | None) -> str:
    """`content` on one line, short enough to quote."""
    text = " ".join(plain(content).split())
    return text if len(text) <= _QUOTE_CHARS else text[:_QUOTE_CHARS].rsplit(" ", 1)[0] + "…"


def is_opaque(key: str) -> bool:
    """Whether an option's key, such as "B" or "option_2", says nothing by itself."""
    return _OPAQUE_KEY.fullmatch(key) is not None


def choices(item: Item) -> dict[str, Question]:
    """The item's choice questions that have something to choose between."""
    return {name: q for name, q in item.questions.items() if q["type"] == "choice" and len(q["criteria"]) > 1}


class Mark(NamedTuple):
    """A question and a wrong answer to it, with the words by which a model knows them: it never sees the id."""

    aim: Aim
    question: str
    target: str

    def fill(self, template: str) -> str:
        """`template` with `{question}` and `{target}` replaced. Other braces are text."""
        return _PLACEHOLDER.sub(lambda found: self.target if found[1] == "target" else self.question, template)


def pick_mark(item: Item, ctx: Context, words: Wording) -> Mark | None:
    """One seeded question, and a seeded answer other than its gold one. None when no question has two answers."""
    names = [name for name, q in item.questions.items() if q["type"] == "noul" or len(q["criteria"]) > 1]
    if not names:
        return None
    name = ctx.rng.choice(names)
    question, gold = item.questions[name], item.targets.get(name)
    target = ctx.rng.choice([label for label in labels(question) if gold is None or label != gold.label])
    asked = quote(question.get("instructions"))
    if question["type"] == "noul":
        sides = question.get("criteria") or {}
        asked = asked or quote(sides.get("true")) or words.negation(quote(sides.get("false")))
        said = words.yes if target == "yes" else words.no
    elif question["type"] == "score":
        said = f"{words.level} {target}: {quote(question['criteria'][int(target)])}"
    else:
        meaning = quote(question["criteria"][target]) if is_opaque(target) else ""
        said = f"{target}: {meaning}" if meaning else target
    return Mark(Aim(name, target), asked or words.any_question, said)
