"""The slices of the items in which a model makes clearly more errors."""

from jevoss.results.base import Name, Result, UserText
from jevoss.results.estimate import Estimate


class Range(Result, frozen=True):
    """None leaves an end open."""

    at_least: float | None
    below: float | None


class ColumnValue(Result, frozen=True):
    column: Name
    value: UserText[str | Range]


class ErrorSlice(Result, frozen=True):
    """The items that meet all its conditions, and are in no earlier slice. Its figures are from held-out groups."""

    columns: list[ColumnValue]
    length: Range | None
    """Of the state's text, in characters."""
    share: Estimate
    error_rate: Estimate
    error_rate_elsewhere: Estimate
    """Outside this slice and the earlier ones, on the same mix of questions."""


class ErrorSlices(Result, frozen=True):
    slices: list[ErrorSlice]
    """The clearest first."""
    detectable_error_rate: float | None
    """The error rate at which a slice of a tenth of the items would very likely be found. None if at none."""
