"""`--costs`, `--protect` and `--accuracy`, checked against the items' questions."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import msgspec

from jevoss.analysis.gate_slices import SliceNames
from jevoss.analysis.groups import Groups
from jevoss.errors import InputError, as_json, brief, suggest
from jevoss.items import Item
from jevoss.policy.goals import Goals, Protection
from jevoss.policy.rule import MOST_COST, Costs
from jevoss.protocol import labels
from jevoss.settings import Settings
from jevoss.text import read_toml

FEWEST_GROUPS = 10

_KEYS = ("review", "mistake", "missed", "wrong")
_MEANINGS = {"review": "handing a case to a person", "mistake": "acting on a wrong answer"}
_PROTECT = re.compile(r"(.*)<=\s*([0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})\s*(%?)\s*", re.DOTALL)
_LOWEST_RATE, _HIGHEST_RATE = 0.0001, 0.5

_Class = tuple[str, str]


def read_goals(settings: Settings, items: Sequence[Item]) -> Goals:
    """`accuracy` is a goal only if it was given."""
    accuracy = settings.accuracy if "accuracy" in settings.given else None
    if accuracy is None and settings.costs is None and not settings.protect:
        return Goals(sure=settings.sure)
    options = _options(items)
    names = SliceNames((question, label) for question, its in options.items() for label in its)
    protect: dict[_Class, Protection] = {}
    for text in settings.protect:
        each = _protection(text, names)
        if protect.setdefault((each.question, each.label), each) != each:
            raise InputError(f'--protect gives "{brief(each.label)}" two rates. Keep one.')
    costs = {} if settings.costs is None else _read_costs(settings.costs, options, names)
    return Goals(sure=settings.sure, accuracy=accuracy, costs=costs, protect=tuple(protect.values()))


def check_labels(items: Sequence[Item]) -> None:
    """Refuse items unless some question has labels on enough groups, and of two classes or more."""
    group_of = Groups(items).of_item.tolist()
    groups, classes = defaultdict[str, set[int]](set), defaultdict[str, set[str]](set)
    for item, group in zip(items, group_of, strict=True):
        for name, gold in item.gold.items():
            groups[name].add(group)
            classes[name].add(gold.label)
    if not (enough := [name for name, its in groups.items() if len(its) >= FEWEST_GROUPS]):
        most = max(map(len, groups.values()), default=0)
        equal = " Equal or linked items count once." * (most < sum(bool(item.gold) for item in items))
        raise InputError(
            f"A rule for acting needs at least {FEWEST_GROUPS:,} labelled items, and there are {most:,}.{equal} "
            "Label more items."
        )
    if all(len(classes[name]) == 1 for name in enough):
        raise InputError(
            f'Every item has the label "{brief(min(classes[enough[0]]))}" for "{brief(enough[0])}". '
            "A rule for acting needs cases of two classes or more: add items that have other labels."
        )


def _options(items: Sequence[Item]) -> dict[str, tuple[str, ...]]:
    """Each question's labels. A rule holds for one wording, so every item must have the same."""
    first: dict[str, tuple[Item, bytes, tuple[str, ...]]] = {}
    for item in {(id(item.questions), item.abstain): item for item in items}.values():
        for name, question in item.questions.items():
            wording = msgspec.json.encode([question.get(key) for key in ("type", "instructions", "criteria")])
            other, *same = first.setdefault(name, (item, wording, labels(question, item.abstain)))
            if same != [wording, labels(question, item.abstain)]:
                raise InputError(
                    f'The items "{brief(other.id)}" and "{brief(item.id)}" differ in the wording or options of '
                    f'"{brief(name)}". A rule for acting needs each question to be the same in every item. '
                    "For a log, import only the calls with today's wording, and give it with --questions."
                )
    return {name: options for name, (_, _, options) in first.items()}


def _class(name: object, names: SliceNames, place: str) -> _Class:
    question, label = names.resolve(str(name), place, "class")
    return question, str(label)


def _protection(text: str, names: SliceNames) -> Protection:
    place = f'--protect "{brief(text)}"'
    if (match := _PROTECT.fullmatch(text[:2000])) is None:
        # A shell takes an unquoted sign, and all that follows it, for a redirect.
        how = "For example" if "<" in text else "Write it in quotes, so that the shell does not change it"
        raise InputError(f"{place} is not a label, <= and a rate. {how}: --protect 'Fraud<=0.05'.")
    rate = round(float(match[2]) / (100 if match[3] else 1), 12)
    if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
        raise InputError(
            f"In {place}, the rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE}. It is the share of the class's "
            "cases that may be acted on wrongly, such as 0.05 or 5%."
        )
    return Protection(*_class(match[1].strip(), names, place), rate)


def _read_costs(source: object, options: Mapping[str, Sequence[str]], names: SliceNames) -> dict[str, Costs]:
    if not isinstance(source, Mapping | str | os.PathLike):
        raise InputError(f"costs must be a TOML file's name or a mapping, not {brief(repr(source))}.")
    where, data = ("the costs", source) if isinstance(source, Mapping) else (os.fspath(source), read_toml(source))
    for key in data.keys() - _KEYS:
        hint = suggest(str(key), _KEYS) or " It takes review, mistake, [missed] and [wrong.LABEL]."
        raise InputError(f'In {where}, "{brief(key)}" is not a known key.{hint}')
    missed = _by_class(data.get("missed", {}), names, f"[missed] of {where}")
    missed = {key: _cost(value, key[1], f"[missed] of {where}") for key, value in missed.items()}
    wrong: dict[_Class, dict[str, float]] = {}
    for (question, gold), row in _by_class(data.get("wrong", {}), names, f"[wrong] of {where}").items():
        place = f"[wrong.{brief(gold)}] of {where}"
        answers = _by_class(row, SliceNames((question, label) for label in options[question]), place)
        if (question, gold) in answers:
            raise InputError(f'In {place}, "{brief(gold)}" is the right answer, which costs nothing. Remove that line.')
        wrong[question, gold] = {answer: _cost(value, answer, place) for (_, answer), value in answers.items()}
    # With a cost for every class, `mistake` is never used.
    given = {"mistake": 0} | dict(data) if len(missed) == sum(map(len, options.values())) else data
    for key in (key for key in _MEANINGS if key not in given):
        raise InputError(f"In {where}, the cost of {_MEANINGS[key]} is missing. Add a first line such as: {key} = 1")
    review, mistake = (_cost(given[key], key, where) for key in _MEANINGS)
    return {
        name: Costs(
            review,
            mistake,
            {label: missed[name, label] for label in its if (name, label) in missed},
            {label: wrong[name, label] for label in its if (name, label) in wrong},
        )
        for name, its in options.items()
    }


def _by_class(table: object, names: SliceNames, place: str) -> dict[_Class, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table, with a line such as Fraud = 100 for each label.")
    values: dict[_Class, Any] = {}
    for name, value in table.items():
        if name in _MEANINGS and not names.matches(name):
            raise InputError(f'In {place}, "{name}" is not a label. Move that line above the first table.')
        if (key := _class(name, names, place)) in values:
            raise InputError(f'In {place}, "{brief(key[1])}" is named twice.')
        values[key] = value
    return values


def _cost(value: Any, key: str, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= MOST_COST:  # type: ignore[operator]
        raise InputError(
            f'In {place}, the cost of "{brief(key)}" must be a number from 0 to {MOST_COST:g}, not {as_json(value)}.'
        )
    return float(value)
