"""The step after `tune` or `calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.json import encode

from jevoss.api.next_step import runs
from jevoss.api.next_step.commands import Commands
from jevoss.api.outputs import free_name, is_json
from jevoss.policy.reading import policy_at
from jevoss.reports.figures import quoted
from jevoss.results.messages import Reason
from jevoss.results.next_step import NextStep
from jevoss.results.rule import RuleReport
from jevoss.runs.command import command_line
from jevoss.settings import Settings

if TYPE_CHECKING:
    from jevoss.results.calibrate import CalibrateResult
    from jevoss.results.tune import TuneResult

_MISSED = 0.1


def after_fit(result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    if not result.complete:
        return NextStep("Use a log with fewer failed calls.") if commands.header.log else runs.finish(commands)
    if result.rule:
        step = _after_rule(result, result.rule, commands)
    else:
        assert result.kind == "calibrate"
        step = _after_threshold(result, commands)
    return step or _deploy(result, commands)


def _after_threshold(result: "CalibrateResult", commands: Commands) -> NextStep | None:
    threshold, overall, run = result.threshold, result.threshold.overall, result.evaluation
    if overall.figures:
        if overall.figures.lost:
            return _protect(overall.figures.lost[0], "calibrate", commands, threshold.accuracy, [])
        if any(probe.verdict == "broken" for probe in threshold.under_probes.values()):
            return NextStep("Use the threshold only on input that is safe from the changes that break it.")
        return None
    if threshold.check_labels and commands.header.has_states:
        return NextStep("Check the labels that are most likely to be wrong.", commands.on_run("label", suspects=True))
    if overall.more_items:
        if run.suite.labelled < run.suite.decisions and commands.header.has_states:
            return runs.label(run, commands)
        if step := runs.more_items(run, commands, run.suite.items + overall.more_items, "to prove a threshold"):
            return step
    if lower := threshold.try_accuracy:
        text = f"If {lower:.0%} right is enough for you, calibrate for that."
        return NextStep(text, _fit_again("calibrate", commands, accuracy=lower))
    if run.try_tune:
        return runs.tune(commands)
    return NextStep("Label more items, and calibrate again.") if overall.more_items else runs.OTHER_MODEL


def _after_rule(result: "TuneResult | CalibrateResult", rule: RuleReport, commands: Commands) -> NextStep | None:
    if refusals := [each.reason.code for each in rule.guarantees if each.reason]:
        if refusals[0] in (Reason.EASIER_CASES, Reason.HARDER_CASES):
            return NextStep("Label a fair sample of the other cases.", commands.on_run("label"))
        return NextStep(f"Label more items, or ask for less, and {result.kind} again.")
    metrics, right = result.evaluation.metrics, rule.chosen.accuracy
    beats_baseline = metrics.accuracy.value is None or metrics.accuracy.low > (metrics.majority_baseline.value or 0)
    if not (beats_baseline or rule.guarantees or rule.limits_all_mistakes):
        return runs.OTHER_MODEL
    if not rule.limits_all_mistakes and right.value is not None and right.high < Settings().accuracy:
        return NextStep("Say how often the automated answers must be right, with --accuracy, or give --costs.")
    # Costs already say how much a miss matters.
    if rule.chosen.lost and rule.chosen.cost.value is None:
        accuracy = next((each.rate for each in rule.guarantees if each.name is None), None)
        protected = [f"{each.name}<={each.rate:g}" for each in rule.guarantees if each.name is not None]
        return _protect(rule.chosen.lost[0], result.kind, commands, accuracy, protected)
    return None


def _protect(name: str, kind: str, commands: Commands, accuracy: float | None, protected: list[str]) -> NextStep:
    command = _fit_again(kind, commands, accuracy=accuracy, protect=(*protected, f"{name}<={_MISSED:g}"))
    return NextStep(f"Limit how many cases of {quoted(name)} may be acted on wrongly.", command)


def _fit_again(kind: str, commands: Commands, **goals: Any) -> str | None:
    """It replaces the file of this fit, if this command writes one."""
    written = next(filter(is_json, commands.settings.out), None)
    if kind == "tune" and commands.header.tuning:
        # A guarantee is tested on items that the search never saw, so the search must run again.
        return commands.asking(kind, out=written, **goals)
    return commands.on_run(kind, **commands.settings.explicit("sure"), **goals, out=written)


def _deploy(result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    if not all(gate.passed for gate in result.gates or ()):
        return runs.FIX_GATE
    policy = result.stored.policy if result.kind == "tune" else result.policy
    if not policy:
        return NextStep("Put the threshold in your code, as this report shows.")
    default = commands.default_file(result.kind)
    for path in (*commands.settings.out, default):
        if (saved := policy_at(Path(path))) and encode(saved.policy) == encode(policy):
            if command := commands.asking("serve", policy=path, sure=None):
                return NextStep("Serve the model with its policy.", command)
            return NextStep(f"Apply the policy in {path} with `jevoss serve` or with jevoss.load_policy.")
    is_saved_tuning = result.kind == "tune" and commands.header.tuning and not commands.settings.no_text
    command = command_line("report", commands.path, out=free_name(default)) if is_saved_tuning else None
    return NextStep("Save the policy as a .json file, so that you can serve it.", command)
