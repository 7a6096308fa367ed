"""Rows of which a manifest's questions are asked: each question's options, wording and label."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from string import ascii_uppercase
from typing import Any

from msgspec.structs import replace

from jevoss.errors import InputError, brief
from jevoss.items import Gold, Item
from jevoss.protocol import MAX_OPTIONS, NOUL_LABELS, Content, Question, check_questions
from jevoss.suites.advice import text_candidates
from jevoss.suites.itemfile import ItemRows, questions_column
from jevoss.suites.labels import LABEL_FIELDS, YES_NO, is_gold_object, needs_abstain, split_gold
from jevoss.suites.manifest import DEFAULT_QUESTION, Manifest, names
from jevoss.suites.options import infer_options
from jevoss.suites.reader import MAX_SHARED, IncompleteRowError, ProbeRules, check_paraphrases
from jevoss.suites.request import current_form
from jevoss.suites.rows import LABEL_NAMES, RowReader
from jevoss.suites.tables.cells import as_structure, as_text, column_key, fold, is_blank, label_key
from jevoss.suites.tables.notes import Fix, FixableError
from jevoss.suites.tables.paths import follow
from jevoss.suites.tables.table import PREVIEW_ROWS, Key, Row, Table, root

_Labelled = tuple[dict[str, Gold], bool, ProbeRules]


def row_reader(table: Table, manifest: Manifest) -> RowReader:
    """The reader for this table: its rows answer the manifest's questions, or else bring theirs."""
    column, columns = questions_column(table, manifest), manifest.columns
    taken = [*names(columns.text), columns.label, *manifest.questions, *(q.label for q in manifest.questions.values())]
    # Only items have a group by default. In a plain table, a column of that name more often holds a team.
    if column and not columns.group and table.find("group") and "group" not in map(column_key, filter(None, taken)):
        manifest = replace(manifest, columns=replace(columns, group="group"))
    if manifest.questions:
        return AskedRows(table, manifest)
    if column:
        return ItemRows(table, manifest, *column)
    problem = f"{table.notes.name} has no questions in a form that jevoss reads. {table.listing()}"
    per_row = _per_row_columns(table, names(manifest.columns.text))
    if per_row:
        problem += f"\n{_per_row_hint(per_row)}"
    elif manifest.columns.text or table.find("text") or table.find("state"):
        problem += "\nTo ask the questions of a request, add: --questions FILE"
    fixes = [] if "instructions_from" in per_row else [{"question": "…"}]
    raise FixableError(problem, {"To ask one question of every row, with your wording in place of the dots": fixes})


def _per_row_columns(table: Table, text: Sequence[str]) -> dict[str, str]:
    """Columns that seem to hold each row's wording or options, by the manifest key that would read them."""
    columns = {}
    text = text or (["text", "state"] if table.find("text") or table.find("state") else text_candidates(table))
    for name, cells in table.preview.items():
        key = column_key(name)
        if cells and key in ("options", "choices", "criteria") and isinstance(cells[0], list):
            columns["criteria_from"] = name
        elif key in ("question", "instructions") and key not in map(column_key, text) and len(set(map(str, cells))) > 1:
            columns["instructions_from"] = name
    return columns


def _per_row_hint(columns: dict[str, str]) -> str:
    settings = " and ".join(f'{key} = "{brief(name)}"' for key, name in columns.items())
    return f"Each row seems to have a separate question. A manifest reads it with {settings}."


class AskedRows(RowReader):
    """Rows of which the manifest's questions are asked."""

    def __init__(self, table: Table, manifest: Manifest) -> None:
        super().__init__(table, manifest)
        self.asked = [_TableQuestion(name, self, *self._find_labels(name)) for name in manifest.questions]
        self.label_keys += [question.labels_at for question in self.asked if question.labels_at]
        self.needed.update(*(question.columns for question in self.asked))
        self.fixed = None if any(question.columns for question in self.asked) else self._questions({})
        self.probe_rules(self.fixed or {})  # A fault here is the manifest's, and no row's.
        wordings = {name: spec.paraphrases for name, spec in manifest.questions.items() if spec.paraphrases}
        self.paraphrases = check_paraphrases(wordings, manifest.questions)

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        self._shared: dict[tuple[Any, ...], _Labelled] = {}
        return super().__iter__()

    def _find_labels(self, name: str) -> tuple[Key | None, bool]:
        """Where a question's labels are, and whether that is a column for it alone, not an object of labels."""
        columns, alone = self.manifest.columns, len(self.manifest.questions) == 1
        named = self.manifest.questions[name].label
        if column := named or columns.label or columns.targets:
            key = self.label_column(column)
            if isinstance(first := self.table.first(key), dict) and (name in first or not is_gold_object(first)):
                # The whole object is kept from the model, with any labels of questions that are not asked.
                self.label_keys.append(key)
                return self._inside(key, first, name, alone), False
            if not (named or alone):
                raise InputError(
                    f'"{brief(column)}" holds one label, but there are several questions. '
                    "Name each label column after its question's id, or use an object of labels by id."
                )
            return key, True
        usual = [*(LABEL_NAMES if alone else ()), *([name, f"{name} label"] * (name != DEFAULT_QUESTION or not alone))]
        texts = set(map(root, self.text.values()))
        free = [column for column in usual if column_key(column) not in texts]
        usual_key = self.table.find(*free, option="label" if alone else None)
        in_questions = self.table.find("questions") and ("questions", "*", "label")
        fields: list[Any] = [usual_key, *map(self.table.find, LABEL_FIELDS), in_questions]
        for field in filter(None, fields):
            first = None if root(field) in texts else self.table.first(field)
            if isinstance(first, dict) and (name in first or not is_gold_object(first)):
                return self._inside(field, first, name, alone and name == DEFAULT_QUESTION), False
            if field == usual_key:
                return field, True
        return None, False

    @staticmethod
    def _inside(key: Key, labels: dict[str, Any], name: str, any_id: bool) -> Key:
        """The path to a question's label in an object of labels. A lone question may take a lone label."""
        steps = [key] if isinstance(key, str) else list(key)
        at = steps.index("*") if "*" in steps else len(steps)
        return (*steps[:at], next(iter(labels)) if any_id and len(labels) == 1 else name, *steps[at + 1 :])

    def mostly_empty(self) -> None:
        others = [name for name in text_candidates(self.table) if not self.manifest.columns.text]
        raise FixableError(
            f'Most rows of {self.notes.name} have nothing in "{", ".join(self.text)}". To leave them out, set '
            f"skip_empty = true in a manifest. {self.table.listing()}",
            {"If this is the text": [{"text": name} for name in others]},
        )

    def unread_labels(self) -> tuple[str, list[str]] | None:
        if not (bare := [question.name for question in self.asked if question.name not in self.labelled]):
            return None
        self.needed.update(key for key in self.label_keys if isinstance(key, str))
        if len(self.asked) == 1:
            return self.unused_columns("No labels were read.")
        how = "A question's labels are in the column, or under the key, that has its id as its name."
        if unread := self.unused_columns(f"No labels were read for {brief(', '.join(bare))}. {how}"):
            parents = dict.fromkeys(path.rpartition(".")[0] or path for path in unread[1])
            return unread[0], [] if self.labelled else list(parents)
        return None

    def _questions(self, row: Row) -> dict[str, Question]:
        return {question.name: question.for_row(row) for question in self.asked}

    def item(self, place: int, row: Row, state: Content) -> Item:
        if questions := self.fixed:
            cells = tuple([value if type(value := row.get(key)) is str else (repr(value),) for key in self.label_keys])
            if (labelled := self._shared.get(cells)) is None:
                labelled = self._labelled(place, row, questions)
                if len(self._shared) < MAX_SHARED:
                    self._shared[cells] = labelled
        else:
            questions = self._questions(row)
            labelled = self._labelled(place, row, questions)
        return self.build(row, state, questions, labelled[0], labelled[1], self.paraphrases, labelled[2])

    def _labelled(self, place: int, row: Row, questions: dict[str, Question]) -> _Labelled:
        gold = {q.name: answer for q in self.asked if (answer := q.gold(row, questions[q.name], place))}
        self.labelled.update(gold)
        return gold, self.manifest.abstain or needs_abstain(gold, questions), self.probe_rules(questions)


class _TableQuestion:
    """One question, bound to the columns that it draws on."""

    def __init__(self, name: str, reader: AskedRows, labels_at: Key | None, in_column: bool) -> None:
        table, spec = reader.table, reader.manifest.questions[name]
        self.name, self.spec, self.reader, self.labels_at, self.in_column = name, spec, reader, labels_at, in_column
        self.wording_column = table.require(spec.instructions_from) if spec.instructions_from else None
        self.option_columns = [table.require(column) for column in names(spec.criteria_from)]
        self.columns = [*filter(None, [self.wording_column]), *self.option_columns]
        self._class_names = table.class_names.get(labels_at or "", ())
        self._renamed = {label_key(written): meant for written, meant in spec.label_map.items()}
        kind, criteria = (spec.type or "choice", None) if self.option_columns else self._kind_and_criteria()
        self._fixed = {"type": kind, "instructions": spec.instructions, "criteria": criteria}

    def for_row(self, row: Row) -> Question:
        """The question as it is asked of this row."""
        spec = self._fixed.copy()
        if self.wording_column:
            if is_blank(row.get(self.wording_column)):
                raise IncompleteRowError("question")
            spec["instructions"] = as_text(row[self.wording_column], "a question")
        if self.option_columns:
            texts = _option_texts([row.get(key) for key in self.option_columns])
            if not any(texts):
                raise IncompleteRowError("options")
            lettered = dict(zip(ascii_uppercase, texts, strict=False))
            spec["criteria"] = texts if spec["type"] == "score" else {k: v for k, v in lettered.items() if v}
        return check_questions(current_form({self.name: spec}))[self.name]

    def gold(self, row: Row, question: Question, place: int) -> Gold | None:
        """The gold label that a row holds, if any."""
        label, dist = split_gold(row.get(self.labels_at))
        label = self._written(label)
        if self.option_columns and question["type"] == "choice" and label and label not in question["criteria"]:
            count = len(_option_texts([row.get(key) for key in self.option_columns]))
            if label in list(ascii_uppercase[:count]):
                self.reader.notes.warn("blank", "rows whose right answer is a blank option are unlabelled.", place)
                return None
        return self.reader.labels.gold(label, dist, question, place, names_first=self.in_column)

    def _written(self, value: Any) -> str | None:
        """A label as text, after the data set's class names and the manifest's `label_map`."""
        if (value := self.reader.table.class_name(self.labels_at or "", value)) is None:
            return None
        text = as_text(value, "a label")
        return as_text(self._renamed.get(label_key(text), text), "a label") if self._renamed else text

    def _kind_and_criteria(self) -> tuple[str, Any]:
        kind, criteria = self.spec.type, self.spec.criteria
        if criteria is None and kind in (None, "choice"):
            criteria = self._from_labels()
            keys = set(map(label_key, criteria))
            is_noul = kind is None and keys <= YES_NO.keys()
            if not self._class_names:
                self.reader.inferred_options[self.name] = list(NOUL_LABELS) if is_noul else criteria
            if is_noul and keys & {"0", "1"}:
                cure = " To ask for a choice between them, add: --options 0,1" * (keys <= {"0", "1"} and self._alone)
                self.reader.notes.warn("digits", f"The labels 1 and 0 are read as yes and no.{cure}")
        else:
            keys = {fold(str(option)) for option in criteria} if isinstance(criteria, list) else set()
            is_noul = kind is None and len(criteria or ()) == 2 and keys in ({"yes", "no"}, {"true", "false"})
        if is_noul:
            return "noul", None
        if kind in (None, "choice") and isinstance(criteria, list):
            criteria = dict.fromkeys(_distinct(criteria))
        elif isinstance(criteria, dict):
            # TOML has no null, so an empty description stands for none.
            criteria = {option: None if text == "" else text for option, text in criteria.items()}
        return kind or "choice", criteria

    @property
    def _alone(self) -> bool:
        return len(self.reader.manifest.questions) == 1

    def _from_labels(self) -> list[str]:
        reader, table = self.reader, self.reader.table
        if brought := questions_column(table, reader.manifest):
            _refuse_mixed_questions(table, brought[0])
        if self.labels_at is None:
            fixes: dict[str, list[Fix]] = {
                "If this holds the labels": [{"label": name} for name in reader.label_guesses()[:1]],
                "With no labels, list the options. For a yes/no question": [{"options": ("yes", "no")}],
            }
            raise FixableError(
                f"{table.notes.name} has no label column to take the options from. {table.listing()}",
                fixes if self._alone else {},
            )
        if self._class_names:
            return list(dict.fromkeys(filter(None, map(self._written, self._class_names))))
        options = infer_options(self._count_labels(self.labels_at), table.notes, can_list=self._alone)
        if not self.wording_column and (per_row := _per_row_columns(table, list(reader.text))):
            if "criteria_from" in per_row and all(len(option) == 1 for option in options):
                problem = f"The labels of {table.notes.name} point to options that the model would not be shown."
                raise InputError(f"{problem} {_per_row_hint(per_row)}")
            table.notes.warn("per row", _per_row_hint(per_row))
        return options

    def _count_labels(self, column: Key) -> Counter[str]:
        table = self.reader.table
        counts: Counter[str] = Counter()
        keys = set()
        for place, row in table.rows(self.reader.text.values(), [column]):
            text = row.get(column)
            if type(text) is not str or text not in counts or self._renamed:
                try:
                    if self.reader.state(row) is None or (text := self._written(split_gold(text)[0])) is None:
                        continue
                    if re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", text):
                        raise InputError(f"a label is the spreadsheet error {text}")
                except InputError as error:
                    table.notes.problem(place, error)
                    continue
                keys.add(label_key(text))
                if len(keys) > MAX_OPTIONS:
                    table.notes.problem(place, f"more than {MAX_OPTIONS:,} different labels. Is that the right column?")
                    break
            counts[text] += 1
        table.notes.check()
        if not counts:
            if not any(table.rows([column])):
                raise InputError(f"{table.notes.name} has no rows")
            if all(self.reader.state(row) is None for _, row in table.rows(self.reader.text.values())):
                self.reader.mostly_empty()
        return counts


def _refuse_mixed_questions(table: Table, column: Key) -> None:
    """The labels of rows that ask different questions make no list of options."""
    rows = islice(table.rows([column]), PREVIEW_ROWS)
    wordings = {
        str(follow(row.get(column), path)) for _, row in rows for path in (["instructions"], ["*", "instructions"])
    }
    if len(wordings - {"None"}) > 1:
        raise InputError(
            f"The rows of {table.notes.name} ask different questions, so one question cannot replace them. "
            "Leave out --question, and theirs are asked."
        )


def _distinct(given: list[Any]) -> list[str]:
    options = [as_text(option, "an option") for option in given if not is_blank(option)]
    for key, count in Counter(map(fold, options)).items():
        if count > 1:
            raise InputError(f'the option "{brief(key)}" is given {count} times, counting any case')
    if len(options) < 2:
        raise InputError(f"a question needs at least two options, not: {brief(', '.join(options)) or 'none'}")
    return options


def _option_texts(cells: list[Any]) -> list[str | None]:
    """The options of one row: a cell each, or one cell that holds a list or the text of one."""
    if len(cells) == 1:
        listed = [] if is_blank(cells[0]) else as_structure(cells[0])
        if not isinstance(listed, list):
            raise InputError(f"the options must be a list, not {brief(listed)}")
        cells = listed
    if len(cells) > len(ascii_uppercase):
        raise InputError(f"{len(cells)} options; those that come from columns are lettered, so the limit is 26")
    return [None if is_blank(cell) else as_text(cell, "an option") for cell in cells]
