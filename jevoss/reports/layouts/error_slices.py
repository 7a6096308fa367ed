"""What a run's report shows of the slices with more errors."""

from jevoss.reports.blocks import Column, Note, Row, Section, Sentence, Table
from jevoss.reports.figures import about, percent
from jevoss.reports.layouts.common import cell, error_bar, numbers
from jevoss.results.error_slices import ColumnValue, ErrorSlice, Range
from jevoss.results.run import RunResult

_TITLE = "Where errors are more common"
_METHOD = (
    "These slices were found in one part of the items. The other part confirmed them, and gives these figures. Each "
    'row leaves out the items of the rows above it. "Wrong elsewhere" is for the same mix of questions.'
)


def sentences(result: RunResult) -> list[Sentence]:
    """Not a table, in which the terminal would cut long names."""
    slices = result.error_slices.slices if result.error_slices else []
    return [
        Sentence(
            "Among the other items, more errors" if at else "More errors",
            f"where {_name(each)}: {about(each.error_rate)} wrong, against "
            f"{percent(each.error_rate_elsewhere.value)} elsewhere.",
            "unsure",
            minor=at > 0,
            only="short" if at else None,
        )
        for at, each in enumerate(slices)
    ]


def sections(result: RunResult) -> list[Section]:
    if not result.error_slices:
        return []
    if not result.error_slices.slices:
        return [Section(_TITLE, [Note(_what_could_be_missed(result.error_slices.detectable_error_rate))])]
    rows = [
        Row(
            (_name(each), *map(cell, (each.share, each.error_rate, each.error_rate_elsewhere))),
            error_bar(each.error_rate, "bad", each.error_rate_elsewhere.value),
        )
        for each in result.error_slices.slices
    ]
    columns = [Column("Where"), *numbers("Share of decisions", "Wrong", "Wrong elsewhere")]
    table = Table(columns, rows, [Note(_METHOD)], bar_legend="The vertical line is the error rate elsewhere.")
    return [Section(_TITLE, [table], only="full")]


def _what_could_be_missed(error_rate: float | None) -> str:
    if error_rate is None:
        return "There are too few labelled items to show where errors are more common."
    return (
        "No segment, pair of segments or text length clearly has more errors. A slice with a tenth of the items and "
        f"less than {percent(error_rate)} wrong could be missed."
    )


def _name(error_slice: ErrorSlice) -> str:
    length = [f"the text has {_range(error_slice.length)} characters"] if error_slice.length else []
    return " and ".join([*map(_condition, error_slice.columns), *length])


def _condition(condition: ColumnValue) -> str:
    column, value = condition.column, condition.value
    if value is None:
        return f"{column} has a hidden value"
    return f"{column} is " + (_range(value) if isinstance(value, Range) else f'"{value}"' if value else "empty")


def _range(ends: Range) -> str:
    low, high = (None if end is None else f"{end:.15g}" for end in (ends.at_least, ends.below))
    return f"{low} or more" if high is None else f"under {high}" if low is None else f"from {low} to under {high}"
