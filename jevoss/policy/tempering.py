"""Applying a calibration to a reply: its temperatures, and its conformal sets."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from jevoss.policy.calibration import FLOOR, STEP, Calibration, group_keys
from jevoss.protocol import PLACES, Answer, Reply, Request, labels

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
