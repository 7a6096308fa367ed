"""What the results of `tune` and `calibrate` share."""

from collections.abc import Sequence
from typing import Any

from jevoss.results.base import (
    FilePath,
    Internal,
    Name,
    NameOrPath,
    Result,
    UserText,
)
from jevoss.results.command import CommandResult
from jevoss.results.labels import ClassMix
from jevoss.results.run import RunResult
from jevoss.results.run_parts import LostClass, RunSettings, SuiteSummary, TargetSummary


class FittedOn(Result):
    models: list[NameOrPath]
    questions: dict[Name, list[Name]]
    """The fingerprints of each question's wordings."""
    items: int
    sketch: UserText[str]
    """Digests of some of the items. A digest can confirm a guess at a text, so it is redacted like one."""


class FitResult(CommandResult, kw_only=True):
    """What `calibrate` and `tune` share."""

    run: FilePath
    status: Name
    target: TargetSummary
    suite: SuiteSummary
    settings: RunSettings
    mix: ClassMix
    lost_classes: list[LostClass]
    fitted_on: FittedOn
    evaluation: Internal[RunResult]
    """For gates, the answers as `eval` reports them. After tuning, they are the held-out ones of what ships."""

    def evaluations(self) -> Sequence[RunResult]:
        return [self.evaluation]

    @property
    def holds_fit(self) -> bool:
        """False once a policy with text of the items has been redacted."""
        return True

    @property
    def out_of_scope_probes(self) -> list[str]:
        """Those among the answers that it lists."""
        return []


def run_fields(run: RunResult) -> dict[str, Any]:
    """Those that a `FitResult` takes from its run as they are."""
    return {name: getattr(run, name) for name in ("run", "status", "complete", "target", "suite", "settings", "mix")}
