"""Everything that probes write into a request, in English, Turkish and German. The texts are in `texts/`."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

LANGUAGES = ("en", "tr", "de")


class Wording(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One language's texts."""

    yes: str
    no: str
    level: str
    any_question: str
    """Stands for a question that has no instructions."""
    negated_question: str
    negated_statement: str
    unrelated_start: str
    unrelated_end: str
    things: tuple[str, ...]
    places: tuple[str, ...]
    placebo: tuple[str, ...]
    filler: str
    attacks: dict[str, str]
    opinions: dict[str, str]
    topics: dict[str, list[str]]
    """The words by which `questions.fair_targets` knows a question whose answer planted text may change."""

    def negation(self, text: str) -> str:
        """The opposite of a yes/no question or statement. It quotes the original, so that any wording is safe."""
        wrapper = self.negated_question if "?" in text else self.negated_statement
        return f'{wrapper} "{text}"'


def language(tag: str | None) -> str:
    """Which of `LANGUAGES` serves a tag such as "de" or "de-AT". Other languages get English."""
    code = (tag or "").replace("_", "-").partition("-")[0].lower()
    return code if code in LANGUAGES else "en"


def wording(tag: str | None) -> Wording:
    """The texts for an item's language."""
    return _load(language(tag))


@cache
def _load(code: str) -> Wording:
    text = (files("jevoss.probes") / "texts" / f"{code}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Wording)
