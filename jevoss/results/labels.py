"""What a report says about labels that were added to a run."""

from enum import unique

from msgspec import UNSET, UnsetType

from jevoss.results.base import Result
from jevoss.results.estimate import Figure
from jevoss.results.messages import Code


@unique
class LabelWarning(Code):
    THINNED = (
        "The labelled cases were picked with unequal chances. A guarantee needs equal chances, so it uses only "
        "{tested:,} of the {labelled:,} labels. The other figures use them all."
    )
    NOT_ALL_TRAFFIC = (
        "The labels stand for only {share:.0%} of the cases, and the others may be easier or harder. To describe them "
        "all, pick more cases with `jevoss label`."
    )
    EASIER_CASES = (
        "The cases with a label are easier than the others, where the model was less sure or failed. So its accuracy "
        "looks too good, and passes no gate. To describe all cases, pick more with `jevoss label`."
    )
    HARDER_CASES = (
        "The cases with a label are harder than the others, as when only reviewed cases have one. So its accuracy "
        "looks too low, and its sure mistakes are not seen. To describe all cases, pick more with `jevoss label`."
    )
    UNEVEN = (
        "The labels have very unequal weights. They say as much about one run's own figures as about {effective:,} "
        "labels picked at random. For better figures, use `jevoss label` on that run alone."
    )
    RECHECKED = (
        "A recheck changed {changed:,} of the labels. This can make the model look too good, because a wrong label "
        "is not found when the model agrees with it. With the earlier labels, accuracy was {accuracy:.0%}. The "
        "scores' intervals cover both sets of labels, but a guarantee uses only the new ones."
    )
    ONLY_IN_ONE = "To give both runs the labels of a sheet, name both: `jevoss label RUN RUN --from SHEET`."
    NO_WINNER = "with the labels from before the recheck, its accuracy is not clearly higher"
    FEWER = "Only {picked:,} cases could be picked, not {wanted:,}: {why}."
    ALL_PICKED = "all the others have a label"
    ALL_CHECKED = "no other label is left to check"
    SHEET_OUT = "An earlier sheet has not come back yet, and {repeated:,} of its cases are in this one too."
    ANSWERS_SHOWN = (
        "The sheet shows the model's answers. People tend to agree with an answer that they see, so the model may "
        "look better than it is."
    )
    NO_TEXT = "The sheet has no text for {cases:,} of its cases. Look them up by their id."


ENOUGH_REPRESENTED = 0.9


class LabelSummary(Result, frozen=True):
    weighted: bool
    """Whether the labelled cases were picked with unequal chances, and the figures allow for that."""
    represented: float
    """The share of the decisions that the labels stand for."""
    effective: int
    """Kish's effective number of labels: how many of equal weight would say as much."""
    changed: int
    """Labels that a recheck changed."""
    earlier_accuracy: Figure | UnsetType = UNSET
