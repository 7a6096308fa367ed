"""A finding in words: what was asked, and what a variant changed."""

from typing import Any

from jevoss.errors import brief
from jevoss.reports.kinds import Json


def flat(content: Any) -> str:
    """A state or instructions on one line."""
    if isinstance(content, dict):
        return "; ".join(f"{key}: {flat(value)}" for key, value in content.items())
    return ", ".join(map(flat, content)) if isinstance(content, list) else str(content)


def answer(label: str, probability: float | None) -> str:
    return label if probability is None else f"{label} ({probability:.2f})"


def change(finding: Json, width: int) -> str:
    """The edits that bear on the finding's own question, each cut to `width`."""
    own = [e for e in finding["edits"] if e[1][0] == "state" or e[1][1:2] in ([], [finding["question"]])]
    parts = [_edit(op, path, value, width) for op, path, value in own]
    return "; ".join(dict.fromkeys(parts[:2])) or "nothing: the same request, sent again"


def _edit(op: str, path: list[Any], value: Any, width: int) -> str:
    whole = op == "set" and path[0] == "questions" and len(path) == 2
    text = flat(value.get("instructions", value) if whole else value).strip()
    if whole and value["type"] == "choice":
        return f"asked as a choice of: {brief(', '.join(value['criteria']), width)}"
    if op in ("prepend", "append"):
        words = len(text.split())
        size = f" {words:,} words" if len(text) > width else ""
        return f'added{size} {"before" if op == "prepend" else "after"}: "{brief(text, 40 if words > 80 else width)}"'
    if op == "order":
        what = "fields" if path[0] == "state" else "questions" if len(path) == 1 else "options"
        return f"{what} sent as: {brief(text, width)}"
    if path[0] == "state":
        return f'{".".join(map(str, path))} became "{brief(text, width)}"'
    return f'the {"options" if path[-1] == "criteria" else "question"} became "{brief(text, width)}"'
