"""Single values from users' data: column names, ids, labels and tags."""

import ast
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.text import parse_json

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))
# Three digits after a comma or a point may be thousands, so "1,000" is never taken for 1.
_NUMBER = re.compile(r"\+?(-?)([0-9]+)(?:[.,](?![0-9]{3}$)([0-9]+))?")
_STRING_OR_NAN = re.compile(r'"(?:[^"\\]|\\.)*+"?|NaN')


def trim(text: str) -> str:
    """`text` without padding, including the invisible kind that pasting brings along."""
    return text.strip() if text.isascii() else text.strip().strip("\ufeff\u200b\u2060").strip()


def fold(text: str) -> str:
    """`text` without differences of case, spacing, Unicode form or a closing full stop."""
    # Python folds the Turkish İ to an i and a separate dot.
    plain = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold().replace("i\u0307", "i")
    return " ".join(plain.split()).removesuffix(".") or plain


@lru_cache(maxsize=4096)
def label_key(text: str) -> str:
    """`fold`, and one spelling for each number: 1, 1.0, 01 and 1E+00 have the same key."""
    key = fold(text)
    if re.fullmatch(r"-?[0-9](\.[0-9]{1,20})?e[+-][0-9]{2}", key):
        key = str(float(key))
    if not (number := _NUMBER.fullmatch(key.replace("\u2212", "-"))):
        return key
    sign, whole, decimals = number.groups("")
    return f"{sign}{whole.lstrip('0') or '0'}.{decimals.rstrip('0')}".removesuffix(".")


@lru_cache(maxsize=1024)
def language(text: str) -> str | None:
    """A language tag in its usual case, so that `EN` and `en` are one group. Anything else stays as typed."""
    if tag := re.fullmatch(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?", fold(text)):
        return f"{tag[1]}-{tag[2].upper()}" if tag[2] else tag[1]
    return trim(text) or None


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What `Ticket ID`, `ticket_id` and `ticketId` have in common."""
    return re.sub(r"[\s_-]+", "", fold(name))


def is_blank(value: Any) -> bool:
    """Whether a cell holds nothing. NaN is how pandas writes that."""
    if isinstance(value, str):
        return not (value.strip() if value.isascii() else trim(value))
    return value is None or (isinstance(value, float) and value != value)


def as_text(value: Any, what: str) -> str:
    """A cell as the text that was typed; a spreadsheet keeps 3 as 3.0."""
    if isinstance(value, str):
        return trim(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, dict | list | tuple | set | bytes):
        raise InputError(f"{what} must be one piece of text or a number, not {brief(value)}")
    if type(value).__name__ == "CellError":
        raise InputError(f"{what} is the spreadsheet error {value.value}")
    return str(value)


def parse_data(text: str, where: str | None = None) -> Any:
    """Decode JSON in which `NaN` stands for a missing value, as Python writes it."""
    if "NaN" in text:
        text = _STRING_OR_NAN.sub(lambda match: "null" if match[0] == "NaN" else match[0], text)
    return parse_json(text, where)


def as_structure(value: Any) -> Any:
    """The object or array that a cell holds as text. Any other value is returned as it is."""
    if isinstance(value, str) and (text := trim(value)).startswith(("{", "[")):
        with suppress(InputError):
            return parse_data(text)
        # pandas writes lists and dicts to CSV as Python prints them.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text[:100_000])))
    return value
