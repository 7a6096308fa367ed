"""`--labels FILE`: the labels of logged calls, and perhaps their states, by id."""

from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, brief
from jevoss.logs.layout import Layout, usual_names
from jevoss.settings import Settings
from jevoss.suites.tables.cells import CACHE_SIZE, as_structure, as_text, column_key, id_key, is_blank, label_key
from jevoss.suites.tables.formats import open_table
from jevoss.suites.tables.paths import Row, split_path, value_at
from jevoss.suites.tables.table import HeaderNames


class LabelFile:
    """A row has one label, an object of labels, a column for each question, or a question's id and its label."""

    def __init__(self, path: str, settings: Settings, layout: Layout) -> None:
        self._layout = layout
        self.labels: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        self._shared: dict[bytes, Any] = {}
        names = [settings.id, split_path(settings.id)[-1]] if settings.id else []
        names += [*usual_names("id"), "span_id", "context.span_id"]
        table = open_table(Path(path), HeaderNames(names, ["label"]), settings.encoding, settings.sheet)
        self.notes, self._id = table.notes, next(filter(None, map(table.find, names)), None)
        if self._id is None:
            raise InputError(f'{path} has no column called "id" to join its labels by.')
        self._question = table.find("label") and table.find("question")
        for place, row in table.rows():
            try:
                self._add(row)
            except InputError as error:
                table.notes.problem(place, error)
        self.unmatched = set(self.labels)

    def _add(self, row: Row) -> None:
        name, parts = id_key(as_text(value_at(row, self._id), "an id")), self._layout.label_parts(row)
        if state := parts.get("named text", parts.get("text")):
            self._states.setdefault(name, state)
        if "label" not in parts:
            others = (key for key in row if key != self._id and column_key(key) not in ("state", "text"))
            label = name and {key: row[key] for key in others if not is_blank(row[key])}
        elif self._question and not (is_blank(row.get(self._question)) or is_blank(parts["label"])):
            label = {as_text(row[self._question], "a question's id"): parts["label"]}
        else:
            label = as_structure(parts["label"])
        if is_blank(label) or label == {}:
            return
        if not name:
            raise InputError("the row has a label and no id")
        if name in self.labels:
            label = _merged(self.labels[name], label, name)
        if len(self._shared) < CACHE_SIZE:
            label = self._shared.setdefault(msgspec.json.encode(label, enc_hook=str), label)
        self.labels[name] = label

    def join(self, name: str, parts: Row) -> None:
        """Give the parts of the call with this id its label, and its state in case the log has none."""
        key = id_key(name)
        if key in self.labels:
            self.unmatched.discard(key)
            parts["label"] = self.labels[key]
        if key and key in self._states:
            parts.setdefault("text", self._states[key])


def _merged(earlier: Any, label: Any, name: str) -> Any:
    if type(earlier) is dict and type(label) is dict:
        return earlier | {key: _merged(earlier.get(key, part), part, name) for key, part in label.items()}
    if label_key(str(earlier)) != label_key(str(label)):
        raise InputError(f'the id "{brief(name)}" has another label on an earlier row. Keep one of them')
    return label
