"""Reading a policy from a file of `tune` or `calibrate`, and checking that its parts fit together."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevoss.errors import InputError, as_json, brief
from jevoss.policy.correction import Correction
from jevoss.policy.file import FORMAT, PolicyFile, QuestionPolicy
from jevoss.policy.rule import Rule
from jevoss.protocol import MAX_DEPTH, Question, check_questions, labels
from jevoss.text import UTF8_ONLY, parse_json, read_text

T = TypeVar("T")

PolicySource = str | os.PathLike[str] | Mapping[str, Any]
"""A file, or its content."""

# Far above any fit, and low enough that no sum of products overflows.
_LARGEST_WEIGHT = 1e100
_WRITERS = "`jevoss tune` and `jevoss calibrate` write one"


class _FittedOn(Struct, frozen=True):
    items: int = 0
    sketch: str | None = None


class _Source(Struct, frozen=True):
    name: str | None = None


class _Settings(Struct, frozen=True):
    source: _Source | None = None


class _Target(Struct, frozen=True):
    name: str | None = None
    endpoint: str | None = None
    model: str | None = None
    mode: str | None = None


class PolicyContent(Struct, frozen=True):
    """The keys of a file that are used. All but the first describe the fit, for warnings, and may be absent."""

    policy: PolicyFile
    complete: bool = True
    fitted_on: _FittedOn = _FittedOn()
    settings: _Settings = _Settings()
    target: _Target = _Target()


def read_policy(source: PolicySource, where: str = "the policy") -> PolicyContent:
    """`where` names a source that is no file, in errors."""
    if isinstance(source, str | os.PathLike):
        where, text = os.fspath(source), read_text(source, hint=UTF8_ONLY)
    elif isinstance(source, Mapping):
        text = _as_text(source, where)
    else:
        raise InputError(f"policy must be a file's name or its content as a mapping, not {brief(repr(source))}.")
    data = parse_json(text, where)
    try:
        policy = _policy(data)
        described = {key: data[key] for key in PolicyContent.__struct_fields__ if data.get(key) is not None}
        return _converted(described | {"policy": policy}, PolicyContent, "the description of the fit")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def policy_at(path: Path) -> PolicyContent | None:
    """The content of `path`, if it is a policy file."""
    try:
        return read_policy(path) if path.suffix.lower() == ".json" and path.is_file() else None
    except InputError:
        return None


def holds_policy(data: Any) -> bool:
    """Whether a file's content looks like a policy, even a damaged or newer one."""
    return isinstance(data, Mapping) and isinstance(data.get("policy"), Mapping) and "questions" in data["policy"]


def _as_text(content: Mapping[str, Any], where: str) -> str:
    try:
        return msgspec.json.encode(dict(content)).decode()
    except RecursionError:
        raise InputError(f"{where} is nested more than {MAX_DEPTH} levels deep") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} holds something that JSON cannot carry: {brief(error)}") from None


def _converted(data: Any, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place} is damaged: {brief(str(error).replace('`$.', '`'), 200)}") from None


def _policy(data: Any) -> PolicyFile:
    stored = data.get("policy") if isinstance(data, dict) else None
    version = stored.get("format", FORMAT) if isinstance(stored, dict) else FORMAT
    if type(version) is not int or version < 1:
        raise InputError(f'the "format" of the policy must be a whole number from 1, not {as_json(version)}')
    if version > FORMAT:
        raise InputError(f"the policy is in format {version}, and this jevoss reads up to {FORMAT}. Upgrade jevoss.")
    if not holds_policy(data):
        if isinstance(data, dict) and "temperatures" in data:
            raise InputError(
                "it is a calibration without a rule for acting, which needs the same questions in every item. "
                "Apply it with --calibration, or fit it again."
            )
        raise InputError(f'it is not a policy, since it has no "policy" with "questions". {_WRITERS}.')
    entries = data["policy"]["questions"]
    if not (isinstance(entries, dict) and entries):
        raise InputError('the "questions" of the policy must be an object with at least one question')
    questions = {name: _entry(name, entry) for name, entry in entries.items()}
    for name, entry in questions.items():
        if entry.correction is not None:
            _check_correction(entry.correction, name, questions)
        if entry.rule is not None:
            _check_rule(entry.rule, entry.labels, f'the rule for "{brief(name)}"')
    return _converted(data["policy"] | {"questions": questions}, PolicyFile, "the policy")


def _entry(name: str, data: Any) -> QuestionPolicy:
    place = f'the policy for "{brief(name)}"'
    if not (isinstance(data, dict) and data.get("original")):
        raise InputError(f'{place} must be an object with the "original" question')
    wordings = {}
    for key in (key for key in ("original", "tuned") if data.get(key) is not None):
        try:
            wordings[key] = check_questions({name: data[key]})[name]
        except InputError as error:
            raise InputError(f'in "{key}", {error}') from None
    entry = _converted(data | wordings, QuestionPolicy, place)
    for key, question in wordings.items():
        if question["type"] != entry.original["type"]:
            raise InputError(f"in {place}, the tuned question has a different type from the original")
        options = labels(question, entry.abstain)
        if sorted(options) != sorted(entry.labels) or (question["type"] != "choice" and options != entry.labels):
            raise InputError(f'in {place}, "{key}" does not have the options that "labels" lists')
    entry = replace(entry, **{key: _in_order(question, entry.labels) for key, question in wordings.items()})
    if labels(entry.original, entry.abstain) != entry.labels:
        raise InputError(f'in {place}, "labels" is not in the order of the options')
    return entry


def _in_order(question: Question, order: Sequence[str]) -> Question:
    """A tool that sorts the keys of a JSON file must not change the order in which options are sent."""
    if question["type"] != "choice":
        return question
    criteria = question["criteria"]
    return {**question, "criteria": {label: criteria[label] for label in order if label in criteria}}


def _check_correction(correction: Correction, name: str, questions: Mapping[str, QuestionPolicy]) -> None:
    place, size = f'the correction of "{brief(name)}"', len(questions[name].labels)
    if not correction.inputs or (correction.inputs[0].question, correction.inputs[0].form) != (name, "log"):
        raise InputError(f'in {place}, the first of "inputs" must be the log-probabilities of that question')
    for each in correction.inputs:
        if each.question not in questions:
            raise InputError(f'{place} reads the question "{brief(each.question)}", which the policy does not have')
        if each.labels != questions[each.question].labels:
            raise InputError(f'in {place}, the labels of the input "{brief(each.question)}" are not its options')
        if not 0 < each.floor <= 1:
            raise InputError(f'in {place}, "floor" must be above 0 and at most 1, not {each.floor:g}')
    for key, values in (("bias", correction.bias), ("weights", correction.weights)):
        if values:
            _check_size(values, size, f'in {place}, "{key}"', "label")
    width = sum(each.width for each in correction.inputs)
    for number, row in enumerate(correction.weights, 1):
        _check_size(row, width, f'in {place}, row {number} of "weights"', "feature of the inputs")
    numbers = (correction.scale, *correction.bias, *(weight for row in correction.weights for weight in row))
    if (largest := max(map(abs, numbers))) > _LARGEST_WEIGHT:
        raise InputError(f"{place} has the number {largest:g}, which is too large to compute with")


def _check_rule(rule: Rule, options: tuple[str, ...], place: str) -> None:
    known = set(options)
    _check_labels(rule.cutoffs, known, f'in {place}, "cutoffs"')
    if costs := rule.costs:
        answers = (answer for row in costs.wrong.values() for answer in row)
        _check_labels([*costs.missed, *costs.wrong, *answers], known, f'in {place}, "costs"')
        if right := [label for label, row in costs.wrong.items() if label in row]:
            raise InputError(f'in {place}, "costs" has a cost for answering "{brief(right[0])}" correctly')
    if calibration := rule.calibration:
        _check_labels(calibration.hidden, known, f'in {place}, "hidden"')
        rows = [("scales", calibration.scales), ("bias", calibration.bias)]
        for key, values in (*rows, *(("hidden", row) for row in calibration.hidden.values())):
            _check_size(values, len(options), f'in {place}, "{key}"', "label")
        if any(sum(column) > 1.0001 for column in zip(*calibration.hidden.values(), strict=True)):
            raise InputError(f'in {place}, the shares in "hidden" add up to more than 1')


def _check_size(values: Sequence[object], size: int, place: str, unit: str) -> None:
    if len(values) != size:
        raise InputError(f"{place} has {len(values):,} entries, and needs {size:,}: one for each {unit}")


def _check_labels(names: Iterable[str], options: Collection[str], place: str) -> None:
    if unknown := [name for name in names if name not in options]:
        raise InputError(f'{place} names "{brief(unknown[0])}", which is not an option')
