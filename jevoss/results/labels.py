"""The result of `label`, and what a report says about labels that were added to a run."""

from jevoss.results.base import Result


class LabelSummary(Result, frozen=True):
    pass
