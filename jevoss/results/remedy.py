"""A weak probe's remedy, and the evidence for it."""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Command, Inline, Internal, Name, Result
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Message


class ThresholdEvidence(Result, frozen=True):
    """From the half of the groups that had no part in choosing the threshold."""

    threshold: float
    bad: int
    passing: int
    """How many of the `bad` answers reach the threshold."""
    pass_rate: Estimate
    coverage: Figure
    accuracy: Figure
    """Of the ordinary answers that reach it."""
    weak_coverage: Figure | UnsetType = UNSET
    """The coverage in the probe's `weak_in`."""


class AveragingEvidence(Result, frozen=True):
    orders: int
    flips: Figure
    flips_removed: Figure
    accuracy_gain: Figure
    share_removed: float | UnsetType = UNSET


class LengthEvidence(Result, frozen=True):
    words: int
    excess: Estimate


class FormEvidence(Result, frozen=True):
    variant: Name | None
    """None when the original form is the one to keep."""
    accuracy_drop: Estimate


class Check(Result, frozen=True):
    """The run that would test a remedy."""

    changes: dict[Name, Name | float | list[int]]
    """The settings in which it differs from this run, by their Python keywords."""
    lead: Message | None = None
    """The words that announce its command."""


class Remedy(Result, frozen=True, kw_only=True):
    kind: Literal["threshold", "average", "length", "form"] | None
    """None when the run supports no remedy."""
    text: Message
    command: Command | None = None
    evidence: Inline[ThresholdEvidence | AveragingEvidence | LengthEvidence | FormEvidence | None] = None
    check: Internal[Check | None] = None
