"""The temperatures and conformal sets of a file: ours, JevAlt's or that of JevOss 0.1."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta
from msgspec.structs import replace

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
from jevoss.protocol import FLOOR, HIGHEST_FLOOR, PLACES, Answer, Reply, Request, labels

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


T = TypeVar("T")


def temper(probs: Sequence[float], temperature: float, floor: float = FLOOR) -> tuple[float, ...]:
    """softmax(log(max(p, floor)) / temperature). Above 1 it flattens, and below 1 it sharpens."""
    top = max(*probs, floor)
    weights = [math.pow(max(p, floor) / top, 1 / temperature) for p in probs]
    total = math.fsum(weights)
    return tuple(weight / total for weight in weights)


def _look_up(groups: Mapping[str, T], kind: str, language: str | None) -> T | None:
    return next((groups[key] for key in group_keys(kind, language) if key in groups), None)


def apply_calibration(calibration: Calibration, request: Request, reply: Reply) -> Reply:
    """`reply` with tempered probabilities. No chosen label changes, and no probability is invented."""
    answers = dict(reply.answers)
    for name, question in request.questions.items():
        answer = answers[name]
        temperature = _look_up(calibration.temperatures, question["type"], request.language)
        if not isinstance(answer, Answer) or answer.probs is None or temperature is None:
            continue
        floor = _look_up(calibration.floors, question["type"], request.language) or FLOOR
        probs = [round(p, PLACES) for p in temper(answer.probs, temperature, floor)]
        chosen = labels(question, request.abstain).index(answer.label)
        if question["type"] != "choice":
            _keep_lead(answer.probs, probs, chosen)
        answers[name] = replace(answer, probs=tuple(probs), stated=probs[chosen])
    return replace(reply, answers=answers)


def _keep_lead(before: Sequence[float], after: list[float], chosen: int) -> None:
    """A noul or score has no label on the wire, so rounding must not turn its narrow lead into a tie."""
    for rival, p in enumerate(before):
        if p < before[chosen] and after[rival] >= after[chosen] - STEP:
            after[rival] = round(after[rival] - STEP, PLACES)
            after[chosen] = round(after[chosen] + STEP, PLACES)


def conformal_set(
    calibration: Calibration,
    kind: str,
    language: str | None,
    options: Sequence[str],
    probs: Sequence[float],
    coverage: float,
) -> tuple[list[str], float] | None:
    """The options to keep, likeliest first, and the coverage level used: the lowest that reaches `coverage`.

    `probs` are calibrated already. None for a noul, and when the file has no such level.
    """
    levels = _look_up(calibration.conformal, kind, language) or {}
    level = min((level for level in levels if level >= coverage - STEP), default=None)
    if kind == "noul" or level is None:
        return None
    least = min(1 - levels[level], max(probs)) - STEP
    ranked = sorted(zip(options, probs, strict=True), key=lambda pair: (-pair[1], len(pair[0]), pair[0]))
    return [option for option, p in ranked if p >= least], level
