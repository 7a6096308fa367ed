"""A run by class and by segment."""

from collections.abc import Iterator

from jevoss.reports.blocks import Cell, Check, Column, Form, Note, Row, Sentence, Table
from jevoss.reports.figures import count, listed, percent, quoted
from jevoss.reports.layouts.common import cell, main_number, numbers
from jevoss.results.run import ClassFigures, LostClass, Miscalibration, RunResult

_MOST_LOST = 3
_SHORT_ANSWERS = 12
_SHORT_CLASSES = 2
_SHORT_SEGMENTS = 8
_UNFOLDED_ROWS = 12
_MOST_ROWS = 200
_OVERCONFIDENCE = "Too sure by: mean probability minus accuracy, in points."


def place_in_words(result: RunResult, place: LostClass | Miscalibration) -> str:
    """A class or a question, for a sentence."""
    question = f"the question {quoted(place.question)}"
    if place.label is None:
        return question
    return quoted(place.label) + (f" to {question}" if len(result.classes) > 1 else "")


def _loss(result: RunResult, entry: LostClass) -> str:
    return (
        f"{place_in_words(result, entry)} gets the right answer in {entry.right:,} of {count(entry.recall.n, 'case')} "
        f"(at best {percent(entry.recall.high)}), against {percent(entry.rest)} for the rest"
    )


def lost(result: RunResult) -> list[Sentence]:
    """The sentence that leads a report when a class is lost."""
    entries = result.lost_classes
    if not entries:
        return []
    others = [
        f"{place_in_words(result, entry)} ({entry.right:,} of {entry.recall.n:,})" for entry in entries[1:_MOST_LOST]
    ]
    others += [f"{len(entries) - _MOST_LOST:,} more"] * (len(entries) > _MOST_LOST)
    also = f" Also lost: {listed(others)}." if others else ""
    lead = "Lost question:" if entries[0].label is None else "Lost class:"
    return [Sentence(lead, f"{_loss(result, entries[0])}.{also}", "bad")]


def checks(result: RunResult) -> Iterator[Check]:
    """A lost class is no pass, but only a gate fails a build."""
    for entry in result.lost_classes:
        name = entry.question if entry.label is None else f"{entry.question}:{entry.label}"
        yield Check("classes", name, "skipped", f"Lost: {_loss(result, entry)}.")


def _worst_first(result: RunResult) -> list[tuple[str, str, ClassFigures]]:
    """By the upper bound of recall, so that a class does not come first merely for being tiny."""
    classes = [(question, *entry) for question, labels in result.classes.items() for entry in labels.items()]
    return sorted(classes, key=lambda c: (2 if c[2].recall.value is None else c[2].recall.high, -c[2].answered))


def weakest(result: RunResult) -> Iterator[Row]:
    """The terminal's rows for the classes with the lowest recall."""
    classes = [entry for entry in _worst_first(result) if entry[2].labelled]
    kind = "among the lowest recalls" if len(classes) > _SHORT_CLASSES else "recall"
    for question, label, figures in classes[:_SHORT_CLASSES] if len(classes) > 1 else ():
        if figures.right < figures.labelled:
            name = f"{question}:{label}" if len(result.classes) > 1 else label
            yield Row(
                (Cell(name, f"{kind}, n = {figures.labelled:,}"), cell(figures.recall), ""), minor=True, only="short"
            )


def table(result: RunResult) -> Table:
    classes, labelled, rows = _worst_first(result), bool(result.suite.labelled), []
    unit = "labelled case" if result.suite.labelled < result.suite.decisions else "case"
    lost_ones = {(entry.question, entry.label) for entry in result.lost_classes}
    for question, label, figures in classes[:_MOST_ROWS]:
        about = [question] * (len(result.classes) > 1) + [count(figures.labelled, unit)] * labelled
        values = (
            Cell(label, ", ".join(about)),
            cell(figures.recall, tone="bad" if (question, label) in lost_ones else None),
            *map(cell, (figures.precision, figures.f1, figures.share_answered)),
            cell(figures.overconfidence, signed=True),
        )
        rows.append(Row(values))
    headings = numbers("Recall", "Precision", "F1", "Share of answers", "Too sure by")
    note = "Recall is the share of a class's cases that it gets right. Precision is how often that answer is right."
    return Table(
        [Column("Class"), *headings],
        rows,
        [Note(f"{note} {_OVERCONFIDENCE}" * labelled), _cut(len(rows), len(classes), "first")],
        title=f"{len(classes):,} classes{', the weakest first' * labelled}",
        folded=len(rows) > _UNFOLDED_ROWS,
    ).with_columns([True, *[labelled] * 3, True, labelled])


def mix(result: RunResult) -> Iterator[Table]:
    """The terminal's view of a run without labels. The page has the table of classes."""
    classes = [(question, *entry) for question, labels in result.classes.items() for entry in labels.items()]
    given = sorted((entry for entry in classes if entry[2].answered), key=lambda entry: -entry[2].answered)
    if result.suite.labelled or not given:
        return
    rows = [
        Row(
            (
                f"{question}:{label}" if len(result.classes) > 1 else label,
                f"{figures.answered:,}",
                cell(figures.share_answered),
            )
        )
        for question, label, figures in given[:_SHORT_ANSWERS]
    ]
    columns = [Column("Answer"), *numbers("Times"), main_number("Share")]
    yield Table(columns, rows, [_cut(len(rows), len(given), "most common")], only="short")


def _cut(shown: int, total: int, which: str, only: Form | None = None) -> Note:
    return Note(f"The {which} {shown:,} of {total:,}; the JSON report has all." * (shown < total), only=only)


def segment_name(result: RunResult, column: str, position: int) -> str:
    value = result.by[column][position].value
    return f"value {position + 1}" if value is None else value or "(empty)"


def segments(result: RunResult) -> Iterator[Table]:
    """The least accurate first. The terminal shows a few."""
    for column, parts in result.by.items():
        order = sorted(enumerate(parts), key=lambda p: 2 if p[1].accuracy.value is None else p[1].accuracy.high)
        rows = [
            Row(
                (
                    segment_name(result, column, position),
                    f"{part.items:,}",
                    *map(cell, (part.accuracy, part.share_sure, part.accuracy_when_sure)),
                    cell(part.overconfidence, signed=True),
                ),
                only=None if rank < _SHORT_SEGMENTS else "full",
            )
            for rank, (position, part) in enumerate(order[:_MOST_ROWS])
        ]
        columns = [Column(column), *numbers("Items"), main_number("Accuracy"), *numbers("Sure", "Right if sure")]
        labelled = bool(result.suite.labelled)
        which = "least accurate" if labelled else "largest"
        yield Table(
            [*columns, Column("Too sure by", numeric=True, only="full")],
            rows,
            [
                Note(_OVERCONFIDENCE * labelled, only="full"),
                _cut(len(rows), len(parts), which, "full"),
                _cut(_SHORT_SEGMENTS, len(parts), which, "short"),
            ],
            title=f"By {column}",
            folded=len(rows) > _UNFOLDED_ROWS,
        ).with_columns([True, True, labelled, True, labelled, labelled])
