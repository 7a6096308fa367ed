"""Right answers as users write them, in the terms of `protocol.labels`."""

from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Gold
from jevoss.protocol import UNKNOWN, Question, labels, likeliest
from jevoss.suites.tables.cells import as_text, fold, is_blank

YES_NO = {"yes": "yes", "true": "yes", "y": "yes", "1": "yes", "no": "no", "false": "no", "n": "no", "0": "no"}


def read_label(value: Any, question: Question, *, cell: bool = False) -> str:
    """The answer that `value` names. A table's `cell` is typed by hand, so it may name an option in another case."""
    options = labels(question)
    kind = question["type"]
    if kind == "choice" and isinstance(value, str) and value in options:
        return value
    text = as_text(value, "a label")
    key = fold(text)
    if kind == "noul":
        if (side := YES_NO.get(key.removesuffix(".0"))) is None:
            raise InputError(f'the label "{brief(text)}" is not yes or no (nor true or false)')
        return side
    levels = question["criteria"] if kind == "score" else ()
    # A level may be named by its description, or by what stands before the colon in it.
    names = [fold(level).partition(":")[0].strip() if isinstance(level, str) else "" for level in levels]
    # On a scale whose levels are called 1 to 5, the 3 in a cell is the level called 3, not the one at index 3.
    numbered = cell and bool(names) and all(name.isdecimal() for name in names)
    if text in options and not numbered:
        return text
    if kind == "score":
        near = [
            option
            for option, name, level in zip(options, names, levels, strict=True)
            if key and key in (name, fold(str(level)), f"{name if numbered else option}.0")
        ]
    elif cell or not isinstance(value, str):
        near = [o for o in options if fold(o) == key or (o.isdecimal() and key == f"{o}.0")]
    else:
        near = []
    if len(near) == 1:
        return near[0]
    if key == UNKNOWN and UNKNOWN not in map(fold, options):
        return UNKNOWN
    if kind == "score":
        span = f"{names[0]} to {names[-1]}" if numbered else f"0 to {options[-1]}"
        raise InputError(f'the label "{brief(text)}" is not a level; they are numbered from {span}')
    hint = suggest(text, options) or f" The options are: {brief(', '.join(options), 200)}"
    raise InputError(f'the label "{brief(text)}" is not one of the options.{hint}')


def needs_abstain(targets: dict[str, Gold], questions: dict[str, Question]) -> bool:
    """Whether a gold names `unknown` where that is not one of the options."""
    return any(
        (gold.label == UNKNOWN or UNKNOWN in (gold.dist or ())) and UNKNOWN not in labels(questions[name])
        for name, gold in targets.items()
    )


def read_targets(value: Any, questions: dict[str, Question]) -> dict[str, Gold]:
    """An item's `targets`. A question that has none, or null, is unlabelled."""
    if not isinstance(value, dict):
        raise InputError('"targets" must be an object that maps a question\'s id to its label')
    targets = {}
    for name, given in value.items():
        if given is None:
            continue
        if name not in questions:
            raise InputError(f'"targets" names "{brief(name)}", which is not a question.{suggest(name, questions)}')
        try:
            if gold := _read_gold(given, questions[name]):
                targets[name] = gold
        except InputError as error:
            raise InputError(f'question "{brief(name)}": {error}') from None
    return targets


def _read_gold(given: Any, question: Question) -> Gold | None:
    if not isinstance(given, dict):
        given = {"label": given}
    given = {key.casefold(): value for key, value in given.items()}
    if given and not given.keys() & {"label", "dist", "probabilities"}:
        raise InputError(f'its target has no "label".{suggest("label", given)}')
    dist = given.get("dist", given.get("probabilities"))
    if dist is not None:
        dist = _read_dist(dist, question)
    if not is_blank(given.get("label")):
        return Gold(read_label(given["label"], question), dist)
    return Gold(likeliest(list(dist), list(dist.values())), dist) if dist else None


def _read_dist(given: Any, question: Question) -> dict[str, float]:
    options = labels(question)
    if isinstance(given, list) and len(given) == len(options):
        given = dict(zip(options, given, strict=True))
    if not isinstance(given, dict) or not all(
        p is None or (type(p) in (int, float) and 0 <= p <= 1.000001) for p in given.values()
    ):
        raise InputError('"dist" must be an object from each option to a number from 0 to 1')
    dist = dict.fromkeys(options, 0.0)
    for name, share in given.items():
        if share is not None:
            label = read_label(name, question)
            dist[label] = dist.get(label, 0.0) + share
    total = sum(dist.values())
    # Two-decimal rounding moves each option by up to 0.005.
    if not total or abs(total - 1) > 0.005 * len(dist) + 1e-6:
        raise InputError(f'"dist" adds up to {total:.3g}, not 1')
    return {label: share / total for label, share in dist.items()}
