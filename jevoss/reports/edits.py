"""What a variant changed, in words."""

from collections.abc import Collection, Sequence
from typing import Any

from jevoss.errors import brief
from jevoss.variants import Edit

_WIDTH = 130


def one_line(content: Any) -> str:
    """A state or instructions, which may be any JSON."""
    if isinstance(content, dict):
        return "; ".join(f"{key}: {one_line(value)}" for key, value in content.items())
    return ", ".join(map(one_line, content)) if isinstance(content, list) else str(content)


def describe_edits(edits: Sequence[Edit], question: str, options: Collection[str] = ()) -> str:
    """The first three edits that affect `question`, whose baseline had these `options`."""
    for edit in edits:
        if edit.op == "order" and edit.path[1:] == (question, "criteria") and len(edit.value) < len(options):
            return f'the option "{brief(next(o for o in options if o not in edit.value), _WIDTH)}" was taken away'
    parts = [_describe(edit) for edit in edits if edit.path[0] == "state" or edit.path[1:2] in ((), (question,))]
    return "; ".join(dict.fromkeys(parts[:3])) or "nothing: the same request, sent again"


def _describe(edit: Edit) -> str:
    op, path, value = edit.op, edit.path, edit.value
    whole_question = op == "set" and path[0] == "questions" and len(path) == 2
    text = one_line(value.get("instructions", value) if whole_question else value).strip()
    if whole_question and value["type"] == "choice":
        return f"asked as a choice of: {brief(', '.join(value['criteria']), _WIDTH)}"
    if op in ("prepend", "append"):
        words = len(text.split())
        size = f" {words:,} words" if len(text) > _WIDTH else ""
        return f'added{size} {"before" if op == "prepend" else "after"}: "{brief(text, 40 if words > 80 else _WIDTH)}"'
    if op == "order":
        what = "fields" if path[0] == "state" else "questions" if len(path) == 1 else "options"
        return f"{what} sent as: {brief(text, _WIDTH)}"
    if path[0] == "state":
        return f'{".".join(map(str, path))} became "{brief(text, _WIDTH)}"'
    return f'the {"options" if path[-1] == "criteria" else "question"} became "{brief(text, _WIDTH)}"'
