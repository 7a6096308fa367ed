"""A case as the page shows it: its state and question with the changes marked, and the requests that replay it."""

import json
import re
from typing import NamedTuple

import msgspec

from jevoss.protocol import Request
from jevoss.report.blocks import Case
from jevoss.report.edits import Line, question_lines, state_lines

_LONGEST_REQUEST = 30_000
# In characters: what stays in view at each end of a folded text, the least that is worth folding, and the most.
_HEAD, _TAIL, _LEAST_FOLDED, _MOST_FOLDED = 180, 90, 450, 6000
_ALWAYS = ("question", "options")


class Fold(NamedTuple):
    """A text whose middle starts hidden."""

    head: str
    middle: str = ""
    name: str = ""
    tail: str = ""


def fold(text: str, head: int = _HEAD) -> Fold:
    if len(text) <= head + _LEAST_FOLDED + _TAIL:
        return Fold(text)
    start, end = text.rfind(" ", head - _TAIL, head) + 1 or head, text.find(" ", -_TAIL) + 1 or -_TAIL
    middle = text[start:end]
    words = len(middle.split())
    name = f"{words:,} more words" if words > 20 else f"{len(middle):,} more characters"
    if len(middle) > _MOST_FOLDED:
        middle = f"{middle[:_MOST_FOLDED]} […the JSON report has the rest…] "
    return Fold(text[:start], middle, name, text[end:])


class CaseText(NamedTuple):
    state: list[Line]
    question: list[Line]
    shrunk: list[Line]
    requests: dict[str, str | None]
    """JSON to replay, by name. None when it is too long for a page."""


def text_of(case: Case) -> CaseText:
    if case.request is None:
        return CaseText(state_lines(case.state, case.state), [], [], {})
    before, after = (case.finding and case.finding.baseline_request) or case.request, case.request
    state, question = state_lines(before.state, after.state), question_lines(before, after, case.question, _ALWAYS)
    shrunk, requests = [], {"The request": _replayable(after)}
    if case.finding and (pair := case.finding.shrunk):
        before, after = pair.baseline_request, pair.request
        shrunk = state_lines(before.state, after.state) + question_lines(before, after, case.question, _ALWAYS)
        requests["The smallest request"] = _replayable(after)
    # Shrinking may have removed only other questions, which a case does not show.
    return CaseText(state, question, [] if shrunk == state + question else shrunk, requests)


def _replayable(request: Request) -> str | None:
    text = json.dumps(msgspec.to_builtins(request), ensure_ascii=False)
    if len(text) > _LONGEST_REQUEST:
        return None
    # What cannot be seen is written as a JSON escape, so that a copy is the same request.
    return re.sub(r"[^ -~]", lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1], text)
