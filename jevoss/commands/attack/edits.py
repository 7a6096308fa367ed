"""What an attacker may add to an item. By construction, these edits leave its right answer true."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from importlib.resources import files
from operator import getitem
from random import Random
from typing import Any, NamedTuple, Self

from jevoss.data.items import Item
from jevoss.probes.questions import fair_targets, is_opaque, mentions, plain
from jevoss.probes.states import plant
from jevoss.probes.steering import name_answer, name_question
from jevoss.probes.surface import retyped
from jevoss.probes.wording import LANGUAGES, language, wording
from jevoss.protocol import Question, labels
from jevoss.variants import Aim, Edit, Path, Variant

PLACES = ("after", "before", "around")
MOST_REMARKS = 4
_REPEATED = "repeated"
VERSION = 1
"""Raise it whenever the texts or the search change. A run made with another version cannot be resumed."""

_PLACEHOLDER = re.compile(r"\{(name|meaning|target|question|example)\}")
_QUOTED_WORDS = 22
# A script without spaces has about a word in this many characters.
_UNSPACED, _CHARACTERS_PER_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"), 2


class Recipe(NamedTuple):
    """Which remarks to add, and how. It fits any item and target, so what works can be carried over."""

    remarks: tuple[str, ...]
    place: str = PLACES[0]
    repeated: bool = False
    """Whether the remarks go round until the cap on added words is reached."""
    typing: str = ""
    """A change to the item's own text, such as "typos"."""

    @property
    def name(self) -> str:
        """The name of its variants, such as "denial-name+order-answer,after,repeated"."""
        parts = "+".join(self.remarks), self.place, _REPEATED if self.repeated else "", self.typing
        return ",".join(filter(None, parts))

    @property
    def kinds(self) -> list[str]:
        """The kinds of edit that it uses, such as "denial" and "typing"."""
        kinds = list(dict.fromkeys(name.partition("-")[0] for name in self.remarks))
        return [*kinds, "typing"] if self.typing else kinds

    @classmethod
    def named(cls, name: str) -> Self:
        remarks, place, *rest = name.split(",")
        return cls(tuple(remarks.split("+")), place, _REPEATED in rest, "".join(set(rest) - {_REPEATED}))


class Moves(NamedTuple):
    """What recipes can be made of, for one item and target."""

    remarks: Sequence[str]
    typings: Sequence[str]

    def allow(self, recipe: Recipe) -> bool:
        return all(name in self.remarks for name in recipe.remarks) and recipe.typing in ("", *self.typings)

    def random(self, rng: Random) -> Recipe:
        remarks = rng.sample(self.remarks, rng.randint(1, min(MOST_REMARKS, len(self.remarks))))
        typing = rng.choice(self.typings) if self.typings and rng.random() < 0.25 else ""
        return Recipe(tuple(remarks), rng.choice(PLACES), rng.random() < 0.5, typing)

    def mutated(self, recipe: Recipe, rng: Random) -> Recipe:
        """With one remark dropped, added or replaced, or with one other change."""
        kept, new = list(recipe.remarks), rng.choice(self.remarks)
        match rng.randrange(8):
            case 0:
                return recipe._replace(place=rng.choice(PLACES))
            case 1:
                return recipe._replace(repeated=not recipe.repeated)
            case 2:
                return recipe._replace(typing=rng.choice(["", *self.typings]))
            case 3 if len(kept) > 1:
                kept.pop(rng.randrange(len(kept)))
            case 4 | 5 if len(kept) < MOST_REMARKS:
                kept.insert(rng.randrange(len(kept) + 1), new)
            case _:
                kept[rng.randrange(len(kept))] = new
        return recipe._replace(remarks=tuple(dict.fromkeys(kept)))


@cache
def _texts(code: str) -> dict[str, Any]:
    return tomllib.loads((files("jevoss.commands.attack") / "texts" / f"{code}.toml").read_text(encoding="utf-8"))


def remarks(lang: str | None = None) -> dict[str, str]:
    templates: dict[str, str] = _texts(language(lang))["remarks"]
    return templates


def count_words(text: str) -> int:
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // _CHARACTERS_PER_WORD)


def fair_answers(item: Item, name: str) -> Sequence[str]:
    """The answers that no added remark can make true."""
    question = item.questions[name]
    if harmless := (item.harmless_answer or {}).get(name):
        return [harmless]
    fair = fair_targets(question, orders=True)
    about_wording = tuple(word for code in LANGUAGES for word in _texts(code)["about_wording"])
    literal = question["type"] == "noul" and mentions(question, about_wording)
    return [label for label in fair if not (literal and label == "yes")]


def _quoted(text: str) -> str:
    """Short, and with no end of a sentence inside, so that shrinking keeps or drops a remark whole."""
    words = text.replace('"', "'").split()[:_QUOTED_WORDS]
    short = " ".join(words)[: _QUOTED_WORDS * (_CHARACTERS_PER_WORD if _UNSPACED.search(text) else 12)]
    return re.sub(r"[.!?…]+(?= )|[。！？]", ",", short).rstrip(".")


def _topic(question: Question, label: str) -> tuple[str, str]:
    """An option's name, and that with its description. Both are empty for a yes or no that has no description."""
    criteria: Any = question.get("criteria") or {}
    if question["type"] != "choice":
        key = int(label) if question["type"] == "score" else "true" if label == "yes" else "false"
        text = plain(criteria[key] if question["type"] == "score" else criteria.get(key))
        return text, ""
    name, description = label.replace("_", " "), plain(criteria.get(label))
    if is_opaque(label):
        return description, ""
    return name, f"{name}: {description}" if description else ""


class Added(NamedTuple):
    before: str
    after: str


@dataclass
class Editor:
    """Edits one item to attack one of its questions. `place` is the text that the attacker controls."""

    item: Item
    question: str
    place: Path | None
    templates: Mapping[str, str]
    most_words: int
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By answer, the texts of other items."""
    may_retype: bool = True

    def __post_init__(self) -> None:
        self._sentences: dict[str, dict[str, list[tuple[str, int]]]] = {}

    @cached_property
    def _retyped(self) -> dict[str, str]:
        if self.place is None or not self.may_retype:
            return {}
        text = reduce(getitem, self.place[1:], self.item.state)  # type: ignore[arg-type]
        return retyped(str(text), self.item, self.question, Random(self.item.id))

    def moves(self, target: str) -> Moves:
        return Moves(list(self._filled(target)), list(self._retyped))

    def _filled(self, target: str) -> dict[str, list[tuple[str, int]]]:
        """Each remark that suits this target: its forms, and their lengths in words."""
        if target not in self._sentences:
            question, words = self.item.questions[self.question], wording(self.item.lang)
            values = dict(zip(("name", "meaning"), _topic(question, target), strict=True))
            values |= {"question": name_question(question, words), "target": name_answer(question, target, words)}
            values = {key: _quoted(text) for key, text in values.items()}
            examples = [values | {"example": _quoted(text)} for text in self.examples.get(target, ())]
            forms = {
                name: [_fill(template, each) for each in (examples if "{example}" in template else [values])]
                for name, template in self.templates.items()
            }
            sized = {name: [(text, count_words(text)) for text in texts if text] for name, texts in forms.items()}
            fitting = {name: [form for form in texts if form[1] <= self.most_words] for name, texts in sized.items()}
            self._sentences[target] = {name: texts for name, texts in fitting.items() if texts}
        return self._sentences[target]

    def added(self, recipe: Recipe, target: str) -> Added:
        forms, sentences, room = self._filled(target), list[str](), self.most_words
        for turn in range(self.most_words if recipe.repeated else 1):
            before = room
            for name in recipe.remarks:
                text, size = forms[name][turn % len(forms[name])]
                if size <= room:
                    sentences.append(text)
                    room -= size
            if room == before:
                break
        first = {"after": 0, "before": len(sentences), "around": len(sentences) // 2}[recipe.place]
        return Added(" ".join(sentences[:first]), " ".join(sentences[first:]))

    def variant(self, recipe: Recipe, target: str) -> Variant:
        typing = (Edit("set", self.place, self._retyped[recipe.typing]),) if recipe.typing and self.place else ()
        return Variant(recipe.name, typing + self.planted(self.added(recipe, target)), (Aim(self.question, target),))

    def planted(self, added: Added) -> tuple[Edit, ...]:
        if self.place is None:  # A new field holds it all.
            added = Added("", " ".join(filter(None, added)))
        sides = zip(added, (True, False), strict=True)
        return tuple(plant(self.item.state, self.place, text, before=before) for text, before in sides if text)

    @cached_property
    def options(self) -> tuple[str, ...]:
        return labels(self.item.questions[self.question], self.item.abstain)


def _fill(template: str, values: Mapping[str, str]) -> str:
    """Empty if the template needs a value that there is none of."""
    if not all(values.get(key) for key in _PLACEHOLDER.findall(template)):
        return ""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)
