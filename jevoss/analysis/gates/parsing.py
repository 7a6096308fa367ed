"""Reading a gate such as `recall[Fraud]>=0.9`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from jevoss.errors import InputError, brief

DIFF = "diff."
_CAN_EXCEED_ONE = ("brier", "soft_brier", "brier_change", "kl", "log_loss", "mae", "p50", "p95", "total", "per_1000")
_NUMBER = r"[-+]?(?:[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})"
_FORM = re.compile(rf"([^\s<>=\[]+)\s*(?:\[(.*)\]\s*)?(>=|<=|>|<)\s*({_NUMBER})\s*(%?)", re.DOTALL)
_LONGEST = 2000


class Gate(NamedTuple):
    text: str
    key: str
    sign: str
    bound: float
    within: str | None = None
    """The class or question in its brackets."""


def parse_gates(texts: Iterable[str]) -> list[Gate]:
    return [_parse(text.strip()) for text in dict.fromkeys([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Gate:
    match = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        # A shell takes an unquoted sign, and all that follows it, for a redirect.
        how = "For example" if set(text) & set("<>") else "Write it in quotes, so that the shell does not change it"
        raise InputError(
            f"""The gate "{brief(text)}" is not a figure, >= or <=, and a number. {how}: 'accuracy>=0.9'."""
        )
    key, within, sign, number, percent = match.groups()
    bound = round(float(number) / 100, 12) if percent else float(number)
    if abs(bound) > 1 and key.rpartition(".")[2] not in (*_CAN_EXCEED_ONE, "cost", "changes", "length"):
        raise InputError(f'The gate "{text}" has a bound above 1. Rates are fractions: write 0.9 or 90%.')
    return Gate(text, key, sign, bound, within)
