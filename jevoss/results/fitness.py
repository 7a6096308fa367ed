"""Whether a model is fit to use."""

from enum import unique

from jevoss.results.messages import Code


@unique
class Doubt(Code):
    """Why a run's figures are not those of one model on a fair sample."""

    CHOSEN_ROWS = "the items were chosen by hand"
    SEVERAL_MODELS = "more than one model answered"
    EASIER_CASES = "the cases with a label are easier than the others"
    HARDER_CASES = "the cases with a label are harder than the others"
    NOT_ALL_TRAFFIC = "the labels stand for only a part of the cases"
    FITTED_ITEMS = "the policy or calibration may have been fitted on these items"
    TUNED_WORDING = "the policy's wording was tuned on these items"
    OTHER_MODEL = "the policy or calibration was fitted on another model or mode"
    FLAWED_FIT = "the policy or calibration comes from an incomplete run or a failed fit"
    TWO_POLICIES = "the answers went through two policies"
