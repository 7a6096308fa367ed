"""Reading a calibration file and applying it to answers. Fitting one is analysis, and lives there."""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from jevoss.errors import InputError, as_json, brief, suggest
from jevoss.protocol import KINDS, PLACES, Answer, Question, Reply, Request, labels
from jevoss.text import UTF8_ONLY, parse_json, read_text

FORMAT = 1
# No temperature moves an exact zero, and servers that round to two decimals give many. The floor is applied
# as max(p, FLOOR), which keeps the order of answers, and is small enough that 100 zeros gain only 1% in all.
# A file may give each group its own under "floors", up to the most that rounds to 0.00.
FLOOR = 1e-4
HIGHEST_FLOOR = 0.005
# Joins the names of the models behind one reply, the first asked first.
MODEL_JOINER = "+"

Calibration = Mapping[str, Any]

_STEP = 10.0**-PLACES


class _FittedOn(msgspec.Struct):
    models: list[str] = []
    questions: dict[str, list[str]] = {}


def load_calibration(source: str | os.PathLike[str] | Calibration) -> dict[str, Any]:
    """The checked content of a calibration file, ours or JevAlt's. Keys that we do not use are kept."""
    where = "the calibration" if isinstance(source, Mapping) else os.fspath(source)
    data = source if isinstance(source, Mapping) else parse_json(read_text(source, hint=UTF8_ONLY), where)
    try:
        _check(data)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return dict(data)


def _check(data: Any) -> None:
    if not isinstance(data, Mapping):
        raise InputError('it must be a JSON object, such as {"temperatures": {"default": 1.2}}')
    version = data.get("format", FORMAT)
    if type(version) is not int or version < 1:
        raise InputError(f'"format" must be a whole number from 1, not {as_json(version)}')
    if version > FORMAT:
        raise InputError(f"it is in format {version}, and this jevoss reads up to {FORMAT}. Upgrade jevoss.")
    if not {"temperatures", "conformal", "auto_threshold"} & data.keys():
        hint = "".join(suggest(str(key), ["temperatures"]) for key in data if str(key).lower().startswith("temp"))
        raise InputError(f'it has neither "temperatures" nor "conformal", so it would change nothing.{hint}')
    for group, temperature in _groups(data, "temperatures"):
        if not _within(temperature, 1e-6, 1e6):
            raise InputError(
                f'the temperature of "{brief(group)}" must be a positive number, not {as_json(temperature)}'
            )
    for group, floor in _groups(data, "floors"):
        if not _within(floor, _STEP, HIGHEST_FLOOR):
            raise InputError(
                f'the floor of "{brief(group)}" must be from {_STEP:g} to {HIGHEST_FLOOR}, not {as_json(floor)}'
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
        _fitted_on(data)
    except msgspec.ValidationError as error:
        raise InputError(f'"fitted_on" is damaged: {error}') from None


def _groups(data: Calibration, section: str) -> Iterable[tuple[str, Any]]:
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


def _fitted_on(calibration: Calibration) -> _FittedOn:
    return msgspec.convert(calibration.get("fitted_on") or {}, _FittedOn)


def fingerprint(question: Question) -> str:
    """A short digest of a question's wording. The order of options does not count; that of levels does."""
    criteria = question.get("criteria")
    if isinstance(criteria, dict):
        criteria = sorted(criteria.items(), key=lambda option: option[0])
    content = msgspec.json.encode([question["type"], question.get("instructions"), criteria])
    return hashlib.sha256(content).hexdigest()[:12]


def temper(probs: Sequence[float], temperature: float, floor: float = FLOOR) -> tuple[float, ...]:
    """softmax(log(max(p, floor)) / temperature). Above 1 it flattens, and below 1 it sharpens."""
    top = max(*probs, floor)
    weights = [math.pow(max(p, floor) / top, 1 / temperature) for p in probs]
    total = math.fsum(weights)
    return tuple(weight / total for weight in weights)


def group_keys(kind: str, language: str | None) -> tuple[str, ...]:
    """The keys under which a question's temperature or thresholds are looked for, the first match winning."""
    return (f"{kind}:{language}", kind, "default") if language else (kind, "default")


def _look_up(calibration: Calibration, section: str, kind: str, language: str | None) -> Any:
    groups = calibration.get(section) or {}
    return next((groups[key] for key in group_keys(kind, language) if key in groups), None)


def apply_calibration(calibration: Calibration, request: Request, reply: Reply) -> Reply:
    """`reply` with tempered probabilities. No chosen label changes, and no probability is invented."""
    answers = dict(reply.answers)
    for name, question in request.questions.items():
        answer = answers[name]
        temperature = _look_up(calibration, "temperatures", question["type"], request.language)
        if not isinstance(answer, Answer) or answer.probs is None or temperature is None:
            continue
        floor = _look_up(calibration, "floors", question["type"], request.language) or FLOOR
        probs = [round(p, PLACES) for p in temper(answer.probs, temperature, floor)]
        chosen = labels(question, request.abstain).index(answer.label)
        if question["type"] != "choice":
            _keep_lead(answer.probs, probs, chosen)
        answers[name] = replace(answer, probs=tuple(probs), stated=probs[chosen])
    return replace(reply, answers=answers)


def _keep_lead(before: Sequence[float], after: list[float], chosen: int) -> None:
    """A noul or score has no label on the wire, so rounding must not turn its narrow lead into a tie."""
    for rival, p in enumerate(before):
        if p < before[chosen] and after[rival] >= after[chosen] - _STEP:
            after[rival] = round(after[rival] - _STEP, PLACES)
            after[chosen] = round(after[chosen] + _STEP, PLACES)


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
    levels = {float(level): q for level, q in (_look_up(calibration, "conformal", kind, language) or {}).items()}
    level = min((level for level in levels if level >= coverage - _STEP), default=None)
    if kind == "noul" or level is None:
        return None
    least = min(1 - levels[level], max(probs)) - _STEP
    ranked = sorted(zip(options, probs, strict=True), key=lambda pair: (-pair[1], len(pair[0]), pair[0]))
    return [option for option, p in ranked if p >= least], level


def unfinished(calibration: Calibration) -> str | None:
    """What the file came from, if that was a failed fit or an incomplete run."""
    fit = calibration.get("fit")
    if isinstance(fit, Mapping) and fit.get("status") == "failed":
        return "a fit that failed"
    return "an incomplete run" if calibration.get("complete") is False else None


def mismatches(calibration: Calibration, models: Iterable[str], questions: Iterable[tuple[str, Question]]) -> list[str]:
    """How the models and questions in use differ from those of the fit, as sentences. Empty if it does not say."""
    fitted = _fitted_on(calibration)
    found = [f"The calibration comes from {flaw}. Fit it again."] if (flaw := unfinished(calibration)) else []
    # A fallback's name follows the joiner, and its answers are not tempered by this file.
    others = [m for m in models if m not in fitted.models and m.partition(MODEL_JOINER)[0] not in fitted.models]
    if fitted.models and others:
        found.append(
            f"The calibration was fitted on {_some(fitted.models)}, but the answers came from {_some(others)}. "
            "Fit it again for this model."
        )
    if not fitted.questions:
        return found
    known = {name: set(prints) for name, prints in fitted.questions.items()}
    wordings = set().union(*known.values())
    new, reworded = [], []
    for name, question in questions:
        wording = fingerprint(question)
        if name in known and wording not in known[name]:
            reworded.append(name)
        elif wording not in wordings:
            new.append(name)
    if reworded:
        found.append(
            f"The calibration was fitted on other wording or options for {_some(reworded)}, so it may not hold."
        )
    if new:
        found.append(f"The calibration was fitted without {_some(new)}, so it may not hold there.")
    return found


def _some(names: Iterable[str], most: int = 5) -> str:
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(f'"{brief(name)}"' for name in distinct[:most])
    return f"{shown} and {len(distinct) - most:,} more" if len(distinct) > most else shown
