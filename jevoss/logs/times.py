"""Times as people and programs write them, as seconds since 1970. One with no zone is taken as UTC."""

import re
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from jevoss.errors import InputError, brief

# From 1973 to 2100. A smaller number is more likely a duration, and the range tells the unit.
_EARLIEST, _LATEST = 1e8, 4.1e9
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = re.compile(r"[0-9]{9,19}(?:[.,][0-9]+)?|[0-9]\.[0-9]{9,}[eE]\+?[0-9]+")
_CLOCK = re.compile(
    r"(?:^|[\sT:,_]+|\s+at\s+)([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)\s*([ap]m)?"
    r"\s*(?:z|utc|gmt)?\s*([+-][0-9]{2}(?::?[0-9]{2})?)?(?:\s*utc)?$",
    re.I,
)
_SERIAL, _SERIAL_OF_1970 = re.compile(r"[3-6][0-9]{4}(?:[.,][0-9]+)?"), 25569
_MAY_BE_THOUSANDS = re.compile(r"[1-9](?:[0-9]?,|\.)[0-9]{3}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")


class EitherWay(NamedTuple):
    """The readings of a date such as 01/02/2026. One that is no date is None."""

    day_first: float | None
    month_first: float | None


def epoch_seconds(value: Any) -> float:
    """For a time that can be read in one way only. Raises `ValueError`."""
    if isinstance(time := read_time(value), EitherWay):
        raise ValueError
    return time


def read_time(value: Any) -> float | EitherWay:
    """Raises `ValueError`."""
    if type(value) in (int, float):
        return _from_number(value)
    if isinstance(value, datetime):
        return _seconds(value)
    if len(text := str(value).strip()) > 60:
        raise ValueError
    if _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    try:
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        return _from_words(text.lower())


def from_serial(value: Any) -> Any:
    """A spreadsheet's count of days as seconds. Any other value stays."""
    if not _SERIAL.fullmatch(text := str(value).strip()):
        return value
    return round((float(text.replace(",", ".")) - _SERIAL_OF_1970) * 86400)


def read_duration(value: Any, unit: Literal["s", "ms"]) -> float:
    """In seconds, or 0 for a value that says it is unknown. Raises `ValueError`."""
    if type(value) not in (int, float):
        text = "".join(str(value).lower().split())
        if unit == "ms" and _MAY_BE_THOUSANDS.fullmatch(text.removesuffix(unit)):
            raise ValueError
        value = 0 if text in ("", "-", "n/a") else float(text.removesuffix(unit).replace(",", "."))
    scale = 1000 if unit == "ms" else 1
    return round(float(value) / scale, 6) if 0 < value < 1e6 * scale else 0.0


def _from_number(number: float) -> float:
    for unit in (1, 10**3, 10**6, 10**9):
        if _EARLIEST * unit <= number < _LATEST * unit:
            return number / unit
    if len(digits := str(number).removesuffix(".0")) in (8, 14):
        return _seconds(datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}"))
    raise ValueError


def _seconds(moment: datetime) -> float:
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError
    return seconds


def _from_words(text: str) -> float | EitherWay:
    clock = "00:00"
    if match := _CLOCK.search(text):
        hour, rest, half, zone = match.groups("")
        text = text[: match.start()]
        clock = f"{int(hour) % 12 + 12 * (half == 'pm') if half else int(hour):02}{rest}{zone}"

    def at(year: str, month: str | int, day: str) -> float:
        return _seconds(datetime.fromisoformat(f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}T{clock}"))

    parts = re.findall(r"[0-9]+|[^\W0-9]+", re.sub(r"(?<=[0-9])(?:st|nd|rd|th)\b", "", _WEEKDAY.sub("", text)))
    a, b, c = parts
    if len(a) == 4 and a.isdecimal():
        return at(a, b if b.isdecimal() else _MONTHS.index(b[:3]) + 1, c)
    if not (a.isdecimal() and b.isdecimal()):
        month, day = (b, a) if a.isdecimal() else (a, b)
        return at(c, _MONTHS.index(month[:3]) + 1, day)
    if "." in text:  # No country that writes dots puts the month first.
        return at(c, b, a)
    return EitherWay(at(c, b, a) if int(b) <= 12 else None, at(c, a, b) if int(a) <= 12 else None)


class DayOrder:
    """Whether a log puts the day or the month first, which any day after the 12th shows."""

    def __init__(self) -> None:
        self._shown: dict[bool, str] = {}
        self._doubtful: str | None = None

    def observe(self, time: EitherWay, written: object, place: str) -> None:
        if time == (None, None):
            raise ValueError
        if None in time:
            self._shown.setdefault(time.month_first is None, f'"{brief(written)}" ({place})')
        elif time.day_first != time.month_first:
            self._doubtful = self._doubtful or f'{place}: "{brief(written)}"'

    def day_first(self, log: str) -> bool:
        cure = "Write the times with the year first, as in 2026-01-31."
        if len(self._shown) == 2:
            raise InputError(
                f"{log} has the day first in {self._shown[True]}, and the month first in {self._shown[False]}. {cure}"
            )
        if self._doubtful and not self._shown:
            raise InputError(
                f"{log}, {self._doubtful} may have the day or the month first, and no other time shows which. {cure}"
            )
        return False not in self._shown
