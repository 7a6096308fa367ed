"""Reading a calibration file: ours, JevAlt's or that of JevOss 0.1."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, as_json, brief, suggest
from jevoss.policy.reading import holds_policy
from jevoss.protocol import KINDS, PLACES
from jevoss.results.fit_messages import CalibrationWarning
from jevoss.results.messages import Message
from jevoss.text import UTF8_ONLY, parse_json, read_text

FORMAT = 1
# No temperature moves an exact zero, and servers that round to two decimals give many. The floor is applied
# as max(p, FLOOR), which keeps the order of answers, and is small enough that 100 zeros gain only 1% in all.
# A file may give each group another under "floors", up to the most that rounds to 0.00.
FLOOR = 1e-4
HIGHEST_FLOOR = 0.005
STEP = 10.0**-PLACES


class Calibration(msgspec.Struct, frozen=True):
    """What jevoss uses of a file. The first three fields are by fit group: see `group_keys`."""

    temperatures: Mapping[str, float]
    floors: Mapping[str, float]
    conformal: Mapping[str, Mapping[float, float]]
    """By coverage level, the q of "keep each option with 1 - p <= q"."""
    models: list[str]
    questions: dict[str, list[str]]
    """The fingerprints of the wordings that it was fitted on. Like `models`, it is empty if the file does not say."""
    flaw: Message | None
    items: int = 0
    sketch: str | None = None
    """See `mismatches.sketch`. Files without text, and older ones, have none."""
    source: str | None = None
    """The name of the data that it was fitted on."""


class _FittedOn(msgspec.Struct):
    models: list[str] = []
    questions: dict[str, list[str]] = {}
    items: int = 0
    sketch: str | None = None


def group_keys(kind: str, language: str | None) -> tuple[str, ...]:
    """The keys under which a question's temperature or thresholds are looked for, the first match winning."""
    return (f"{kind}:{language}", kind, "default") if language else (kind, "default")


def load_calibration(source: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """The checked content of a calibration file. Keys that we do not use are kept."""
    where = "the calibration" if isinstance(source, Mapping) else os.fspath(source)
    data = source if isinstance(source, Mapping) else parse_json(read_text(source, hint=UTF8_ONLY), where)
    try:
        parse_calibration(data)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return dict(data)


def calibration_at(path: Path) -> dict[str, Any] | None:
    """The content of `path`, if it is a calibration file."""
    try:
        return load_calibration(path) if path.is_file() else None
    except InputError:
        return None


def flaw_of(data: Mapping[str, Any]) -> Message | None:
    """What a file's content came from, if that was a failed fit or an incomplete run."""
    fit = data.get("fit")
    if isinstance(fit, Mapping) and fit.get("status") == "failed":
        return Message(CalibrationWarning.FAILED_FIT)
    return Message(CalibrationWarning.INCOMPLETE_RUN) if data.get("complete") is False else None


def parse_calibration(data: Any) -> Calibration:
    """From the content of a file, which is what `Target.calibration` holds."""
    if not isinstance(data, Mapping):
        raise InputError('it must be a JSON object, such as {"temperatures": {"default": 1.2}}')
    version = data.get("format", FORMAT)
    if type(version) is not int or version < 1:
        raise InputError(f'"format" must be a whole number from 1, not {as_json(version)}')
    if version > FORMAT:
        raise InputError(f"it is in format {version}, and this jevoss reads up to {FORMAT}. Upgrade jevoss.")
    if not {"temperatures", "conformal", "auto_threshold"} & data.keys():
        if holds_policy(data):
            raise InputError("it is a policy, not a calibration. Apply it with --policy.")
        hint = "".join(suggest(str(key), ["temperatures"]) for key in data if str(key).lower().startswith("temp"))
        raise InputError(f'it has neither "temperatures" nor "conformal", so it would change nothing.{hint}')
    for group, temperature in _groups(data, "temperatures"):
        if not _within(temperature, 1e-6, 1e6):
            raise InputError(
                f'the temperature of "{brief(group)}" must be a positive number, not {as_json(temperature)}'
            )
    for group, floor in _groups(data, "floors"):
        if not _within(floor, STEP, HIGHEST_FLOOR):
            raise InputError(
                f'the floor of "{brief(group)}" must be from {STEP:g} to {HIGHEST_FLOOR}, not {as_json(floor)}'
            )
    for group, levels in _groups(data, "conformal"):
        if not isinstance(levels, Mapping):
            raise InputError(f'"conformal" for "{brief(group)}" must map each coverage level to a threshold')
        for level, threshold in levels.items():
            try:
                valid = 0 < float(level) <= 1
            except (TypeError, ValueError):
                valid = False
            if not valid or not _within(threshold, 0, 1):
                raise InputError(
                    f'"conformal" for "{brief(group)}" has "{brief(level)}": {brief(threshold)}; '
                    'a coverage level and its threshold are both from 0 to 1, such as "0.9": 0.81'
                )
    try:
        # JevOss 0.1 wrote the number of items here.
        fitted_on = (
            _FittedOn()
            if type(data.get("fitted_on")) is int
            else msgspec.convert(data.get("fitted_on") or {}, _FittedOn)
        )
    except msgspec.ValidationError as error:
        raise InputError(f'"fitted_on" is damaged: {error}') from None
    temperatures, floors, conformal = (data.get(section) or {} for section in ("temperatures", "floors", "conformal"))
    cutoffs = {group: {float(level): q for level, q in levels.items()} for group, levels in conformal.items()}
    return Calibration(
        temperatures,
        floors,
        cutoffs,
        fitted_on.models,
        fitted_on.questions,
        flaw_of(data),
        fitted_on.items,
        fitted_on.sketch,
        _source(data),
    )


def _source(data: Any) -> str | None:
    for key in ("settings", "source", "name"):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data if isinstance(data, str) else None


def _groups(data: Mapping[str, Any], section: str) -> Iterable[tuple[str, Any]]:
    groups = {} if data.get(section) is None else data[section]
    if not isinstance(groups, Mapping):
        raise InputError(f'"{section}" must be an object with keys such as "choice", "choice:en" or "default"')
    for group in groups:
        kind = str(group).partition(":")[0]
        if group != "default" and kind not in KINDS:
            hint = suggest(kind, (*KINDS, "default")) or ' Use a type, "type:language" or "default".'
            raise InputError(f'"{section}" has the key "{brief(group)}", which matches no question.{hint}')
    return groups.items()


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high
