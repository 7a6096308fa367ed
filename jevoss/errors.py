"""The errors that jevoss raises on purpose. Each message names the place and the cause, as plain text."""

from collections.abc import Collection, Iterable


class JevossError(Exception):
    """Base of every expected failure. The command line prints the message and exits with `exit_code`."""

    exit_code = 2


class InputError(JevossError, ValueError):
    """A file, option or argument is wrong. Nothing was sent because of it."""


class UnsupportedError(InputError):
    """The target cannot carry a request, which another target might."""


class RunError(JevossError):
    """The work could not be finished: the server is unreachable, the key was refused or the disk is full."""

    exit_code = 3


class UnreachableError(RunError):
    """Nothing answers at the target's address."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for an optional dependency that is not installed."""
    return InputError(f'{purpose} needs the "{extra}" extra. In a clone of jevoss, run: pip install ".[{extra}]"')


def suggest(word: str, known: Iterable[str]) -> str:
    """` Did you mean "x"?` for the nearest of `known`, or nothing when none is near."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.strip().casefold()[:200], folded, n=1)
    return f' Did you mean "{folded[near[0]]}"?' if near else ""


def unknown_name(noun: str, word: object, known: Collection[str]) -> InputError:
    """The error for a name that is not one of `known`."""
    hint = suggest(str(word), known) or f" Choose from: {', '.join(known)}."
    return InputError(f'There is no {noun} "{brief(word)}".{hint}')


def flag(name: str) -> str:
    """An option's keyword as the command line spells it."""
    return f"--{name.rstrip('_').replace('_', '-')}"


def brief(value: object, width: int = 80) -> str:
    """A user's value on one line, short enough for a message."""
    text = " ".join(str(value)[: width * 4].split())
    return text if len(text) <= width else text[: width - 1] + "…"


def as_json(value: object, width: int = 80) -> str:
    """A value from a JSON file, for a message in which its quotes or its padding may be the fault."""
    import json

    return brief(json.dumps(value, ensure_ascii=False, default=str, skipkeys=True), width)
