"""What there is to say about one option, and the ways to check a value."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import msgspec

from jevoss.errors import InputError, brief, unknown_name

FilePath = str | os.PathLike[str]
Parser = Callable[[str, Any], Any]
"""From an option's name and the value given, to the value that `Settings` holds. May raise `InputError`."""
Remembered = Literal["data", "target", "goal", "policy"]


@dataclass(frozen=True)
class Option:
    panel: str
    """Its heading in `--help`."""
    metavar: str
    """Empty for a flag that takes no value."""
    help: str
    parse: Parser = lambda _, value: value
    cli_type: Any = str
    saved: bool = False
    """Whether it is part of what a run measures, and so is saved with the run and shown in its repeat command."""
    reads: bool = False
    """Whether it names a file to read, which no output may then replace."""
    python: bool = True
    """False for what a Python caller does with the report, such as saving it."""
    commas: bool = False
    """Whether one word on the command line may hold several values."""
    remembered: Remembered | None = None
    """The part of a project that it belongs to, if `jevoss.toml` may set it. The file may come from someone else, so
    this is never for a key, a consent, a place to write or an address to listen on."""

    @property
    def repeatable(self) -> bool:
        return self.parse in (several, texts, assignments, one_or_several)

    def split(self, values: list[str]) -> list[str]:
        """A list option that was given once may hold several values."""
        if self.commas and len(values) == 1:
            return [part.strip() for part in values[0].split(",") if part.strip()] or values
        return values


def number(kind: type[int] | type[float], low: float, high: float, example: str = "") -> Parser:
    def parse(name: str, value: Any) -> float:
        valid = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if not valid or not low <= value <= high:
            what = "a whole number" if kind is int else "a number"
            span = f"of at least {low}" if high >= 10**6 else f"from {low} to {high:,}"
            raise InputError(f"{name} must be {what} {span}{example and f', such as {example}'}, not {brief(value)}.")
        return kind(value)

    return parse


def one_of(words: tuple[str, ...]) -> Parser:
    def parse(name: str, value: Any) -> str:
        if value not in words:
            raise unknown_name(name, value, words)
        return str(value)

    return parse


def switch(_: str, value: Any) -> bool:
    return bool(value)


def as_text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be text, not {brief(repr(value))}.")
    return str(os.fspath(value))


def text_or_json(name: str, value: Any) -> str:
    return msgspec.json.encode(value).decode() if isinstance(value, Mapping) else as_text(name, value)


def several(_: str, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def texts(name: str, value: Any) -> tuple[str, ...]:
    return tuple(map(str, several(name, value)))


def assignments(name: str, value: Any) -> tuple[str, ...]:
    """Texts such as "a=1", which Python may give as a mapping."""
    return texts(name, [f"{key}={each}" for key, each in value.items()] if isinstance(value, Mapping) else value)


def one_or_several(_: str, value: Any) -> Any:
    """For a value that may be a list itself."""
    return value
