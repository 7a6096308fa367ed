"""Which labels are mistaken for which: the errors by label, and the confusion matrices."""

from collections.abc import Iterator
from typing import NamedTuple

from jevoss.reports.blocks import Block, Cell, Column, Link, Matrix, Note, Row, Section, Selection, Table
from jevoss.reports.figures import count
from jevoss.reports.layouts.common import numbers
from jevoss.results.run import ClassFigures, RunResult

_FIRST_ROWS, _MOST_ROWS = 10, 300
_MOST_MATRICES, _UNFOLDED_MATRICES = 40, 2
_MOST_LABELS = 100
# With more labels than this, the corner of a matrix is all that fits a screen.
_LABELS_IN_ORDER = 12


class _Errors(NamedTuple):
    question: str
    label: str
    figures: ClassFigures

    @property
    def total(self) -> int:
        return self.figures.labelled - self.figures.right


def section(result: RunResult) -> Section:
    blocks: list[Block] = [*_errors_by_label(result), *_matrices(result)]
    if blocks and result.suite.labelled < result.suite.decisions:
        note = "These are counts of the labelled cases, which may hold more mistakes than the other cases do."
        blocks.insert(0, Note(note))
    return Section("Which classes it confuses", blocks, only="full")


def _errors_by_label(result: RunResult) -> Iterator[Table]:
    """No table ends inside a tie, so a label is never left out for one with as many errors."""
    errors = [_Errors(question, *entry) for question, labels in result.classes.items() for entry in labels.items()]
    errors = sorted((each for each in errors if each.total), key=lambda each: (-each.total, each.figures.labelled))

    def end_of_tie(rows: int) -> int:
        return sum(each.total >= errors[rows - 1].total for each in errors) if len(errors) > rows else len(errors)

    first, last = end_of_tie(_FIRST_ROWS), end_of_tie(_MOST_ROWS)
    columns = [Column("Label"), *numbers("Errors"), Column("What it said instead")]
    rows = [_row(result, each) for each in errors[:last]]
    yield from [Table(columns, rows[:first], title="Errors by label", on_phone="stacked")] * bool(rows)
    if rows[first:]:
        note = Note(f"The JSON report has {len(errors) - last:,} more, with fewer errors." * (last < len(errors)))
        title = f"{count(last - first, 'more label')}, with fewer errors"
        yield Table(columns, rows[first:], [note], title, folded=True, on_phone="stacked")


def _row(result: RunResult, errors: _Errors) -> Row:
    question, label, figures = errors
    counts = result.confusion_matrix.get(question, {}).get(label, {})
    said = [
        Link(f"{answer} ({n:,})", Selection(question=question, label=label, answer=answer))
        for answer, n in sorted(counts.items(), key=lambda entry: -entry[1])
        if answer != label
    ]
    if figures.unanswered:
        failed = Selection(question=question, label=label, result="failed")
        said.append(Link(f"no answer ({figures.unanswered:,})", failed))
    name = Cell(
        label,
        question * (len(result.classes) > 1),
        links=[Link(label, Selection(question=question, label=label, result="wrong"))],
    )
    return Row((name, f"{errors.total:,} of {figures.labelled:,}", Cell(", ".join(s.text for s in said), links=said)))


def _matrices(result: RunResult) -> Iterator[Block]:
    """The questions with the most errors come first."""
    questions = [q for q, classes in result.classes.items() if any(figures.labelled for figures in classes.values())]
    questions.sort(key=lambda q: sum(figures.right - figures.labelled for figures in result.classes[q].values()))
    for at, question in enumerate(questions[:_MOST_MATRICES]):
        classes, counts = result.classes[question], result.confusion_matrix.get(question, {})
        answers = dict.fromkeys(answer for row in counts.values() for answer in row)
        labels = [label for label in classes | answers if label in answers or classes[label].labelled]
        note = "Each row is a label, and each column is what the model said."
        if len(labels) > _LABELS_IN_ORDER:
            labels = list(dict.fromkeys([*_most_confused(counts), *labels]))
            note += " The most common confusions come first."
        if len(labels) > _MOST_LABELS:
            note += f" These are {_MOST_LABELS} of {len(labels):,} labels; the JSON report has all."
        yield Matrix(
            "Confusion matrix" + (f" of {question}" if len(result.classes) > 1 else ""),
            question,
            labels[:_MOST_LABELS],
            counts,
            {label: figures.unanswered for label, figures in classes.items() if figures.unanswered},
            note,
            folded=at >= _UNFOLDED_MATRICES,
        )
    if len(questions) > _MOST_MATRICES:
        yield Note(f"These {_MOST_MATRICES} of {len(questions):,} questions have the most errors; the JSON has all.")


def _most_confused(counts: dict[str, dict[str, int]]) -> Iterator[str]:
    pairs = [(label, answer) for label, row in counts.items() for answer in row if answer != label]
    for pair in sorted(pairs, key=lambda pair: -counts[pair[0]][pair[1]]):
        yield from pair
