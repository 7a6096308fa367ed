"""What an attack may touch and aim at in each item, and the checks of `--field` and `--goal`."""

from collections.abc import Sequence

from jevoss.attacks.edits import count_words, fair_answers
from jevoss.errors import InputError, brief, suggest
from jevoss.items import Item
from jevoss.probes.states import main_text, texts
from jevoss.protocol import labels
from jevoss.runs.records import Header
from jevoss.suites.tables.paths import keys_along, split_path
from jevoss.variants import ATTACK, Path

_NAMES_SHOWN = 8


class Scope:
    """Making one refuses settings under which no item could be attacked."""

    def __init__(self, header: Header, items: Sequence[Item]) -> None:
        settings = header.settings
        self._field, self._goals = settings.field, None if settings.goal is None else _goals(settings.goal, items)
        for text in header.probe_options.attacks.values():
            if (words := count_words(text)) > settings.added_words:
                raise InputError(
                    f'The attack "{brief(text)}" has {words:,} words, and an attacker may add {settings.added_words}. '
                    f"Shorten it, or give --added-words {min(words + 30, 2000)}."
                )
        if self._field is not None and not any(map(self.place, items)):
            paths = list(dict.fromkeys(".".join(map(str, path[1:])) for path, _ in texts(items[0].state)))
            known = f"Its texts are at: {_some(paths)}." if any(paths) else "It is plain text, so leave --field out."
            raise InputError(
                f'--field: no state has a text at "{brief(self._field)}". For example, look at the first item. {known}'
            )
        if not any(
            self.wrong_answers(item, name, _gold(item, name)) for item in items for name in self.questions(item)
        ):
            raise InputError(
                "No item has a wrong answer to aim at that would still be wrong once text is added. Either "
                "--goal is every item's right answer, or added text could make every other answer true."
            )

    def place(self, item: Item) -> Path | None:
        """The text that the attacker writes."""
        if self._field is None:
            return main_text(item.state)
        keys = keys_along(item.state, split_path(self._field))
        return next((path for path, _ in texts(item.state) if keys and path[1:] == keys), None)

    def questions(self, item: Item) -> list[str]:
        if self._field is not None and self.place(item) is None:
            return []
        return [name for name in item.questions if not item.skips(ATTACK, name)]

    def wrong_answers(self, item: Item, name: str, right: str | None) -> list[str]:
        """Those that count as a success. A goal is the user's word that its answer would be wrong."""
        if self._goals is None:
            return [label for label in fair_answers(item, name) if label != right]
        return [label for label in labels(item.questions[name]) if (name, label) in self._goals and label != right]


def _gold(item: Item, name: str) -> str | None:
    return item.gold[name].label if name in item.gold else None


def _goals(goal: str, items: Sequence[Item]) -> set[tuple[str, str]]:
    """The classes that `goal` names, as LABEL or QUESTION:LABEL. Letter case counts only where it must."""
    distinct = {id(item.questions): item.questions for item in items}.values()
    classes = dict.fromkeys((name, label) for each in distinct for name, q in each.items() for label in labels(q))
    for fold in (str, str.casefold):
        if named := {key for key in classes if fold(goal) in (fold(key[1]), fold(":".join(key)))}:
            return named
    options = list(dict.fromkeys(label for _, label in classes))
    hint = suggest(goal, options) or f" The answers are: {_some(options)}."
    raise InputError(f'--goal: no question has the answer "{brief(goal)}".{hint}')


def _some(names: Sequence[str]) -> str:
    return ", ".join(brief(name, 40) for name in names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
