"""Single values from users' data: column names, ids, labels and tags."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from jevoss.errors import InputError, brief

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))


def trim(text: str) -> str:
    """`text` without padding, including the invisible kind that pasting brings along."""
    return text.strip() if text.isascii() else text.strip().strip("\ufeff\u200b\u2060").strip()


def fold(text: str) -> str:
    """What stays the same when a word is typed in another case, spacing or Unicode form, or with a full stop."""
    # Python folds the Turkish İ to an i and a separate dot.
    plain = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold().replace("i\u0307", "i")
    return " ".join(plain.split()).removesuffix(".") or plain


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
