"""From keywords, or the values of flags, to checked settings."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from jevoss.errors import InputError, flag, suggest
from jevoss.settings.definitions import OPTIONS, Settings
from jevoss.settings.option import Option

F = TypeVar("F", bound=Callable[..., Any])


def options_of(command: str, *, python: bool) -> dict[str, Option]:
    return {
        name: option
        for name, option in OPTIONS.items()
        if option.is_for(command) and option.is_keyword(command) >= python
    }


def parse_settings(command: str, values: Mapping[str, Any], *, python: bool = True) -> Settings:
    """None, and False for a flag that takes no value, mean "not given"."""
    known, checked = options_of(command, python=python), {}
    for name, value in values.items():
        if name not in OPTIONS or OPTIONS[name].is_keyword(command) < python:
            raise InputError(f'There is no option "{name}" here.{suggest(name, known)}')
        if value is None or (not OPTIONS[name].metavar and not value):
            continue
        if name not in known:
            others = ", ".join(OPTIONS[name].commands.split())
            raise InputError(f"{command} takes no {flag(name)}. That option is for: {others}.")
        checked[name] = known[name].parse(name, value)
    return Settings().updated(**checked)


def with_parameters(function: F, parameters: Mapping[str, tuple[Any, Any]]) -> F:
    """Show `parameters`, each a default and an annotation, in place of the function's `**options`."""
    signature = inspect.signature(function)
    shown = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    for name, (default, hint) in parameters.items():
        shown.setdefault(
            name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        )
    function.__signature__ = signature.replace(parameters=list(shown.values()))  # type: ignore[attr-defined]
    return function


def keywords(command: str) -> Callable[[F], F]:
    """List a command's options in a public function's signature, for `help` and for completion."""
    parameters = dict.fromkeys(options_of(command, python=True), (None, inspect.Parameter.empty))
    return lambda function: with_parameters(function, parameters)
