"""The slices of the items in which a model makes clearly more errors."""

from jevoss.results.base import Result


class ErrorSlices(Result, frozen=True):
    pass
