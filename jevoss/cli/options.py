"""Flags, from the definitions in `jevoss.settings`."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from jevoss.errors import flag, suggest
from jevoss.settings import Option, parse_settings
from jevoss.settings.parsing import options_of, with_parameters

SuiteOrRun = Annotated[
    str | None,
    typer.Argument(
        metavar="SUITE|RUN", help="Labelled data, or a saved run's folder. Default: the suite in jevoss.toml."
    ),
]
SavedRun = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's folder: the one given as --run, or one under jevoss-runs.")
]


def command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a function the flags of that command. It receives them checked, as its last parameter, `settings`."""
    options = options_of(name, python=False)

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def run(**values: Any) -> None:
            given = {key: _split(option, values.pop(key)) for key, option in options.items()}
            function(**values, settings=parse_settings(name, given, python=False))

        signature = inspect.signature(function)
        arguments = [parameter for key, parameter in signature.parameters.items() if key != "settings"]
        run.__signature__ = signature.replace(parameters=arguments)  # type: ignore[attr-defined]
        with_parameters(run, {key: _parameter(key, option, name) for key, option in options.items()})
        run.__annotations__ = {key: p.annotation for key, p in inspect.signature(run).parameters.items()}
        return run

    return decorate


def _parameter(name: str, option: Option, command: str) -> tuple[Any, Any]:
    text = option.help_in.get(command, option.help)
    declared = typer.Option(flag(name), metavar=option.metavar, help=text, rich_help_panel=option.panel)
    kind = (list[str] if option.repeatable else option.cli_type) | None if option.metavar else bool
    return None if option.metavar else False, Annotated[kind, declared]


def _split(option: Option, value: Any) -> Any:
    return (option.split(value) if value else None) if option.repeatable else value


def join_lists(words: list[str]) -> list[str]:
    """Read `--probes a b c` and `--options a b c` as one list each, as people often write them."""
    joined: list[str] = []
    for word in words:
        name = joined[-2] if len(joined) > 1 and not word.startswith("-") else None
        if name == flag("probes") and _is_probe(word):
            joined[-1] += f",{word}"
        elif name == flag("options") and not _is_argument(word):
            joined += [name, word]
        else:
            joined.append(word)
    return joined


def _is_probe(word: str) -> bool:
    """A near miss counts, so that its error names probes."""
    from jevoss.probes import PROBES

    names, first = PROBES.names(), word.strip(",").partition(",")[0]
    return first in names or bool(first.replace("-", "").isalpha() and suggest(first, names) and not _is_argument(word))


def _is_argument(word: str) -> bool:
    """Whether a word names a suite or a target, and so is no further value of a list."""
    from jevoss.suites.catalog import builtin_manifests

    return "://" in word or word in builtin_manifests() or os.path.exists(word)  # noqa: PTH110 (never raises)
