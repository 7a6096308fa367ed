"""Finding the slices of the items in which a model makes clearly more errors."""

from msgspec import UNSET, UnsetType

from jevoss.analysis.table import Answers
from jevoss.results.error_slices import ErrorSlices


def error_slices(answers: Answers, seed: int) -> ErrorSlices | UnsetType:
    return UNSET
