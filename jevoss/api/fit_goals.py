"""The goals of a policy file that is already there, which a new fit must not drop unasked."""

from pathlib import Path

import msgspec
from msgspec import Struct

from jevoss.errors import InputError
from jevoss.policy.reading import policy_at
from jevoss.text import parse_json, read_text


class _Guarantee(Struct):
    name: str | None = None


class _Rule(Struct):
    guarantees: list[_Guarantee] = []


class _Fit(Struct):
    rule: _Rule | None = None


def guarantees_in(path: Path) -> list[str | None]:
    """The name of each protected class, and None for an accuracy."""
    try:
        rule = msgspec.convert(parse_json(read_text(path)), _Fit).rule
    except (InputError, msgspec.ValidationError):
        return []
    return [each.name for each in rule.guarantees] if rule else []


def has_costs(path: Path) -> bool:
    return bool((content := policy_at(path)) and content.policy.costs)


def goals_in(path: Path) -> set[str]:
    """By the names of their options."""
    return {*("accuracy" if name is None else "protect" for name in guarantees_in(path)), *["costs"] * has_costs(path)}
