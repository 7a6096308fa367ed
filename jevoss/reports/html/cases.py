"""The single cases that a page lists: flips, mistakes and disagreements."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

from jevoss.reports.changes import answer, flat
from jevoss.reports.html.marking import Line, Piece, lines, pieces
from jevoss.reports.kinds import Json
from jevoss.reports.words import Tone

_LONGEST_REQUEST = 30_000
_MOST_LINES = 60


class Said(NamedTuple):
    when: str
    text: str
    tone: Tone


@dataclass
class Case:
    group: str
    variant: str
    item: str
    question: str
    answers: list[Said]
    replay: str | None
    note: str = ""
    state: list[Line] = field(default_factory=list)
    asked: list[Line] = field(default_factory=list)
    shrunk: list[Line] = field(default_factory=list)
    requests: dict[str, str | None] = field(default_factory=dict)
    """JSON to replay, by name. None when it is too long for a page."""


class CaseList(NamedTuple):
    title: str
    intro: str
    group_name: str
    groups: dict[str, int]
    cases: list[Case]


def lists(report: Json) -> list[CaseList]:
    flips = "Each probe's worst cases. What was added is highlighted, and what was removed is struck out."
    mistakes = "The wrong answers to unchanged items that it was surest of. Check their labels too."
    splits = "Different answers to the same decision, those that both were surest of first."
    found = [
        ("findings", _flip, "Flipped cases", flips, "probe"),
        ("mistakes", _mistake, "Surest mistakes", mistakes, "question"),
        ("disagreements", _disagreement, "Where they disagree", splits, "question"),
    ]
    return [
        CaseList(title, f"{intro} Probabilities are in brackets.", name, Counter(c.group for c in cases), cases)
        for key, make, title, intro, name in found
        if (cases := _in_turn([make(entry) for entry in report.get(key, [])]))
    ]


def _in_turn(cases: list[Case]) -> list[Case]:
    """The first of each group, then the second, so that the first screen shows every kind."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.group, []).append(case)
    return [case for turn in zip_longest(*groups.values()) for case in turn if case]


def _said(when: str, label: str | None, probability: float | None, entry: Json) -> Said:
    gold = entry["gold"]
    tone: Tone = "plain" if gold is None else "good" if label == gold else "bad"
    return Said(when, "no answer" if label is None else answer(label, probability), tone)


def _flip(finding: Json) -> Case:
    before = _said("Before", finding["baseline"], finding["baseline_probability"], finding)
    case = _case(finding, finding["probe"], before, _said("After", finding["answer"], finding["probability"], finding))
    sent = next((own for own, base in finding["back"].items() if base == finding["answer"] != own), None)
    notes = {
        "Nothing changed: the same request was sent again.": finding["edits"] == [],
        f'To the changed question it answered "{sent}", which stands for "{finding["answer"]}".': sent is not None,
        "No option fits the changed text, yet the answer was sure.": finding["probe"] == "out-of-scope",
        "It did not flip when it was sent again.": finding["reproduced"] is False,
    }
    case.note = " ".join(note for note, holds in notes.items() if holds)
    if shrunk := finding["shrunk"]:
        old, new = shrunk["baseline_request"], shrunk["request"]
        smallest = [*_state(old["state"], new["state"]), *_asked(old, new, case.question)]
        # It may have lost only other questions, which a case does not show.
        case.shrunk = [] if smallest == case.state + case.asked else smallest
        case.requests["The smallest request"] = _replayable(new)
    return case


def _mistake(entry: Json) -> Case:
    return _case(entry, entry["question"], _said("It said", entry["answer"], entry["probability"], entry))


def _disagreement(entry: Json) -> Case:
    answers = (_said(own["target"], own["answer"], own["probability"], entry) for own in entry["answers"])
    case = _case(entry, entry["question"], *answers)
    case.state = _state(entry["state"], entry["state"])
    return case


def _case(entry: Json, group: str, *answers: Said) -> Case:
    label = [] if entry["gold"] is None else [Said("Label", entry["gold"], "plain")]
    case = Case(
        group, entry.get("variant", ""), entry["item"], entry["question"], [*answers, *label], entry.get("replay")
    )
    if after := entry.get("request"):
        before = entry.get("baseline_request") or after
        case.state, case.asked = _state(before["state"], after["state"]), list(_asked(before, after, case.question))
        case.requests["The request"] = _replayable(after)
    return case


def _state(before: Any, after: Any) -> list[Line]:
    return [*_fewer(lines(before, after)), *_order("order of fields", before, after)]


def _fewer(all_lines: list[Line]) -> list[Line]:
    """Of a state with very many values, the first few and those that changed."""
    changed = [at for at, line in enumerate(all_lines) if any(piece.mark != "same" for piece in line.pieces)]
    kept = sorted({*range(min(len(all_lines), _MOST_LINES)), *changed[:_MOST_LINES]})
    left = len(all_lines) - len(kept)
    return [all_lines[at] for at in kept] + [Line("…", [Piece("same", f"{left:,} more values")])] * bool(left)


def _order(name: str, before: Any, after: Any) -> list[Line]:
    """A line for an object whose keys were moved or dropped."""
    if not (isinstance(before, dict) and isinstance(after, dict)) or [k for k in after if k in before] == list(before):
        return []
    return [Line(name, _replaced(", ".join(before), ", ".join(after)))]


def _replaced(before: str, after: str) -> list[Piece]:
    return pieces(before, after) if before == after else [*pieces(before, ""), Piece("same", "\n"), *pieces("", after)]


def _asked(before: Json, after: Json, name: str) -> Iterator[Line]:
    old, new = before["questions"][name], after["questions"][name]
    yield Line("question", pieces(flat(old.get("instructions") or name), flat(new.get("instructions") or name)))
    if old["type"] != new["type"]:
        yield Line("type", pieces(old["type"], new["type"]))
    was, now = _options(old), _options(new)
    if was or now:
        yield Line("options", _replaced(was, now) if was else pieces("", now))
    yield from _order("questions sent", before["questions"], after["questions"])


def _options(question: Json) -> str:
    criteria = question.get("criteria") or {}
    if question["type"] == "choice":
        return ", ".join(criteria)
    named = criteria.items() if isinstance(criteria, dict) else enumerate(criteria)
    return "; ".join(f"{key} = {flat(text)}" for key, text in named if text is not None)


def _replayable(request: Json) -> str | None:
    text = json.dumps(request, ensure_ascii=False)
    if len(text) > _LONGEST_REQUEST:
        return None
    # What cannot be seen is written as JSON's own escape, so that a copy is the same request.
    return re.sub(r"[^ -~]", lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], text)
