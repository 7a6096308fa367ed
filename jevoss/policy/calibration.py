"""The temperatures and conformal sets of a file: ours, JevAlt's or that of JevOss 0.1."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from jevoss.errors import InputError
from jevoss.policy.reading import (
    FitFile,
    FittedItems,
    PolicySource,
    check_format,
    converted,
    holds_policy,
    known_keys,
    read_object,
    require,
)
from jevoss.policy.rule import Probability
from jevoss.protocol import PLACES

# No temperature moves an exact zero, and servers that round to two decimals give many. The floor is applied
# as max(p, FLOOR), which keeps the order of answers, and is small enough that 100 zeros gain only 1% in all.
# A file may give each group another under "floors", up to the most that rounds to 0.00.
FLOOR = 1e-4
HIGHEST_FLOOR = 0.005
STEP = 10.0**-PLACES

_Group = Annotated[str, Meta(pattern="^(default|(choice|noul|score)(:.*)?)$")]


class _FittedOn(FittedItems, frozen=True):
    models: list[str] = []
    questions: dict[str, list[str]] = {}
    """The fingerprints of each question's wordings."""


class Calibration(FitFile, frozen=True):
    """The first three fields are by fit group: see `group_keys`."""

    noun = "calibration"
    temperatures: dict[_Group, Annotated[float, Meta(ge=1e-6, le=1e6)]] = {}
    floors: dict[_Group, Annotated[float, Meta(ge=STEP, le=HIGHEST_FLOOR)]] = {}
    conformal: dict[_Group, dict[Annotated[float, Meta(gt=0, le=1)], Probability]] = {}
    """By coverage level, the q of "keep each option with 1 - p <= q"."""
    fitted_on: _FittedOn = _FittedOn()


def group_keys(kind: str, language: str | None) -> tuple[str, ...]:
    """The keys under which a question's temperature or thresholds are looked for, the first match winning."""
    return (f"{kind}:{language}", kind, "default") if language else (kind, "default")


def parse_calibration(data: Mapping[str, Any], where: str = "the calibration") -> Calibration:
    """From the content of a file, which is what `Target.calibration` holds."""
    check_format(data, where)
    if data.keys().isdisjoint(("temperatures", "conformal", "auto_threshold")):
        require(not holds_policy(data), f"{where} is a policy, not a calibration. Apply it with --policy.")
        raise InputError(f'{where} has neither "temperatures" nor "conformal", so it would change nothing.')
    return converted(known_keys(data), Calibration, where)


def load_calibration(source: PolicySource) -> dict[str, Any]:
    """The checked content of a calibration file. Keys that we do not use are kept."""
    data, where = read_object(source, "the calibration")
    parse_calibration(data, where)
    return data


def calibration_at(path: Path) -> Calibration | None:
    """The content of `path`, if it is a calibration file."""
    try:
        return parse_calibration(load_calibration(path))
    except InputError:
        return None
