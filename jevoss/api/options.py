"""The keywords of the public functions. They are the command line's options, and None means "not given"."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from os import PathLike
from typing import Any, TypedDict

from jevoss.errors import InputError, brief, suggest
from jevoss.probes.base import Probe
from jevoss.targets import TargetOptions

FilePath = str | PathLike[str]


class DataOptions(TypedDict, total=False):
    question: str | None
    questions: FilePath | Mapping[str, Any] | None
    text: str | Sequence[str] | None
    label: str | None
    id: str | None
    options: Sequence[str] | None
    score_labels: str | None
    encoding: str | None
    sheet: str | None
    rows: FilePath | None
    data_dir: FilePath | None


class SendOptions(TypedDict, total=False):
    limit: int | None
    require: str | Sequence[str] | None
    budget: float | None
    yes: bool
    """Go ahead with a run that is estimated above $1."""
    latency: int | None
    shrink: bool
    shrink_budget: int | None


class EvalOptions(TargetOptions, DataOptions, SendOptions, total=False):
    seed: int | None
    run: FilePath | None
    location: str | None


class ProbeRunOptions(EvalOptions, total=False):
    probes: str | Sequence[str | Probe] | None
    thorough: bool
    orders: int | None
    words: int | str | Sequence[int] | None
    attacks: FilePath | None
    filler: FilePath | None
    tolerance: float | None
    stop_early: bool


class ResumeOptions(SendOptions, total=False):
    endpoint: str | None
    """The run's own, with the user name and password that were not saved."""
    api_key: str | None
    workers: int | None
    rate: float | None
    timeout: float | None


# Each number's type and range.
_NUMBERS: dict[str, tuple[type, float, float]] = {
    "limit": (Integral, 1, 10**9),
    "seed": (Integral, 0, 2**63 - 1),
    "latency": (Integral, 0, 10**6),
    "shrink_budget": (Integral, 1, 10**6),
    "budget": (Real, 0, 10**9),
    "sure": (Real, 0, 1),
    "tolerance": (Real, 0.001, 0.5),
}


def given(options: Mapping[str, Any], kind: type | None = None) -> dict[str, Any]:
    """The options that were given, checked. With `kind`, a name that it lacks is refused."""
    checked = {}
    for name, value in options.items():
        if kind is not None and name not in kind.__annotations__:
            raise InputError(f'There is no option "{name}" here.{suggest(name, kind.__annotations__)}')
        if value is not None and name in _NUMBERS:
            number, low, high = _NUMBERS[name]
            if not isinstance(value, number) or isinstance(value, bool) or not low <= value <= high:  # type: ignore[operator]
                what = "a whole number" if number is Integral else "a number"
                span = f"of at least {low}" if high > 1 else f"from {low} to {high}"
                raise InputError(f"{name} must be {what} {span}, not {brief(value)}.")
            value = int(value) if number is Integral else float(value)  # type: ignore[call-overload, arg-type]
        if value is not None:
            checked[name] = value
    return checked


def only(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that the TypedDict `kind` has."""
    return {name: value for name, value in options.items() if name in kind.__annotations__}
