"""States and options as plain text, for models that take no prompt."""

from jevoss.backends.chat.prompt import descriptions
from jevoss.protocol import Question, labels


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
    meanings = descriptions(question, abstain=False)
    if question["type"] == "choice":
        return {label: _entry(label, meaning) for label, meaning in meanings.items()}
    texts = {label: prose(meanings[label]) for label in labels(question)}
    if question["type"] == "score":
        return texts
    return {label: text for label, text in texts.items() if text} or {"yes": prose(question.get("instructions"))}
