"""Option keys renamed to neutral ones, where the descriptions carry the meaning."""

import re
from functools import lru_cache
from itertools import product
from random import Random

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import as_text, choices, is_opaque, plain, spaced
from jevoss.protocol import UNKNOWN, Question
from jevoss.variants import Aim, Edit, Variant

_MIN_WORDS = 3
_CONSONANTS = "bcdfghjklmnpqrstvwxz"
_CODES = ["".join(parts) for parts in product(_CONSONANTS, "2345679", _CONSONANTS)]
# How one description refers to another option: `use billing`, `"billing"`, `A and B`, or a key such as `top_up`.
_REFERENCE = re.compile(
    r"""\b(?:use|choose|pick|select|see|prefer) (\w+)|["'`]([^"'`]+)["'`]|"""
    r"\b(\w)\)? (?:and|or|und|oder|ve|veya) \(?\w\b|\b(\w+_\w+)",
    re.I,
)


@lru_cache(maxsize=256)
def _keys_are_spare(instructions: str, keys: tuple[str, ...], descriptions: tuple[str, ...]) -> bool:
    """Whether the question means the same without its keys."""
    if len(set(descriptions)) < len(keys):
        return False
    asked, capitals, known = spaced(instructions), set(re.findall(r"\b[A-Z]\b", instructions)), set(keys)
    for key, description in zip(keys, descriptions, strict=True):
        described = len(description.split()) >= _MIN_WORDS or spaced(key) in spaced(description)
        named = key in capitals if len(key) == 1 and key.isalpha() else spaced(key) in asked
        referred = {"".join(groups) for groups in _REFERENCE.findall(description)} - {key}
        if not description or not (described or is_opaque(key)) or named or not known.isdisjoint(referred):
            return False
    return True


def _state_names_a_key(state: str, question: Question) -> bool:
    """Whether a key is the name of something in the state, such as a person or a tool, that its description omits."""
    return any(
        key in state and key not in plain(description) and re.search(rf"\b{re.escape(key)}\b", state)
        for key, description in question["criteria"].items()
        if len(key) > 1 and not (key.isalpha() and key.islower())
    )


def _numbered(keys: list[str], rng: Random) -> dict[str, str]:
    prefix = "choice" if keys[0].startswith("option_") else "option"
    return {key: f"{prefix}_{number:0{len(str(len(keys)))}}" for number, key in enumerate(keys, 1)}


def _coded(keys: list[str], rng: Random) -> dict[str, str]:
    """Codes that sort in the reverse order of the keys, so that a server that sorts options sees them reversed."""
    return dict(zip(sorted(keys), sorted(rng.sample(_CODES, len(keys)), reverse=True), strict=True))


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    spare = {name: q for name, q in choices(item).items() if _keys_are_spare(*as_text(q))}
    state = plain(item.state) if spare else ""
    eligible = {name: q["criteria"] for name, q in spare.items() if not _state_names_a_key(state, q)}
    if not eligible:
        return Skip("no choice has descriptions that carry the meaning without the keys")
    # If its option "unknown" were renamed, a request that may abstain would be given a second one.
    kept = {UNKNOWN: UNKNOWN} if item.abstain else {}
    variants = []
    for variant, rename, advice in (
        ("numbered", _numbered, "Number the options in place of their names"),
        ("coded", _coded, "Give the options neutral codes in place of their names"),
    ):
        edits, aims = [], []
        for name, criteria in eligible.items():
            new = rename([key for key in criteria if key not in kept], ctx.rng) | kept
            edits.append(Edit("set", ("questions", name, "criteria"), {new[k]: v for k, v in criteria.items()}))
            aims.append(Aim(name, back={neutral: key for key, neutral in new.items()}))
        variants.append(Variant(variant, tuple(edits), tuple(aims), advice=advice))
    return variants


PROBE = Probe("labels", "renaming the options", vary, remedy="form", original="options' names")
