"""How a model would be used, in the same terms for a run, a calibration and a tuning."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jevoss.reports.figures import exact_percent
from jevoss.reports.layouts.calibrate_summary import class_rows, exact
from jevoss.reports.layouts.rules import lost_by_rule
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.rule import Guarantee, RuleFigures
from jevoss.results.run import RunResult

if TYPE_CHECKING:
    from jevoss.results.calibrate import CalibrateResult
    from jevoss.results.kinds import CommandResult
    from jevoss.results.tune import TuneResult


class Usage(NamedTuple):
    result: "RunResult | CalibrateResult | TuneResult"
    run: RunResult
    """The answers that would be used, as `eval` reports them."""
    automated: Figure
    accuracy: Figure
    """Of the automated answers."""
    rule: str
    """Which answers are automated, as the end of "of cases …"."""
    threshold: float | None = None
    """Set when it alone decides that."""
    missed: Mapping[str, Estimate] = {}
    """By class, the share of its cases that are acted on wrongly."""
    lost: Sequence[str] = ()
    """The classes that the rule or threshold loses."""
    guarantees: Sequence[Guarantee] = ()
    caveat: str = ""
    """What a reader must know about `accuracy`."""
    answers_note: str = ""


def usage_of(result: "CommandResult") -> Usage | None:
    if isinstance(result, RunResult):
        if result.policy:
            usage = _under_rule(result, result, result.policy, "policy")
            return usage._replace(answers_note="The answers and probabilities are the policy's.")
        metrics, sure = result.metrics, result.settings.sure
        rule = f"get a sure answer ({sure:g} or above)"
        return Usage(result, result, metrics.share_sure, metrics.accuracy_when_sure, rule, sure)
    if result.kind == "tune":
        return _under_rule(result, result.evaluation, result.rule.chosen, "policy")._replace(
            guarantees=result.rule.guarantees, answers_note="These are the answers after tuning, on unseen items."
        )
    if result.kind == "calibrate":
        return _calibration(result)._replace(answers_note="The probabilities are the server's, before calibration.")
    return None


def _under_rule(
    result: "RunResult | CalibrateResult | TuneResult", run: RunResult, figures: RuleFigures, name: str
) -> Usage:
    rule = f"are acted on by the {name}"
    return Usage(result, run, figures.automated, figures.accuracy, rule, None, figures.missed, lost_by_rule(figures))


def _calibration(result: "CalibrateResult") -> Usage:
    if result.rule:
        usage = _under_rule(result, result.evaluation, result.rule.chosen, "rule")
        return usage._replace(guarantees=result.rule.guarantees)
    thresholds, overall = result.threshold, result.threshold.overall
    classes, promised = class_rows(thresholds, overall), overall.value is not None
    promise = f"{exact_percent(thresholds.accuracy)} right"
    return Usage(
        result,
        result.evaluation,
        overall.coverage,
        overall.observed_accuracy,
        f"reach the threshold, {exact(overall.value)}" if overall.value is not None else f"can be promised {promise}",
        overall.value,
        {name: figures.missed for name, figures in classes.items()},
        [name for name, figures in classes.items() if figures.lost],
        [Guarantee(None, thresholds.accuracy, promised, overall.reason, result.fit.decisions)],
        f"That is on the items that set the threshold. The promise for new cases is at least {promise}.",
    )
