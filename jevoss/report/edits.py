"""What a variant changed in a request, as lines of text. The page marks their pieces, and the terminal words them."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from jevoss.errors import brief
from jevoss.protocol import Request
from jevoss.results.probe import Finding

_LONGEST_QUOTE, _MOST_QUOTED_WORDS = 130, 80
_MOST_LINES = 60
# Matching words takes time with the square of their number.
_MOST_MATCHED = 1000
_WORD = re.compile(r"\w+\s*|\W\s*")


class Piece(NamedTuple):
    mark: Literal["same", "added", "removed"]
    text: str


class Line(NamedTuple):
    """One value of a request, before and after the change. A state of plain text has no name."""

    name: str
    before: str
    after: str

    @property
    def changed(self) -> bool:
        return self.before != self.after

    @property
    def pieces(self) -> list[Piece]:
        if self.before and not self.changed:
            return [Piece("same", self.before)]
        return [piece for piece in _differences(self.before, self.after) if piece.text]

    def in_words(self) -> str:
        name = self.name or "the text"
        match [piece for piece in self.pieces if piece.mark != "same"]:
            case [("added", text)] if self.before in self.after:
                side = "after" if self.after.startswith(self.before) else "before"
                place = side if self.before else f"as {name}"
                words = len(text.split())
                size = f" {words:,} words" if len(text) > _LONGEST_QUOTE else ""
                return f'added{size} {place}: "{brief(text, 40 if words > _MOST_QUOTED_WORDS else _LONGEST_QUOTE)}"'
            case [("removed", text)]:
                return f'{name} lost "{brief(text.strip(", "), _LONGEST_QUOTE)}"'
        return f'{name} became "{brief(self.after, _LONGEST_QUOTE)}"'


def _differences(before: str, after: str) -> Iterator[Piece]:
    if before and before in after:
        head, _, tail = after.partition(before) if after.startswith(before) else after.rpartition(before)
        yield from (Piece("added", head), Piece("same", before), Piece("added", tail))
        return
    # Most reports show no such change, and start sooner without it.
    from difflib import SequenceMatcher

    old, new = _WORD.findall(before), _WORD.findall(after)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    # A text that was rewritten or reordered reads better whole than in scraps.
    if len(old + new) > _MOST_MATCHED or sorted(old) == sorted(new) or matcher.ratio() < 0.5:
        yield from (Piece("removed", before), Piece("added", after))
        return
    for op, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if op != "equal":
            yield Piece("removed", "".join(old[old_start:old_end]))
        yield Piece("same" if op == "equal" else "added", "".join(new[new_start:new_end]))


def one_line(content: Any) -> str:
    """A state or instructions, which may be any JSON."""
    if isinstance(content, dict):
        return "; ".join(f"{key}: {one_line(value)}" for key, value in content.items())
    return ", ".join(map(one_line, content)) if isinstance(content, list) else str(content)


def state_lines(before: Any, after: Any) -> list[Line]:
    """A line for each value. Of very many, the first few and those that changed."""
    if after and isinstance(before, str) and isinstance(after, str):
        return [Line("", before, after)]
    if isinstance(after, list) and after[1:] == before:
        # An element that went in front moves the others along, and changes none of them.
        before = dict(enumerate(before, 1))
    old, new = dict(_leaves(before)), dict(_leaves(after))
    every = [Line(".".join(path), old.get(path, ""), new.get(path, "")) for path in new | old]
    lines = every[:_MOST_LINES] + [line for line in every[_MOST_LINES:] if line.changed][:_MOST_LINES]
    if len(lines) < len(every):
        rest = f"{len(every) - len(lines):,} more values"
        lines.append(Line("…", rest, rest))
    if old.keys() == new.keys() and list(old) != list(new):
        lines.append(Line("order of fields", *(", ".join(map(".".join, paths)) for paths in (old, new))))
    return lines


def _leaves(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(node, dict | list) and node:
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(value, (*path, str(key)))
    elif path or node:
        yield path, node if isinstance(node, str) else json.dumps(node)


def question_lines(before: Request, after: Request, name: str, always: tuple[str, ...] = ()) -> list[Line]:
    """The parts of a question that changed, and those that `always` names."""
    old = _outline(before, name)
    new = old if after is before else _outline(after, name)
    if old["options"] != new["options"]:
        del old["descriptions"]
    lines = [Line(part, old[part], new[part]) for part in old]
    return [line for line in lines if line.changed or (line.name in always and line.after)]


def finding_in_words(finding: Finding) -> Iterator[str]:
    """The first few changes, and what they were shrunk to. There is nothing to say of a redacted finding."""
    before, after = finding.baseline_request, finding.request
    if before and after:
        lines = state_lines(before.state, after.state) + question_lines(before, after, finding.question)
        changes = [line.in_words() for line in lines if line.changed][:3]
        changes += [
            f'the model said "{said}", meaning {it}' for said, it in finding.back.items() if it == finding.answer
        ]
        yield "; ".join(changes) or "nothing: the same text and question, sent again"
    if shrunk := finding.shrunk:
        parts = _outline(shrunk.request, finding.question)
        options = f", options: {brief(parts['options'], 100)}" if parts["type"] == "choice" else ""
        state = brief(one_line(shrunk.request.state), 200)
        yield f'shrunk from {shrunk.original_size:,} to {shrunk.size:,} bytes: "{state}"{options}'


def _outline(request: Request, name: str) -> dict[str, str]:
    question = request.questions[name]
    criteria = question.get("criteria") or ""
    return {
        "question": one_line(question.get("instructions") or name),
        "type": question["type"],
        "options": ", ".join(criteria) if question["type"] == "choice" else one_line(criteria),
        "descriptions": msgspec.json.encode(criteria).decode(),
        "questions sent": ", ".join(request.questions),
    }
