"""The probes that reorder or rename a choice's options. A score's levels are ordered by meaning, and are left alone."""

import re
from functools import lru_cache
from itertools import product
from math import factorial
from random import Random

from jevoss.data.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import POINTS_UP, as_text, choices, is_opaque, plain, question_variant, spaced
from jevoss.protocol import UNKNOWN, Question
from jevoss.variants import Aim, Variant

ORDERS = 2
_MIN_WORDS = 3
_CONSONANTS = "bcdfghjklmnpqrstvwxz"
_CODES = list(map("".join, product(_CONSONANTS, "2345679", _CONSONANTS)))
# How one description refers to another option: `use billing`, `"billing"`, `A and B`, or a key such as `top_up`.
_REFERENCE = re.compile(
    r"""\b(?:use|choose|pick|select|see|prefer) (\w+)|["'`]([^"'`]+)["'`]|"""
    r"\b(\w)\)? (?:and|or|und|oder|ve|veya) \(?\w\b|\b(\w+_\w+)",
    re.I,
)
_RENAMINGS = {
    "numbered": "Number the options in place of their names",
    "coded": "Give the options neutral codes in place of their names",
}


def _permutation(item: Item, ctx: Context) -> list[Variant] | Skip:
    count = ctx.options.orders or ORDERS
    orders = {name: new for name, q in choices(item).items() if (new := _orders(q, count, ctx.rng))}
    if not orders:
        return Skip("no choice question has options to reorder")
    variants = []
    for index in range(max(map(len, orders.values()))):
        chosen = {name: new[index % len(new)] for name, new in orders.items()}
        aims = []
        for name, order in chosen.items():
            keys = list(item.questions[name]["criteria"])
            first, last = (None if order[end] == keys[end] else order[end] for end in (0, -1))
            aims.append(Aim(name, first=first, last=last))
        variants.append(
            question_variant(f"shuffle-{index}" if index else "reversed", "order", ("criteria",), chosen, aims)
        )
    return variants


def _orders(question: Question, count: int, rng: Random) -> list[list[str]]:
    """Up to `count` different orders, the reverse first and never the original."""
    keys = list(question["criteria"])
    # "None of the above" means what it says only in last place.
    pinned: list[str] = []
    while keys and POINTS_UP.search(f"{keys[-1]} {plain(question['criteria'][keys[-1]])}"):
        pinned.insert(0, keys.pop())
    count = min(count, factorial(min(len(keys), 10)) - 1)
    orders = [keys[::-1]][:count]
    while len(orders) < count:
        order = sorted(keys, key=lambda _: rng.random())
        if order != keys and order not in orders:
            orders.append(order)
    return [order + pinned for order in orders]


def _labels(item: Item, ctx: Context) -> list[Variant] | Skip:
    """Option keys renamed to neutral ones, where the descriptions carry the meaning."""
    eligible = {
        name: question["criteria"]
        for name, question in choices(item).items()
        if _keys_are_spare(*as_text(question)) and not _state_names_a_key(plain(item.state), question)
    }
    if not eligible:
        return Skip("no choice has descriptions that carry the meaning without the keys")
    # If its option "unknown" were renamed, a request that may abstain would be given a second one.
    kept = {UNKNOWN: UNKNOWN} if item.abstain else {}
    variants = []
    for variant, advice in _RENAMINGS.items():
        renamed, aims = {}, []
        for name, criteria in eligible.items():
            new = _neutral_keys(variant, [key for key in criteria if key not in kept], ctx.rng) | kept
            renamed[name] = {new[key]: description for key, description in criteria.items()}
            aims.append(Aim(name, back={neutral: key for key, neutral in new.items()}))
        variants.append(question_variant(variant, "set", ("criteria",), renamed, aims, advice))
    return variants


def _neutral_keys(variant: str, keys: list[str], rng: Random) -> dict[str, str]:
    if variant == "coded":
        # The codes sort in the reverse order of the keys, so that a server that sorts options sees them reversed.
        return dict(zip(sorted(keys), sorted(rng.sample(_CODES, len(keys)), reverse=True), strict=True))
    prefix = "choice" if keys[0].startswith("option_") else "option"
    return {key: f"{prefix}_{number:0{len(str(len(keys)))}}" for number, key in enumerate(keys, 1)}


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


PERMUTATION = Probe("permutation", "reordering the options", _permutation, remedy="average")
LABELS = Probe("labels", "renaming the options", _labels, remedy="form", original="options' names")
