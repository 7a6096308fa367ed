"""Single values from users' data, such as ids, labels, tags and times, and the dotted paths that lead to them."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec

from jevoss.data.text import parse_json
from jevoss.errors import InputError, as_json, brief
from jevoss.protocol import MAX_DEPTH, strict_json

CACHE_SIZE = 4096
"""Enough for every label and question set of real data. Data whose rows all differ gains nothing from more."""
ALWAYS_MISSING = frozenset(("nan", "<na>", "\\n"))
MISSING = ALWAYS_MISSING | {"na", "n/a", "null"}
"""What programs write for a missing value, as `label_key` gives it. An option of the same name comes first."""
# NA may be North America, and rows that are wrongly grouped only widen an interval.
_NO_GROUP = MISSING - {"na"} | {"#n/a"}
_INVISIBLE = "\ufeff\u200b\u2060"
# Three digits after a comma or a point may be thousands, so "1,000" is never taken for 1.
_NUMBER = re.compile(r"\+?(-?)([0-9]+)(?:[.,](?![0-9]{3}$)([0-9]+))?")
# From 2001 to 2100. A smaller number is more likely a duration.
_EARLIEST, _LATEST = 1e9, 4.1e9
_UNIX_TIME = re.compile(r"[0-9]{10,19}(\.[0-9]+)?|[0-9.]+e\+[0-9]+")
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
_DATE_AND_CLOCK = re.compile(rf"(?:{_WEEKDAY})?(.+?)(?:[ ,:]+([0-9]{{1,2}})(:[0-9:.]+)\s?([AP]M)?(.*))?")
# Each has one reading. No country that writes dots puts the month first.
_CERTAIN_DATES = ("%Y %m %d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_decode = msgspec.json.Decoder().decode
Row = dict[str, Any]

_SECRET_NAME = re.compile(r"header|auth|cookie|secret|passw|credential|(key|token)$", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"\bsk[-_]|bearer |://|\w=", re.IGNORECASE)
_PATHS_SHOWN, _PATHS_OF_A_COLUMN = 60, 12


def trim(text: str) -> str:
    """`text` without padding, including the invisible kind that pasting brings along."""
    return text.strip() if text.isascii() else text.strip().strip(_INVISIBLE).strip()


def fold(text: str) -> str:
    """`text` without differences of case, spacing, Unicode form or a closing full stop."""
    # Python folds the Turkish İ to an i and a separate dot.
    plain = re.sub(f"[{_INVISIBLE}]", "", unicodedata.normalize("NFKC", text)).casefold().replace("i\u0307", "i")
    return " ".join(plain.split()).removesuffix(".") or plain


@lru_cache(CACHE_SIZE)
def label_key(text: str) -> str:
    """`fold`, and one spelling for each number: 1, 1.0, 01 and 1E+00 have the same key."""
    key = fold(text)
    if re.fullmatch(r"-?[0-9](\.[0-9]{1,20})?e[+-][0-9]{2}", key):
        key = str(float(key))
    number = _NUMBER.fullmatch(key.replace("\u2212", "-"))
    if not number:
        return key
    sign, whole, decimals = number.groups("")
    return f"{sign}{whole.lstrip('0') or '0'}.{decimals.rstrip('0')}".removesuffix(".")


@lru_cache(CACHE_SIZE)
def name_key(name: str) -> str:
    """`fold` for a tag, a segment or a group."""
    # Only a whole number loses its decimals: the tags v:1.1 and v:1.10 are two versions.
    return ":".join(map(fold, re.sub(r"(^|:)(\d+)\.0$", r"\1\2", name).split(":")))


@lru_cache(CACHE_SIZE)
def column_key(name: str) -> str:
    """What `Ticket ID`, `ticket_id` and `ticketId` have in common."""
    return re.sub(r"[\s_-]+", "", fold(name))


def id_key(name: str) -> str:
    """For joining files. pandas writes the id 7 as 7.0 in a column with gaps, and some tracers put 0x before ids."""
    return name.removeprefix("0x").removesuffix(".0")


def commonest_spellings(counts: Counter[str], key: Callable[[str], str]) -> dict[str, str]:
    """The commonest spelling of each key, whatever the order of the rows. 1 is preferred to 1.0."""
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (bool(re.search(r"\d[.,]0+$", text)), -counts[text], text.swapcase())):
        spellings.setdefault(key(text), text)
    return spellings


def is_blank(value: Any) -> bool:
    """Whether a cell holds nothing. NaN is how pandas writes that."""
    if isinstance(value, str):
        return not trim(value)
    return value is None or (isinstance(value, float) and value != value)


def as_text(value: Any, what: str) -> str:
    """A cell as the text that was typed: a spreadsheet keeps 3 as 3.0. A blank cell is empty."""
    if isinstance(value, str):
        return trim(value)
    if is_blank(value):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, dict | list):
        raise InputError(f"{what} must be one piece of text or a number, not an object or an array")
    if type(value).__name__ == "CellError":
        raise InputError(f"{what} is the spreadsheet error {value.value}")
    return str(value)


def parse_data(text: str, where: str | None = None) -> Any:
    """Decode JSON in which `NaN` stands for a missing value, as Python writes it."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return parse_json(strict_json(text.encode()).decode(), where)


def as_structure(value: Any) -> Any:
    """The object or array that a cell holds as text, also if it was encoded twice. Any other value stays."""
    if isinstance(value, str) and (text := trim(value)).startswith(("{", "[", '"{')):
        with suppress(InputError, UnicodeError):
            return as_structure(parse_data(text))
        # pandas writes lists and dicts to CSV as Python prints them.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _decode(msgspec.json.encode(ast.literal_eval(text[:100_000])))
    return value


@lru_cache(CACHE_SIZE)
def language(text: str) -> str | None:
    """A language tag in its usual case, so that `EN` and `en` are one group. Anything else stays as typed."""
    if tag := re.fullmatch(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?", fold(text)):
        return f"{tag[1]}-{tag[2].upper()}" if tag[2] else tag[1]
    return trim(text) or None


def read_tags(cell: Any) -> tuple[str, ...]:
    """From an array, text with commas or semicolons, or an object, whose entries give NAME:VALUE."""
    tags = as_structure(cell)
    if isinstance(tags, dict):
        tags = [f"{name}:{as_text(part, 'a tag')}" for name, part in tags.items() if not is_blank(part)]
    elif not isinstance(tags, list):
        tags = re.split("[,;]", as_text(tags, "a tag"))
    return tuple(as_text(tag, "a tag") for tag in tags if not is_blank(tag))


def read_segment(cell: Any, column: str) -> str:
    """A value of a column that `--by` names."""
    text = as_text(cell, f'"{column}"')
    return "" if text.lower() in ALWAYS_MISSING else text


def group_digest(value: Any) -> str | None:
    """What stands for a group's name, which may be a customer's address. A digest stands for itself."""
    if isinstance(value, dict | list):
        value = msgspec.json.encode(value, order="sorted").decode() if value else None
    key = name_key(as_text(value, "a group"))
    if not key or key in _NO_GROUP:
        return None
    return key if re.fullmatch("g-[0-9a-f]{16}", key) else f"g-{blake2b(key.encode(), digest_size=8).hexdigest()}"


def read_time(written: Any, form: str | None = None) -> float:
    """Seconds since 1970, from a time in the given `form` or one that has only one reading. Raises `ValueError`."""
    text, moment = str(written).strip(), None
    if form:
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, form)
    if moment is None and _UNIX_TIME.fullmatch(text):
        # The range tells the unit.
        seconds = float(text)
        while _LATEST <= seconds < _LATEST * 1e9:
            seconds /= 1000
    else:
        moment = moment or _certain_time(text.removesuffix(" UTC").removesuffix(" GMT"))
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError("out of range")
    return seconds


def _certain_time(text: str) -> datetime:
    """dateutil would guess: it reads 26/03/02 as 2002, drops BST, and takes GMT+1 for an hour behind."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        match = _DATE_AND_CLOCK.fullmatch(text)
        if not match:
            raise
    date, hour, minutes, half, zone = match.groups("")
    if half:
        hour = str(int(hour) % 12 + (12 if half == "PM" else 0))
    return datetime.fromisoformat(f"{_iso_date(date)}T{hour:0>2}{minutes}{zone}")


@lru_cache(CACHE_SIZE)
def _iso_date(text: str) -> str:
    """Empty for a date that is not certain."""
    for form in _CERTAIN_DATES:
        with suppress(ValueError):
            return f"{datetime.strptime(re.sub('[-/,]', ' ', text), form):%Y-%m-%d}"
    return ""


@lru_cache(CACHE_SIZE)
def split_path(path: str) -> tuple[str, ...]:
    """The steps of a path. `a[0].b` is another way to write `a.0.b`."""
    return tuple(re.sub(r"\[(-?\d+|\*)\]", r".\1", path).removeprefix("$.").strip(".").split(".", MAX_DEPTH))


@lru_cache(CACHE_SIZE)
def by_column_key(names: tuple[str, ...]) -> dict[str, str]:
    """The names by their `column_key`. Databases add "_id" beside the user's "id", which then comes first."""
    return {column_key(name): name for name in sorted(names, key=lambda name: not name.startswith("_"))}


def value_at(row: Row, path: str | None) -> Any:
    """The value in a column or at a path, or None."""
    if path is None:
        return None
    return row[path] if path in row else _follow(row, split_path(path))


def _follow(value: Any, steps: Sequence[str]) -> Any:
    """JSON text is entered, and `*` keeps the object or array that it stands for."""
    if not steps:
        return value
    value = as_structure(value)
    parts = {key: _follow(value[key], rest) for key, rest in _next_keys(value, steps).items()}
    if steps[0] != "*":
        return next(iter(parts.values()), None)
    parts = {key: part for key, part in parts.items() if part is not None}
    return (parts if isinstance(value, dict) else list(parts.values())) or None


def keys_along(value: Any, steps: Sequence[str]) -> tuple[str | int, ...] | None:
    """The real keys and indices that a path with no `*` goes through, or None."""
    keys = []
    while steps:
        matches = _next_keys(value, steps)
        if steps[0] == "*" or not matches:
            return None
        key, steps = matches.popitem()
        keys.append(key)
        value = value[key]
    return tuple(keys)


def without(value: Any, steps: Sequence[str]) -> Any:
    """A copy that lacks what is at the path. An array keeps its length, so that other paths into it still hold."""
    structure = as_structure(value)
    matches = _next_keys(structure, steps)
    if not matches:
        return value
    copy = structure.copy()
    for key, rest in matches.items():
        copy[key] = without(copy[key], rest) if rest else None
        if not rest and isinstance(copy, dict):
            del copy[key]
    return copy


def _next_keys(value: Any, steps: Sequence[str]) -> dict[Any, Sequence[str]]:
    """The keys of `value` that the path starts with, each with the steps that remain."""
    if isinstance(value, list):
        if steps[0] == "*":
            return dict.fromkeys(range(len(value)), steps[1:])
        if re.fullmatch(r"-?[0-9]{1,9}", steps[0]) and -len(value) <= int(steps[0]) < len(value):
            return {int(steps[0]) % len(value): steps[1:]}
    elif isinstance(value, dict):
        if steps[0] == "*":
            return dict.fromkeys(value, steps[1:])
        # A key may itself hold dots, as "input.value" does in traces.
        for end in range(len(steps), 0, -1):
            name = ".".join(steps[:end])
            key = name if name in value else by_column_key(tuple(value)).get(column_key(name))
            if key is not None:
                return {key: steps[end:]}
    return {}


def leaves(path: str, value: Any, depth: int = 8) -> Iterator[tuple[str, Any]]:
    """The path and value of the innermost parts. An array of plain values is one part, and any other shows three."""
    value = as_structure(value)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value[:3]))
    if depth and value and isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(f"{path}.{key}", part, depth - 1)
    else:
        yield path, value


def listing(row: Row, show_text: bool) -> str:
    """A row's paths with their values, from which the user can choose. What may be a key is never shown."""
    lines = []
    for column, cell in row.items():
        for path, value in islice(leaves(column, cell), _PATHS_OF_A_COLUMN):
            shown = as_json(value, 40)
            if _SECRET_NAME.search(path) or _SECRET_VALUE.search(shown) or not show_text:
                shown = "(not shown)"
            lines.append(f"\n  {brief(path)}: {shown}")
    return "Its first row has:" + "".join(lines[:_PATHS_SHOWN])


class RowFilter:
    """`--where PATH=VALUE`. A row needs one of the values given for each path, which are compared as labels are."""

    def __init__(self, conditions: Sequence[str]) -> None:
        self.values: dict[str, set[str]] = {}
        for condition in conditions:
            path, equals, value = condition.partition("=")
            if not (equals and path.strip()):
                raise InputError(f'--where needs PATH=VALUE, such as type=decision, not "{brief(condition)}".')
            self.values.setdefault(path.strip(), set()).add(label_key(value))

    def accepts(self, row: Row) -> bool:
        for path, values in self.values.items():
            cell = value_at(row, path)
            if isinstance(cell, dict | list) or label_key(as_text(cell, f'"{path}"')) not in values:
                return False
        return True
