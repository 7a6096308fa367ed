"""The "policy" part of a file from `tune` or `calibrate`. These types are the stored format."""

from msgspec import Struct

from jevoss.policy.correction import Correction
from jevoss.policy.rule import Rule
from jevoss.protocol import Question

FORMAT = 1


class QuestionPolicy(Struct, frozen=True, omit_defaults=True):
    original: Question
    tuned: Question | None = None
    """The wording to send in its place. It has the same type and labels, in the same order."""
    correction: Correction | None = None
    rule: Rule | None = None
    """Without one, every answer is reviewed."""
    abstain: bool = False
    """Whether "unknown" was an option."""
    label_only: bool = False
    """Whether the fit saw answers without probabilities. If not, such an answer is reviewed, as it would look sure."""


class PolicyFile(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    questions: dict[str, QuestionPolicy]
    models: list[str] = []
    """Those that answered during the fit."""
