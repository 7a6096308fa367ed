"""The step after `tune` or `calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.json import encode

from jevoss.api.next_step import runs
from jevoss.api.next_step.commands import Commands, free_name
from jevoss.policy.reading import policy_at
from jevoss.reports.figures import quoted
from jevoss.reports.layouts.calibrate_summary import class_rows
from jevoss.reports.layouts.rules import lost_by_rule, wrong_answers_are_unlimited
from jevoss.results.next_step import NextStep
from jevoss.results.rule import RuleReport
from jevoss.runs.command import shell_line
from jevoss.settings import Settings

if TYPE_CHECKING:
    from jevoss.results.calibrate import CalibrateResult
    from jevoss.results.tune import TuneResult

_ACCURACY = Settings().accuracy
_MISSED = 0.1


def after_fit(result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    if not (result.complete or commands.header.log):
        return runs.finish(commands)
    if result.kind == "calibrate" and not result.rule:
        step = _after_threshold(result, commands)
    else:
        assert result.rule
        step = _after_rule(result, result.rule, commands)
    return step or _deploy(result, commands)


def _after_threshold(result: "CalibrateResult", commands: Commands) -> NextStep | None:
    threshold, overall, run = result.threshold, result.threshold.overall, result.evaluation
    if overall.value is not None:
        if lost := [name for name, figures in class_rows(threshold, overall).items() if figures.lost]:
            return _protect(lost[0], {"accuracy": threshold.accuracy}, result, commands)
        if broken := [name for name, probe in threshold.under_probes.items() if probe.verdict == "broken"]:
            return NextStep(f"Use the threshold only on input that is safe from the changes that {broken[0]} makes.")
        return None
    if run.try_tune and overall.cause == "not_accurate" and not threshold.try_accuracy:
        return runs.tune(commands)
    if threshold.check_labels and commands.header.has_states:
        return NextStep("Check the labels that are most likely to be wrong.", commands.on_run("label", suspects=True))
    if overall.more_items or result.fit.status == "failed":
        needed, purpose = run.suite.items + (overall.more_items or run.suite.items), "to prove a threshold"
        if run.suite.labelled < run.suite.decisions and commands.header.has_states:
            return runs.label(run, commands)
        if overall.more_items and (step := runs.more_items(run, commands, needed, f"{purpose} when you calibrate it")):
            return step
    if lower := threshold.try_accuracy:
        text = f"If {lower:.0%} right is enough for you, calibrate for that."
        return NextStep(text, _fit_again(result, commands, {"accuracy": lower}))
    if run.try_tune:
        return runs.tune(commands)
    return NextStep("Label more items, and calibrate again.") if overall.cause == "too_few_items" else runs.OTHER_MODEL


def _after_rule(result: "TuneResult | CalibrateResult", rule: RuleReport, commands: Commands) -> NextStep | None:
    if refused := [each for each in rule.guarantees if not each.promised]:
        if (name := refused[0].name) is None:
            return NextStep(f"Label more items or lower --accuracy, and {result.kind} again.")
        return NextStep(f"Label more cases of {quoted(name)} or allow a higher rate, and {result.kind} again.")
    metrics = result.evaluation.metrics
    if metrics.accuracy.value is not None and metrics.accuracy.low <= (metrics.majority_baseline.value or 0):
        return runs.OTHER_MODEL if not rule.guarantees and rule.chosen.cost.value is None else None
    goals: dict[str, Any] = {
        "accuracy": next((each.rate for each in rule.guarantees if each.name is None), None),
        "protect": tuple(f"{each.name}<={each.rate:g}" for each in rule.guarantees if each.name is not None),
    }
    accuracy = rule.chosen.accuracy
    if wrong_answers_are_unlimited(rule) and accuracy.value is not None and accuracy.high < _ACCURACY:
        command = _fit_again(result, commands, goals | {"accuracy": _ACCURACY})
        return NextStep(f"Set how often the automated answers must be right, such as {_ACCURACY:.0%}.", command)
    # Costs already say how much a miss matters.
    if rule.chosen.cost.value is None and (lost := lost_by_rule(rule.chosen)):
        return _protect(lost[0], goals, result, commands)
    return None


def _protect(name: str, goals: dict[str, Any], result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    command = _fit_again(result, commands, goals | {"protect": (*goals.get("protect", ()), f"{name}<={_MISSED:g}")})
    return NextStep(f"Limit how many cases of {quoted(name)} may be acted on wrongly.", command)


def _fit_again(result: "TuneResult | CalibrateResult", commands: Commands, goals: dict[str, Any]) -> str | None:
    """It replaces the file of this fit, if this command writes one."""
    options = goals | ({"out": commands.written} if commands.written else {})
    if result.kind == "tune" and commands.header.tuning:
        # A guarantee is tested on items that the search never saw, so the search must run again.
        return commands.asking("tune", **options)
    return commands.on_run(result.kind, **commands.settings.explicit("sure") | options)


def _deploy(result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    if not all(gate.passed for gate in result.gates or ()):
        return runs.FIX_GATE
    policy = result.stored.policy if result.kind == "tune" else result.policy
    if not policy:
        return NextStep("Put the threshold in your code, as this report shows.")
    default = Path(commands.default_file(result.kind))
    saved = policy_at(default) if commands.written is None else None
    if path := commands.written or (saved and encode(saved.policy) == encode(policy) and str(default)):
        if command := commands.asking("serve", policy=path, sure=None):
            return NextStep("Serve the model with its policy.", command)
        return NextStep(f"Apply the policy in {path} with `jevoss serve` or with jevoss.load_policy.")
    is_saved_tuning = result.kind == "tune" and commands.header.tuning and not commands.settings.no_text
    command = shell_line("jevoss", "report", commands.path, "--out", free_name(default)) if is_saved_tuning else None
    return NextStep("Save the policy as a .json file, so that you can serve it.", command)
