"""Passing plain text and numbers straight to a command. typer would import pydantic to check them, which is slow."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

_NUMBERS = {int: r"[0-9]{1,18}", float: r"[0-9]{1,18}(\.[0-9]{1,18})?"}


class PlainValues:
    """To mix into a typer command or group. Any other value, and so every error, is still typer's."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            parameter.process_value = partial(_value, parameter, partial(type(parameter).process_value, parameter))
        return parameters


def _value(parameter: Any, check: Callable[[Any, Any], Any], ctx: Any, value: Any) -> Any:
    if value is None and not parameter.required:
        return parameter.callback(ctx, parameter, None) if parameter.callback else None
    kind = getattr(getattr(parameter, "type_descriptor", None), "annotation", None)
    if not value or parameter.callback:
        return check(ctx, value)
    if kind is str and isinstance(value, str):
        return value
    if kind == list[str] and isinstance(value, list | tuple):
        return list(value)
    unbounded = kind in _NUMBERS and not parameter.type_descriptor.is_ranged
    if kind and unbounded and re.fullmatch(_NUMBERS[kind], str(value)):
        return kind(value)
    return check(ctx, value)
