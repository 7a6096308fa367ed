"""The questions of calls that were logged without them: as the user gives them, or as the replies show them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jevoss.errors import InputError, brief
from jevoss.logs.entries import Entry
from jevoss.logs.replies import LONE
from jevoss.protocol import KINDS, LABEL_ONLY, MAX_OPTIONS, UNKNOWN, Question, Request, check_questions, labels
from jevoss.protocol.types import LEVEL
from jevoss.settings import Settings
from jevoss.suites.labels import MISSING, YES_NO, LabelReader
from jevoss.suites.manifest import DEFAULT_QUESTION
from jevoss.suites.request import YAML, current_form, read_questions
from jevoss.suites.spelling import commonest_spellings
from jevoss.suites.tables.cells import as_text, label_key
from jevoss.suites.tables.notes import Notes
from jevoss.text import parse_yaml, read_text

NOT_LOGGED = "(not in the log)"
"""The instructions of a question whose wording nobody gave."""
BARE = "bare"
"""The kind of an answer that is only a label or a number."""

Shape = tuple[tuple[str, str], ...]
"""The id and kind of each answer in a reply. The kind is empty where the answer does not show it."""

_ENOUGH_ANSWERS = 20
_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]+")
_PROBABILITY = re.compile(r"[01]?[.,][0-9]+(?:[eE]-[0-9]+)?|[0-9](?:\.[0-9]+)?[eE]-[0-9]+|[01]")


def is_inferred(question: Question) -> bool:
    return question.get("instructions") == NOT_LOGGED


def probability_in(value: Any) -> float | None:
    """The number from 0 to 1 that a bare answer is, if it is one."""
    if type(value) is str:
        text = value.strip()
        if re.fullmatch(r"[0-9]{1,3}(?:[.,][0-9]+)? ?%", text):
            value = round(float(text.rstrip(" %").replace(",", ".")) / 100, 9)
        elif _PROBABILITY.fullmatch(text):
            value = float(text.replace(",", "."))
    return float(value) if type(value) in (int, float) and 0 <= value <= 1 else None


@dataclass
class _Seen:
    """What the answers to one question show."""

    options: Counter[str] = field(default_factory=Counter)
    legend: Entry = field(default_factory=dict)
    has_probabilities: bool = False
    graded: int = 0
    """The bare answers that lay between 0 and 1."""
    labels: set[str] = field(default_factory=set)

    def add(self, options: Iterable[str]) -> None:
        if len(self.options) <= MAX_OPTIONS:
            self.options.update(options)


class Questions:
    """`observe` every reply that has no request, then `settle`. Each question gets the options of all its replies."""

    def __init__(self, settings: Settings) -> None:
        self._wording, self._options = settings.question, settings.options
        if settings.questions and (self._wording or self._options):
            raise InputError("--questions gives the wording and the options, so leave out --question and --options.")
        self.level_names: dict[str, list[str]] = {}
        """By question id, what labels call the levels of a score, where the model was not shown those names."""
        self.given = self._read_given(settings.questions) if settings.questions else Request("", {})
        self._lone = next(iter(self.given.questions)) if len(self.given.questions) == 1 else DEFAULT_QUESTION
        self._seen: dict[tuple[str, str], _Seen] = defaultdict(_Seen)
        self._settled: dict[tuple[str, str], Question | None] = {}
        self._abstaining: set[str] = set()
        self.warnings: list[str] = []

    def _read_given(self, source: str) -> Request:
        """A request, or a jevassert pack, which has other names for the criteria."""
        pack = parse_yaml(read_text(source), source) if Path(source[-200:]).suffix.lower() in YAML else None
        if not (isinstance(pack, dict) and "spec" in pack and isinstance(pack.get("questions"), dict)):
            return read_questions(source)[0]
        questions = {}
        for name, spec in pack["questions"].items():
            spec = spec if isinstance(spec, dict) else {}
            criteria, texts = spec.get("options", spec.get("criteria")), spec.get("level_descriptions")
            if isinstance(levels := spec.get("levels"), list):
                self.level_names[name] = names = list(map(str, levels))
                criteria = [texts.get(level, level) for level in names] if isinstance(texts, dict) else names
            questions[name] = {"type": spec.get("type"), "instructions": spec.get("instructions"), "criteria": criteria}
        try:
            return Request("", check_questions(current_form(questions)))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None

    def with_ids(self, answers: Entry, asked: dict[str, Question] | None) -> Entry:
        """A lone answer belongs to the call's only question."""
        if LONE not in answers:
            return answers
        if len(asked or self.given.questions) > 1:
            raise InputError(
                "The log holds one answer a call, and there are several questions. Name whole replies with --response."
            )
        return {next(iter(asked)) if asked else self._lone: answers[LONE]}

    def observe(self, answers: Entry) -> Shape:
        shape = []
        for name, answer in answers.items():
            kind = BARE if type(answer) is not dict else _kind(answer)
            shape.append(key := (name, "" if answer is None else kind))
            seen = self._seen[key]
            if kind == BARE:
                if answer is not None and type(answer) is not list:
                    share = probability_in(answer)
                    seen.graded += share not in (None, 0, 1)
                    text = as_text(answer if share is None else share, "an answer")
                    seen.add([text] if share in (None, 0, 1) else ())
            elif kind in ("choice", "score"):
                shares = answer.get("probabilities")
                if type(shares) is not dict or not shares:
                    seen.add(options_in(answer))
                elif not (seen.has_probabilities and shares.keys() <= seen.options.keys()):
                    seen.has_probabilities = True
                    seen.add(options_in(answer))
                if kind == "score" and type(legend := answer.get("legend")) is dict and legend != seen.legend:
                    seen.legend = legend | seen.legend
        return tuple(shape)

    def observe_label(self, name: str, kind: str, label: str) -> None:
        if len(known := self._seen[name, kind].labels) <= MAX_OPTIONS:
            known.add(label)

    def settle(self, shapes: Iterable[Shape], log: str) -> None:
        """`shapes` are those of the calls that had no request."""
        keys = list(dict.fromkeys(key for shape in shapes for key in shape))
        names = list(dict.fromkeys(name for name, _ in keys))
        if (self._wording or self._options) and len(names) > 1:
            raise InputError(
                f"{log} answers several questions ({brief(', '.join(names))}), so --question and --options cannot "
                "describe them. Give them all in a file, with --questions."
            )
        given = self.given.questions
        if len(given) == len(names) == 1:
            given = {names[0]: next(iter(given.values()))}
        elif given and names and given.keys().isdisjoint(names):
            raise InputError(
                f"{log} answers {brief(', '.join(names))}, but --questions has only {brief(', '.join(given))}."
            )
        typed = {name: (name, kind) for name, kind in keys if kind}
        for name, kind in keys:
            if not kind and name in typed:
                self._seen[typed[name]].labels |= self._seen[name, kind].labels
        for key in sorted(keys, key=lambda key: not key[1]):
            name, kind = key
            if name in given:
                self._settled[key] = given[name]
            elif not kind and name in typed:
                self._settled[key] = self._settled[typed[name]]
            else:
                self._settled[key] = self._inferred(name, kind, self._seen[key], log)

    def _inferred(self, name: str, kind: str, seen: _Seen, log: str) -> Question | None:
        """None where the options differ so much that each call needs its own."""
        words = {label_key(option) for option in (*seen.options, *self._options)}
        if kind == BARE:
            _check_probabilities(seen, log)
        only_sides = words | (set(map(label_key, seen.labels)) - MISSING) <= YES_NO.keys()
        if kind in ("noul", "") or (kind == BARE and (seen.graded or only_sides)):
            return self._question(name, "noul", None)
        if kind == "score":
            self._abstaining |= {name} if UNKNOWN in seen.options else set()
            levels = [int(key) for key in (*seen.options, *seen.legend) if re.fullmatch("[0-9]{1,3}", key)]
            if not (seen.legend or seen.has_probabilities):
                levels += [int(key) for key in map(label_key, seen.labels) if re.fullmatch("[0-9]{1,2}", key)]
            described = [seen.legend.get(str(level)) for level in range(max(levels, default=0) + 1)]
            criteria = [text if type(text) is str else str(level) for level, text in enumerate(described)]
            return self._question(name, "score", list(self._options) or criteria)
        if self._options:
            return self._question(name, "choice", dict.fromkeys(self._options))
        options = list(commonest_spellings(seen.options, label_key).values() if kind == BARE else seen.options)
        unlisted = unlisted_labels(seen.labels, options)
        if len(options) + len(unlisted) > MAX_OPTIONS:
            return None
        has_shown_options = seen.has_probabilities or seen.options.total() >= _ENOUGH_ANSWERS
        if unlisted and has_shown_options and not words & set(map(label_key, seen.labels)):
            raise InputError(
                f'In {log}, no label of "{brief(name)}" is one of its answers. The labels are {_listed(unlisted)}, '
                f"and the answers {_listed(options)}. Give both the same names."
            )
        if unlisted:
            self.warnings.append(
                f'No reply to "{brief(name)}" lists these labels, so their cases count as wrong: {_listed(unlisted)}.'
            )
        return self._question(name, "choice", dict.fromkeys(sorted([*options, *unlisted]) or [UNKNOWN]))

    def _question(self, name: str, kind: str, criteria: Any) -> Question:
        spec = {"type": kind, "instructions": self._wording or NOT_LOGGED, "criteria": criteria}
        return check_questions({name: spec})[name]

    def shared(self, shape: Shape) -> dict[str, Question] | None:
        """The questions of every call of this shape, unless each needs its own."""
        questions = {name: question for name, kind in shape if (question := self._settled[name, kind])}
        return questions if len(questions) == len(shape) else None

    def of_call(self, shape: Shape, answers: Entry, written: dict[str, str]) -> dict[str, Question]:
        """With the options that this call's answers and its `written` labels name."""
        questions = {}
        for name, kind in shape:
            answer = answers.get(name)
            options = options_in(answer if type(answer) is dict else {"choice": answer and str(answer)})
            options = options[: MAX_OPTIONS - 1]
            options += unlisted_labels([written[name]] if name in written else [], options)
            criteria = dict.fromkeys(sorted(options) or [UNKNOWN])
            questions[name] = self._settled[name, kind] or self._question(name, "choice", criteria)
        return questions

    def abstains(self, shape: Shape) -> bool:
        return self.given.abstain or any(name in self._abstaining for name, _ in shape)

    def wire_answer(self, name: str, value: Any, question: Question) -> Any:
        """A bare answer in the wire format. One that does not fit its question becomes an invalid answer."""
        if type(value) in (dict, list) or value is None:
            return value
        kind, text = question["type"], as_text(value, "an answer")
        if kind == "noul" and (share := probability_in(value)) is not None:
            return {"type": kind, "noul": share} | ({} if self._seen[name, BARE].graded else {LABEL_ONLY: True})
        if kind == "score" and type(value) is float and not value.is_integer():
            return {"type": kind, "score": value}
        if kind != "choice" or text not in question["criteria"]:
            try:
                gold = LabelReader(Notes(""), "name").gold(text, None, question, 0)
            except InputError:
                gold = None
            if gold is None or gold.label not in labels(question):
                return {"type": "refusal", "reason": "the logged answer is not one of the options"}
            text = gold.label
        if kind == "noul":
            return {"type": kind, "noul": float(text == "yes"), LABEL_ONLY: True}
        return {"type": kind, "choice" if kind == "choice" else LEVEL: text}


def _check_probabilities(seen: _Seen, log: str) -> None:
    """A few other values among probabilities, such as n/a, become invalid answers. Many mean another scale."""
    others = Counter({text: count for text, count in seen.options.items() if label_key(text) not in YES_NO})
    decimals = sum(count for text, count in others.items() if _DECIMAL.fullmatch(text))
    if others.total() >= seen.graded > 0 or (not seen.graded and 2 * decimals > max(others.total(), _ENOUGH_ANSWERS)):
        raise InputError(
            f'{log} has answers such as "{brief(next(iter(others)))}", which is not a probability. '
            "A single number must be the probability of yes, from 0 to 1."
        )


def _kind(answer: Entry) -> str:
    if (said := answer.get("type")) is not None:
        return said if said in KINDS else ""
    return next((kind for kind in KINDS if kind in answer), "choice" if "probabilities" in answer else "")


def options_in(answer: Entry) -> list[str]:
    shares, chosen, score = answer.get("probabilities"), answer.get("choice", answer.get(LEVEL)), answer.get("score")
    if type(shares) is dict and shares:
        return list(shares)
    if isinstance(score, int | float) and 0 <= score < MAX_OPTIONS - 1:
        return [str(math.ceil(score))]
    return [chosen] if type(chosen) is str else []


def unlisted_labels(written: Iterable[str], options: list[str]) -> list[str]:
    """The labels that are no option, in one spelling each."""
    known = {*map(label_key, options), *MISSING, UNKNOWN}
    others = Counter(label for label in written if label_key(label) not in known)
    return list(commonest_spellings(others, label_key).values())


def _listed(names: Iterable[str]) -> str:
    return brief(", ".join(f'"{brief(name, 30)}"' for name in sorted(names)[:6]), 200)
