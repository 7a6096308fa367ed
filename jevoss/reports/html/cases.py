"""The single cases that a page lists: flips, mistakes and disagreements."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from jevoss.reports.changes import answer, flat
from jevoss.reports.html.marking import Line, Piece, lines, pieces
from jevoss.reports.outline import Json
from jevoss.reports.words import Tone

_LONGEST_REQUEST = 30_000
_MOST_LINES = 60


class Said(NamedTuple):
    when: str
    text: str
    tone: Tone


class Case(NamedTuple):
    group: str
    variant: str
    item: str
    question: str
    answers: list[Said]
    state: list[Line]
    asked: list[Line]
    note: str
    shrunk: list[Line]
    requests: dict[str, str | None]
    """JSON to replay, by name. None when it is too long for a page."""


class CaseList(NamedTuple):
    title: str
    intro: str
    group_name: str
    groups: dict[str, int]
    cases: list[Case]


def lists(report: Json) -> list[CaseList]:
    flips = [_flip(finding) for finding in report.get("findings", [])]
    wrong = [
        _case(m, m["question"], [_said("It said", m["answer"], m["probability"], m)])
        for m in report.get("mistakes", [])
    ]
    found = [
        ("Flipped cases", "The worst of each probe, worst first. The probability follows each answer.", "probe", flips),
        ("Surest mistakes", "Wrong answers to unchanged items, surest first. Check the label too.", "question", wrong),
    ]
    return [
        CaseList(title, intro, name, Counter(case.group for case in cases), cases)
        for title, intro, name, cases in found
        if cases
    ]


def _said(when: str, label: str | None, probability: float | None, entry: Json) -> Said:
    gold = entry["gold"]
    tone: Tone = "plain" if gold is None else "good" if label == gold else "bad"
    return Said(when, "no answer" if label is None else answer(label, probability), tone)


def _flip(finding: Json) -> Case:
    answers = [
        _said("Before", finding["baseline"], finding["baseline_probability"], finding),
        _said("After", finding["answer"], finding["probability"], finding),
    ]
    notes = []
    if finding["edits"] == []:
        notes.append("Nothing changed: the same request was sent again.")
    if sent := next((own for own, base in finding["back"].items() if base == finding["answer"] != own), None):
        notes.append(f'To the changed question it answered "{sent}", which stands for "{finding["answer"]}".')
    return _case(finding, finding["probe"], answers, " ".join(notes))


def _case(entry: Json, group: str, answers: list[Said], note: str = "") -> Case:
    if entry["gold"] is not None:
        answers = [*answers, Said("Label", entry["gold"], "plain")]
    case = Case(group, entry.get("variant", ""), entry["item"], entry["question"], answers, [], [], note, [], {})
    if not (after := entry.get("request")):
        return case
    before = entry.get("baseline_request") or after
    case = case._replace(
        state=_fewer(
            [*lines(before["state"], after["state"]), *_order("order of fields", before["state"], after["state"])]
        ),
        asked=list(_asked(before["questions"], after["questions"], entry["question"])),
        requests={"The request": _replayable(after)},
    )
    if shrunk := entry.get("shrunk"):
        state = shrunk["request"]["state"]
        case.requests["The smallest request"] = _replayable(shrunk["request"])
        case.shrunk.extend(_fewer(lines(state, state)))
    return case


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
    old, new = before[name], after[name]
    yield Line("question", pieces(flat(old.get("instructions") or name), flat(new.get("instructions") or name)))
    if old["type"] != new["type"]:
        yield Line("type", pieces(old["type"], new["type"]))
    was, now = _options(old), _options(new)
    if was or now:
        yield Line("options", _replaced(was, now) if was else pieces("", now))
    yield from _order("questions sent", before, after)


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
