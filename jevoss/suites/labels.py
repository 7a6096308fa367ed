"""The one place that reads gold labels, from any source, into the terms of `protocol.labels`."""

import re
from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Gold
from jevoss.protocol import UNKNOWN, Question, labels, likeliest
from jevoss.suites.tables.cells import as_structure, as_text, fold, is_blank, label_key
from jevoss.suites.tables.notes import FixableError, Notes

YES_NO = {"yes": "yes", "true": "yes", "y": "yes", "1": "yes", "no": "no", "false": "no", "n": "no", "0": "no"}
LABEL_FIELDS = ("targets", "gold", "target", "labels", "label", "expected")
"""The keys under which an item may hold its labels, in order of preference."""
ALWAYS_MISSING = frozenset(("nan", "<na>", "\\n"))
MISSING = ALWAYS_MISSING | {"na", "n/a", "null"}
"""What programs write for a missing value, as `label_key` gives it. An option of the same name comes first."""
_GOLD_KEYS = frozenset(("label", "dist", "probabilities"))


def is_gold_object(value: Any) -> bool:
    """Whether this is one label with its details, such as {"label": "a", "dist": {…}}."""
    return isinstance(value, dict) and any(key.casefold() in _GOLD_KEYS for key in value)


def split_gold(given: Any) -> tuple[Any, Any]:
    """The label and the distribution, as written. Either may be None."""
    dist = None
    if is_gold_object(parts := as_structure(given)):
        parts = {key.casefold(): value for key, value in parts.items()}
        given, dist = parts.get("label"), parts.get("dist", parts.get("probabilities"))
    elif isinstance(given, dict):
        if given:
            raise InputError(f'a label is an object with no "label", only: {brief(", ".join(given))}')
        given = None
    if isinstance(given, list):
        if len(given) > 1:
            raise InputError(f"a question has one right answer, but this row lists several: {brief(given)}")
        given = given[0] if given else None
    return None if is_blank(given) else given, dist


def needs_abstain(gold: dict[str, Gold], questions: dict[str, Question]) -> bool:
    """Whether a gold label names `unknown` where that is not one of the options."""
    return any(
        (answer.label == UNKNOWN or UNKNOWN in (answer.dist or ())) and UNKNOWN not in labels(questions[name])
        for name, answer in gold.items()
    )


class LabelReader:
    """Reads the labels of one file.

    On a score whose levels are numbered 1 to 5, the label 2 may be the level's name or its index from 0. The whole
    file gets one reading, which `reading` sets or the labels 0 and 5 reveal. Until `settle`, it is by name.
    """

    def __init__(self, notes: Notes, reading: str | None) -> None:
        self.notes, self.reading = notes, reading
        self._evidence: dict[str, str] = {}
        self._ambiguous = False
        self._undecided: str | None = None

    def gold(self, label: Any, dist: Any, question: Question, place: int, *, names_first: bool = False) -> Gold | None:
        """The gold that `split_gold` gave. With `names_first`, a number is a level's name unless the file says not."""
        shares = None if dist is None else self._dist(dist, question, place, names_first)
        if label is not None and (answer := self._label(label, question, place, names_first)) is not None:
            return Gold(answer, shares)
        return Gold(likeliest(list(shares), list(shares.values())), shares) if shares else None

    def settle(self) -> bool:
        """After a whole pass: choose the reading, and return whether the file must be read again with it."""
        if self.reading:
            return False
        if len(self._evidence) == 2:
            raise InputError(
                f"{self.notes.name} labels its scores in two ways: {self._evidence['name']} can only be a level's "
                f"name, and {self._evidence['index']} only its index from 0. Use one of them throughout."
            )
        if "index" in self._evidence and self._ambiguous:
            self.reading = "index"
            self.notes.warn(
                "indexes",
                f"The labels of scores are read as indexes from 0, not as the levels' names, because "
                f"{self._evidence['index']} is not the name of a level.",
            )
            return True
        if self._undecided and not self._evidence:
            raise FixableError(
                f"{self._undecided}, and no other label shows which is meant.",
                {"For names": [{"score_labels": "name"}], "For indexes": [{"score_labels": "index"}]},
            )
        return False

    def _label(self, value: Any, question: Question, place: int, names_first: bool) -> str | None:
        kind = question["type"]
        if kind == "choice" and isinstance(value, str) and value in question["criteria"]:
            return value
        text = as_text(value, "a label")
        key = label_key(text)
        if kind == "noul":
            label = YES_NO.get(key)
        elif kind == "score":
            label = self._level(text, question["criteria"], place, names_first)
        else:
            label = self._option(text, question["criteria"], place)
        if label is not None:
            return label
        if key in MISSING:
            self.notes.warn("missing", f'rows with the label "{text}" are read as unlabelled.', place)
            return None
        if key == UNKNOWN and kind != "noul" and UNKNOWN not in map(fold, labels(question)):
            return UNKNOWN
        raise InputError(f'the label "{brief(text)}" is not {_expected(text, question, self.reading)}')

    def _option(self, text: str, options: dict[str, Any], place: int) -> str | None:
        if text in options:
            return text
        for normalise in (fold, label_key):
            if len(matches := [option for option in options if normalise(option) == normalise(text)]) == 1:
                rule = "Labels that differ only in case, spacing, a full stop or how a number is written count as one."
                self.notes.warn(
                    "spelling", f'the label "{brief(text)}" is read as "{brief(matches[0])}". {rule}', place
                )
                return matches[0]
        return None

    def _level(self, text: str, levels: list[Any], place: int, names_first: bool) -> str | None:
        key, indexes = label_key(text), list(map(str, range(len(levels))))
        numbers, only_numbers = _level_numbers(levels)
        by_name, by_index = numbers.get(key), key if key in indexes else None
        if by_name is None and by_index is None:
            # A level may be named by its description, or by what stands before the colon in it.
            matches = [i for i, level in enumerate(levels) if key in (_level_name(level), fold(str(level)))]
            return str(matches[0]) if len(matches) == 1 else None
        if by_name == by_index or all(numbers.get(index, index) == index for index in indexes):
            return by_name or by_index
        if self.reading:
            return by_name if self.reading == "name" else by_index
        if by_name is None or by_index is None:
            self._evidence.setdefault("name" if by_name else "index", f'"{text}" ({self.notes.unit} {place})')
            return by_name or by_index
        self._ambiguous = True
        if not (self._undecided or (names_first and only_numbers)):
            self._undecided = (
                f'{self.notes.name}, {self.notes.unit} {place}: the label "{text}" may be the name of the level '
                f'"{brief(levels[int(by_name)])}", or the index from 0 of the level "{brief(levels[int(by_index)])}"'
            )
        return by_name

    def _dist(self, given: Any, question: Question, place: int, names_first: bool) -> dict[str, float]:
        options = labels(question)
        in_order = isinstance(given, list) and len(given) == len(options)
        if in_order:
            given = dict(zip(options, given, strict=True))
        if not isinstance(given, dict) or not all(
            p is None or (type(p) in (int, float) and 0 <= p <= 1.000001) for p in given.values()
        ):
            raise InputError('"dist" must be an object from each option to a number from 0 to 1')
        dist = dict.fromkeys(options, 0.0)
        for name, share in given.items():
            if share is not None and (label := name if in_order else self._label(name, question, place, names_first)):
                dist[label] = dist.get(label, 0.0) + share
        total = sum(dist.values())
        # Two-decimal rounding moves each option by up to 0.005.
        if not total or abs(total - 1) > 0.005 * len(dist) + 1e-6:
            raise InputError(f'"dist" adds up to {total:.3g}, not 1')
        return {label: share / total for label, share in dist.items()}


def _level_name(level: Any) -> str:
    return label_key(level.partition(":")[0]) if isinstance(level, str) else ""


def _level_numbers(levels: list[Any]) -> tuple[dict[str, str], bool]:
    """The index of each level by the number that it is called, and whether all are called nothing but a number."""
    names = list(map(_level_name, levels))
    numbers = {name: str(i) for i, name in enumerate(names) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name)}
    if len(numbers) == len(levels):
        return numbers, True
    # "1 star" to "5 stars" and "P1" to "P4" are numbered. "1 day", "3 days" and "7 days" are not.
    within = [int(match[0]) for name in names if (match := re.search(r"(?:^-)?[0-9]{1,9}", name))]
    run = list(range(min(within), min(within) + len(levels))) if within else []
    if within in (run, run[::-1]):
        numbers = {str(number): str(i) for i, number in enumerate(within)}
    return numbers, False


def _expected(text: str, question: Question, reading: str | None) -> str:
    """What a label of this question must be, as the end of "The label is not …"."""
    options = labels(question)
    if question["type"] == "noul":
        return "yes or no (nor true or false)"
    if question["type"] == "score":
        numbers = list(_level_numbers(question["criteria"])[0])
        span = numbers if len(numbers) == len(options) and reading != "index" else options
        return f"a level; they are numbered from {span[0]} to {span[-1]}"
    hint = suggest(text, options) or f" The options are: {brief(', '.join(options), 200)}"
    if text.isdecimal() and not any(map(str.isdecimal, options)):
        hint += ". A manifest's label_map can say which option each number means"
    return f"one of the options.{hint}"
