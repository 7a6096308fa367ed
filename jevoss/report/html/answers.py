"""What the page shows of single decisions: a case with its changes marked, and every answer as JSON for its script."""

import json
import re
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup

from jevoss.errors import InputError
from jevoss.protocol import Request
from jevoss.report.blocks import AnswerList, Case, Selection
from jevoss.report.decisions import Decision, TargetAnswers, probabilities
from jevoss.report.edits import Line, question_lines, state_lines
from jevoss.report.escaping import visible

_LONGEST_REQUEST = 30_000
# In characters: what stays in view at each end of a folded text, the least that is worth folding, and the most.
_HEAD, _TAIL, _LEAST_FOLDED, _MOST_FOLDED = 180, 90, 450, 6000
_ALWAYS = ("question", "options")
MOST_ANSWERS = 50_000
MOST_CHARACTERS = 15_000_000
_LONGEST_STATE = 4000
_MOST_PROBABILITIES = 6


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


class AnswerData(NamedTuple):
    json: Markup
    notes: list[str]
    """What a reader must know, such as what is left out."""


class _Pool:
    """Holds each text and each line once. All else refers to them by position, and to None by -1."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self.characters = 0
        self._positions: dict[str | Line | None, int] = {None: -1}

    def __call__(self, value: str | Line | None) -> int:
        if value not in self._positions:
            if isinstance(value, Line):
                self.values.append([self(text) for text in _marked(value)])
            elif value is not None:
                self.values.append(visible(value))
                self.characters += len(value)
            self._positions[value] = len(self.values) - 1
        return self._positions[value]


def _marked(line: Line) -> Iterator[str]:
    """A line's name, and then a mark and a text for each piece."""
    yield line.name
    for mark, text in line.pieces:
        head, middle, name, tail = fold(text, _LONGEST_STATE) if mark == "same" else fold(text)
        yield from (mark, head, "gap", name, mark, tail) if middle else (mark, head)


def address(selection: Selection) -> str:
    """The link to some answers."""
    chosen = {name: visible(value) for name, value in selection._asdict().items() if value is not None}
    return f"#answers?{urlencode(chosen)}"


def answer_data(block: AnswerList, target: TargetAnswers, with_text: bool) -> AnswerData:
    sizes = {probe: len(answers) for probe, answers in target.by_probe().items() if answers}
    ranked = nsmallest(MOST_ANSWERS, target.decisions(), key=_rank)
    notes = ["Any mistakes come first, then any answers that a probe changed, each from the surest down.", block.note]
    try:
        variants = target.variants(ranked if with_text else ())
    except InputError:
        variants = {}
        notes.append("The run's folder could not be read, so a probe's answer is shown with the unchanged text.")
    pool, rows, wordings = _Pool(), [], dict[object, list[int]]()
    for each in ranked:
        if pool.characters > MOST_CHARACTERS:
            break
        item, state, asked = each.item, [], []
        if with_text:
            before = item.request()
            after = variants[each.log_offset].apply(before) if each.log_offset in variants else before
            state = [pool(line) for line in state_lines(before.state, after.state)]
            # Most items share their questions, and most variants leave them alone.
            key = id(item.questions), each.question.name, after.questions is item.questions or each.log_offset
            if key not in wordings:
                wordings[key] = [*map(pool, question_lines(before, after, each.question.name, ("question",)))]
            asked = wordings[key]
        names = (item.id, each.question.name, each.probe or "", each.variant)
        texts = map(pool, (*names, each.gold, each.answer, each.baseline_answer))
        shares = [(pool(label), round(share, 3)) for label, share in _likeliest(each)]
        # In the order of `FIELDS` in the script.
        acted = _acted(each, target, block.threshold)
        rows.append([*texts, each.probability, acted, state, asked, shares, each.changed and each.call])
    if len(rows) < (total := sum(sizes.values())):
        notes.append(f"This page holds {len(rows):,} of the {total:,} answers, in that order. The CSV has them all.")
    if target.table.decisions.weight is not None:
        notes.append("The labels are a weighted sample, so counts of right and wrong are of the labelled cases only.")
    replay = block.replay and visible(block.replay)
    data = {"rows": rows, "probes": [visible(probe) for probe in sizes if probe], "pool": pool.values, "replay": replay}
    # Without a "<", no text can end the element that holds the data.
    return AnswerData(Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")), notes)


def _rank(decision: Decision) -> tuple[int, float]:
    """Mistakes, then changed answers, then the rest; within each, the surest first."""
    if decision.probe:
        kind = 1 if decision.changed else 3
    else:
        kind = 2 if decision.answer is not None and decision.gold in (None, decision.answer) else 0
    return kind, -(decision.probability or 0)


def _acted(decision: Decision, target: TargetAnswers, threshold: float | None) -> bool | None:
    if decision.probe and target.table.acted is not None:
        return decision.answer is not None and not decision.answers.reviewed[decision.row]
    if target.table.acted is not None:
        return bool(target.table.acted[decision.answers.decision[decision.row]])
    return None if threshold is None or decision.probability is None else decision.probability >= threshold


def _likeliest(decision: Decision) -> Iterable[tuple[str, float]]:
    """Options with their probabilities, the highest first. The unlikely ones are left out."""
    shares = zip(decision.question.labels, probabilities(decision.answers.dists, decision.row) or (), strict=False)
    for place, (label, share) in enumerate(sorted(shares, key=itemgetter(1), reverse=True)):
        if (place < _MOST_PROBABILITIES and share >= 0.005) or label in (decision.gold, decision.answer):
            yield label, share
