"""A case as the page shows it: its state and question with the changes marked, and the requests that replay it."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from jevoss.protocol import Question, Request
from jevoss.reports.blocks import Case
from jevoss.reports.edits import one_line
from jevoss.reports.html.diff import Line, Piece, lines, pieces

_LONGEST_REQUEST = 30_000
_MOST_LINES = 60


class CaseText(NamedTuple):
    state: list[Line]
    question: list[Line]
    shrunk: list[Line]
    requests: dict[str, str | None]
    """JSON to replay, by name. None when it is too long for a page."""


def by_group(cases: Sequence[Case]) -> dict[str, list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.group, []).append(case)
    return groups


def interleaved(cases: Sequence[Case]) -> list[Case]:
    """The first of each group, then the second, so that the first screen shows every group."""
    return [case for turn in zip_longest(*by_group(cases).values()) for case in turn if case]


def text_of(case: Case) -> CaseText:
    if case.request is None:
        return CaseText(state_lines(case.state, case.state), [], [], {})
    before, after = (case.finding and case.finding.baseline_request) or case.request, case.request
    state, question = state_lines(before.state, after.state), [*question_lines(before, after, case.question)]
    shrunk, requests = [], {"The request": _replayable(after)}
    if case.finding and (pair := case.finding.shrunk):
        before, after = pair.baseline_request, pair.request
        shrunk = [*state_lines(before.state, after.state), *question_lines(before, after, case.question)]
        requests["The smallest request"] = _replayable(after)
    # Shrinking may have removed only other questions, which a case does not show.
    return CaseText(state, question, [] if shrunk == state + question else shrunk, requests)


def state_lines(before: Any, after: Any) -> list[Line]:
    return [*_shortened(lines(before, after)), *_order("order of fields", before, after)]


def _shortened(all_lines: list[Line]) -> list[Line]:
    """Of a state with very many values, the first few and those that changed."""
    changed = [index for index, line in enumerate(all_lines) if any(piece.mark != "same" for piece in line.pieces)]
    kept = sorted({*range(min(len(all_lines), _MOST_LINES)), *changed[:_MOST_LINES]})
    left = len(all_lines) - len(kept)
    return [all_lines[index] for index in kept] + [Line("…", [Piece("same", f"{left:,} more values")])] * bool(left)


def _order(name: str, before: Any, after: Any) -> list[Line]:
    """A line for an object whose keys were moved or dropped."""
    if not (isinstance(before, dict) and isinstance(after, dict)) or [k for k in after if k in before] == list(before):
        return []
    return [Line(name, _replaced(", ".join(before), ", ".join(after)))]


def _replaced(before: str, after: str) -> list[Piece]:
    return pieces(before, after) if before == after else [*pieces(before, ""), Piece("same", "\n"), *pieces("", after)]


def question_lines(before: Request, after: Request, name: str) -> Iterator[Line]:
    old, new = before.questions[name], after.questions[name]
    yield Line("question", pieces(one_line(old.get("instructions") or name), one_line(new.get("instructions") or name)))
    if old["type"] != new["type"]:
        yield Line("type", pieces(old["type"], new["type"]))
    was, now = _options(old), _options(new)
    if was or now:
        yield Line("options", _replaced(was, now) if was else pieces("", now))
    yield from _order("questions sent", before.questions, after.questions)


def _options(question: Question) -> str:
    criteria = question.get("criteria") or {}
    if question["type"] == "choice":
        return ", ".join(criteria)
    named = criteria.items() if isinstance(criteria, dict) else enumerate(criteria)
    return "; ".join(f"{key} = {one_line(text)}" for key, text in named if text is not None)


def _replayable(request: Request) -> str | None:
    text = json.dumps(msgspec.to_builtins(request), ensure_ascii=False)
    if len(text) > _LONGEST_REQUEST:
        return None
    # What cannot be seen is written as a JSON escape, so that a copy is the same request.
    return re.sub(r"[^ -~]", lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1], text)
