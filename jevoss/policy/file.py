"""The "policy" part of a file from `tune` or `calibrate`. These types are the stored format."""

from msgspec import Struct
from msgspec.structs import force_setattr

from jevoss.policy.correction import Correction
from jevoss.policy.rule import Costs, Rule
from jevoss.protocol import Question, labels

FORMAT = 1


class QuestionPolicy(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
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
    labels: tuple[str, ...] = ()
    """The order of every list of numbers. It is stored, since JSON tools may sort the keys of `original`."""

    def __post_init__(self) -> None:
        if not self.labels:
            force_setattr(self, "labels", labels(self.original, self.abstain))


class PolicyFile(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    questions: dict[str, QuestionPolicy]
    models: list[str] = []
    """Those that answered during the fit."""

    @property
    def costs(self) -> dict[str, Costs]:
        """By question id. Empty unless every rule has them."""
        rules = {name: entry.rule for name, entry in self.questions.items() if entry.rule}
        costs = {name: rule.costs for name, rule in rules.items() if rule.costs}
        return costs if len(costs) == len(rules) else {}
