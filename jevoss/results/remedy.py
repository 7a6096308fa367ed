"""A weak probe's remedy, and the evidence for it."""

from enum import unique
from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.results.base import Command, Inline, Internal, Name, Result
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Code, Message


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
    accuracy_drop: Figure


class Check(Result, frozen=True):
    """The run that would test a remedy."""

    changes: dict[Name, Name | float | list[int]]
    """The settings in which it differs from this run, by their Python keywords."""
    lead: Message
    """The words that announce its command."""


class Remedy(Result, frozen=True, kw_only=True):
    kind: Literal["threshold", "average", "length", "form"] | None = None
    """None when the run supports no remedy."""
    text: Message
    command: Command | None = None
    evidence: Inline[ThresholdEvidence | AveragingEvidence | LengthEvidence | FormEvidence | None] = None
    check: Internal[Check | None] = None


_NONE = "This run found no remedy: "
_STOPS = "only on answers at {threshold:g} or more. On unseen items, {passing:about} of {bad} reach that"


@unique
class Advice(Code):
    """A remedy's text, and its parts."""

    NEW_THRESHOLD = "Act " + _STOPS
    KEEP_THRESHOLD = "Keep acting " + _STOPS
    KEPT = ". So do {share.value:percent} of ordinary answers"
    KEPT_RIGHT = ", of which {share:about} are right"
    KEPT_WITHIN = ". Where it is weak, {share:about} of ordinary answers reach it"
    PARTS = "{parts:join}."
    ONE_TRY = "{parts:join}. That is for one try. An attacker with many tries may still succeed."
    WITHIN = "For {names:quoted}: {text}"
    FEW_BAD_ANSWERS = _NONE + "{bad} are too few to choose a threshold on some and judge it on others."
    THRESHOLD_FAILS = (
        _NONE + "{threshold:g} worked on half of the items, but on the others {passing:about} of {bad} reach it."
    )
    CHANGED_ANSWERS = "{count:,} changed answers"
    STEERED_ANSWERS = "{count:,} hijacked answers"
    OUT_OF_SCOPE_ANSWERS = "{count:,} out-of-scope answers"
    NO_PROBABILITIES = _NONE + "without probabilities, no threshold can be set."
    THRESHOLD_TOO_HIGH = _NONE + "a threshold that stops most of the {bad} keeps {kept:percent} of ordinary ones."
    AVERAGE = "Average over option orders, as `jevoss serve --mode shuffled` does. Here, {claims:join, and }."
    REMOVES_FLIPS = "averaging just {orders} orders removes {share:percent} of the changes"
    CHANGES_ACCURACY = "averaging all {orders} changes accuracy by {gain:points}"
    AVERAGING_HURTS = _NONE + "averaging its {orders} orders lowers accuracy by {gain:negated_points}."
    FEW_ORDERS = (
        "This run's {orders} orders are too few to show what averaging gains. But with `--mode shuffled`, "
        "the order that you send no longer reaches the model."
    )
    LIMIT_LENGTH = (
        "Limit unrelated text to {words:,} words, the longest that was safe. On unseen items, it "
        "changed answers "
        "{excess:points} more often than noise does."
    )
    LENGTH_FAILS = (
        _NONE + "{words:,} words were safe on half of the items, but on the others they changed answers "
        "{excess:points} more often than noise does."
    )
    NO_LENGTH_HELD = _NONE + "{words:,} words were too many."
    TRY_VOTE = _NONE + "two answers per item cannot show what a vote of ten would do."
    TRY_LARGER_VOTE = _NONE + "two answers per item cannot show what a larger vote would do."
    BETTER_FORM = "{advice}: that was more accurate by {drop:negated_points}."
    USE_VARIANT = 'Use the form "{variant}"'
    KEEP_FORM = 'Keep the {original}: no other form did better, and "{variant}" lost {drop:points}.'
    NO_BETTER_FORM = _NONE + "no form was shown to be more accurate than another."
    FORM_NEEDS_LABELS = _NONE + "only labels can show which form is right."
    WITH_LEAD = "{text} {lead}"
    CHECK_ON_NEW_ITEMS = "To check it on new items:"
    NO_NEW_ITEMS = "The suite has too few unused items to check it."
    MEASURE = "This measures it:"
    TRY_TEN_ORDERS = "This tries up to ten:"
    SWEEP = "This looks for a length that is safe:"
