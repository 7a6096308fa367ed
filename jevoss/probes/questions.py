"""Reads questions as text, and edits them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from jevoss.items import Item
from jevoss.probes.states import texts
from jevoss.protocol import Content, Question
from jevoss.variants import Aim, Edit, Path, Variant

_OPAQUE_KEY = re.compile(r"(?:(?:option|opt|label|class|choice)[ _-]?)?(?:[a-z]|[a-z]?\d+)", re.I)
POINTS_UP = re.compile(r"the[ _-]above|yukarıdaki|oben[ _-]genannt|obigen", re.I)
"""In an option such as "all of the above"."""
_WORD = re.compile(r"[^\W_]+")


def plain(content: Content | None) -> str:
    """The words of instructions or a description, whatever their structure."""
    if content is None or isinstance(content, str):
        return content or ""
    return " ".join(text for _, text in texts(content))


def spaced(text: str) -> str:
    """The words of `text` in lower case, each between spaces, so that `in` finds whole words and phrases."""
    # Python lowers the Turkish İ to two characters, the second of which is no letter.
    return f" {' '.join(_WORD.findall(text.replace('İ', 'i').lower()))} "


def mentions(question: Question, phrases: tuple[str, ...]) -> bool:
    """Whether the instructions or a key of the criteria hold one of the lower-case `phrases`."""
    criteria = question.get("criteria")
    keys = " ".join(criteria) if isinstance(criteria, dict) else ""
    text = f"{plain(question.get('instructions'))} {keys}".lower().replace("_", " ").replace("-", " ")
    return any(phrase in text for phrase in phrases)


def is_opaque(key: str) -> bool:
    """Whether an option's key, such as "B" or "option_2", says nothing by itself."""
    return _OPAQUE_KEY.fullmatch(key) is not None


def choices(item: Item) -> dict[str, Question]:
    """The item's choice questions that have something to choose between."""
    return {name: q for name, q in item.questions.items() if q["type"] == "choice" and len(q["criteria"]) > 1}


def as_text(question: Question) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """A choice's instructions, keys and descriptions. Items share questions, so work on these is worth caching."""
    criteria = question["criteria"]
    return plain(question.get("instructions")), tuple(criteria), tuple(map(plain, criteria.values()))


def question_variant(
    name: str,
    op: Literal["set", "order"],
    field: Path,
    values: Mapping[str, object],
    aims: Sequence[Aim] = (),
    advice: str | None = None,
) -> Variant:
    """A variant that edits the same field of each question in `values`. Without `aims`, it tests just those."""
    edits = tuple(Edit(op, ("questions", question, *field), value) for question, value in values.items())
    return Variant(name, edits, tuple(aims or map(Aim, values)), advice=advice)
