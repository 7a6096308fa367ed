"""States and options as plain text, for models that take no prompt."""

from typing import Any

from jevoss.protocol import Question


def prose(content: object) -> str:
    """Content without JSON's punctuation, which would take up tokens and carry no meaning."""
    if isinstance(content, dict):
        return "\n".join(_entry(str(key), value) for key, value in content.items())
    if isinstance(content, list):
        return "\n".join(map(prose, content))
    return "" if content is None else str(content)


def _entry(key: str, value: object) -> str:
    name, text = key.replace("_", " "), prose(value)
    return f"{name}: {text}" if text else name


def option_texts(question: Question) -> dict[str, str]:
    """The text that stands for each label that has one. A noul with no described side has its instructions as yes."""
    criteria: Any = question.get("criteria")
    if question["type"] == "choice":
        return {label: _entry(label, description) for label, description in criteria.items()}
    if question["type"] == "score":
        return {str(level): prose(description) for level, description in enumerate(criteria)}
    sides = {label: prose((criteria or {}).get(side)) for label, side in (("no", "false"), ("yes", "true"))}
    return {label: text for label, text in sides.items() if text} or {"yes": prose(question.get("instructions"))}
