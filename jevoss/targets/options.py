"""The options that say how a target is asked, checked the same way wherever they were written."""

import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, get_args

from msgspec.structs import astuple, replace

from jevoss.backends import BACKENDS, backend_of
from jevoss.errors import InputError, brief, unknown_name
from jevoss.target import Mode, Price, Reasoning, Target

MAX_SAMPLES = 1000
MAX_WORKERS = 4096
MAX_SECONDS = 86_400
_WORDS = {"mode": get_args(Mode), "reasoning": get_args(Reasoning)}
# One sample would turn a bare label into a probability of 1.
_COUNTS = {"samples": (2, MAX_SAMPLES), "workers": (1, MAX_WORKERS)}
_AMOUNTS = {"rate": 1_000_000, "timeout": MAX_SECONDS}


def tune(target: Target, given: Mapping[str, Any]) -> Target:
    """`target` with those of mode, samples, reasoning, workers, rate, timeout, ipv4, price and sure that are given."""
    changes: dict[str, Any] = {}
    for name, value in given.items():
        if name in _WORDS:
            if value not in _WORDS[name]:
                raise unknown_name(name, value, _WORDS[name])
            changes[name] = str(value)
        elif name in _COUNTS:
            low, high = _COUNTS[name]
            if not isinstance(value, Integral) or not low <= _number(value) <= high:
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {brief(value)}.")
            changes[name] = int(value)
        elif name in _AMOUNTS:
            if not 0 < _number(value) <= _AMOUNTS[name]:
                raise InputError(f"{name} must be a number above 0 and up to {_AMOUNTS[name]:,}, not {brief(value)}.")
            changes[name] = float(value)
        elif name == "sure":
            if not 0 <= _number(value) <= 1:
                raise InputError(f"sure must be a probability from 0 to 1, such as 0.8, not {brief(value)}.")
            changes["fallback_below"] = float(value)
        elif name == "ipv4":
            changes[name] = bool(value)
        elif name == "price":
            changes[name] = _price(value)
    target = replace(target, **changes)
    if target.mode not in (modes := backend_of(target).modes):
        others = " or ".join(name for name, backend in BACKENDS.items() if target.mode in backend.modes)
        raise InputError(
            f"Mode {target.mode} works with only the {others} backend, not {target.backend}. "
            f"Choose from: {', '.join(modes)}."
        )
    if target.mode == "logprobs" and target.thinks:
        raise InputError("Mode logprobs reads the first token of the reply, so reasoning must be off.")
    return target


def _number(value: object) -> float:
    """NaN, which fails every comparison, for anything but a number."""
    with suppress(OverflowError):
        if isinstance(value, Real) and not isinstance(value, bool):
            return float(value)
    return math.nan


def _price(value: object) -> Price:
    parts = str(value).replace("$", "").strip().split(",", 1)
    with suppress(ValueError):
        price = value if isinstance(value, Price) else Price(*map(float, parts))
        decimal_comma = parts[0] == "0" and price.output > 0  # "0,042" does not mean 0 for input and 42 for output.
        if not decimal_comma and all(part is None or 0 <= _number(part) < 1e6 for part in astuple(price)):
            return price
    raise InputError(
        f'The price "{brief(value)}" is not IN or IN,OUT in dollars per million tokens, with a decimal point, '
        "such as 0.042 or 0.10,0.50."
    )
