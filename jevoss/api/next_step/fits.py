"""The step after `tune` or `calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.json import encode
from msgspec.structs import replace

from jevoss.api.next_step import runs
from jevoss.api.next_step.commands import Commands
from jevoss.api.next_step.promises import LOWEST_ACCURACY, likely_accuracy, provable_miss_rate
from jevoss.api.outputs import free_name, is_json
from jevoss.policy.reading import policy_at
from jevoss.reports.figures import quoted
from jevoss.reports.layouts.calibrate_summary import class_rows
from jevoss.reports.layouts.rules import lost_by_rule, wrong_answers_are_unlimited
from jevoss.results.messages import Reason
from jevoss.results.next_step import NextStep
from jevoss.results.rule import Guarantee, RuleReport
from jevoss.results.run import SuiteSummary
from jevoss.runs.command import command_line
from jevoss.settings import Settings

if TYPE_CHECKING:
    from jevoss.results.calibrate import CalibrateResult
    from jevoss.results.tune import TuneResult

_ACCURACY = Settings().accuracy
_MISSED = 0.1
_NO_PROMISE = NextStep(
    "These labels can prove no useful accuracy. Label more items, or try a more accurate model. "
    "Or say what a mistake costs, with --costs, which needs no proof."
)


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
        return _after_refusal(result, rule, refused[0], commands)
    metrics = result.evaluation.metrics
    if metrics.accuracy.value is not None and metrics.accuracy.low <= (metrics.majority_baseline.value or 0):
        return runs.OTHER_MODEL if not rule.guarantees and rule.chosen.cost.value is None else None
    goals, accuracy = _goals(rule.guarantees), rule.chosen.accuracy
    if wrong_answers_are_unlimited(rule) and accuracy.value is not None and accuracy.high < _ACCURACY:
        aim = likely_accuracy(result.evaluation, _suite(result), len(rule.guarantees) + 1)
        # A goal below today's figure would only make the rule act on more wrong answers.
        if aim is not None and aim > accuracy.value:
            text = f"Set how often the automated answers must be right. These labels may be able to prove {aim:.0%}."
            return NextStep(text, _fit_again(result, commands, goals | {"accuracy": aim}))
        if accuracy.value < LOWEST_ACCURACY:
            return _NO_PROMISE
    # Costs already say how much a miss matters.
    if rule.chosen.cost.value is None and (lost := lost_by_rule(rule.chosen)):
        return _protect(lost[0], goals, result, commands)
    return None


def _suite(result: "TuneResult | CalibrateResult") -> SuiteSummary:
    """With the reserved items, which the evaluation of a tuning leaves out."""
    return result.suite if result.kind == "tune" else result.evaluation.suite


def _goals(guarantees: Sequence[Guarantee]) -> dict[str, Any]:
    return {
        "accuracy": next((each.rate for each in guarantees if each.name is None), None),
        "protect": tuple(f"{each.name}<={each.rate:g}" for each in guarantees if each.name is not None),
    }


def _after_refusal(
    result: "TuneResult | CalibrateResult", rule: RuleReport, refused: Guarantee, commands: Commands
) -> NextStep:
    """Each step asks for less than the last, so the steps come to an end."""
    if refused.reason and refused.reason.code in (Reason.EASIER_CASES, Reason.HARDER_CASES):
        return NextStep("Label a fair sample of the other cases.", commands.on_run("label"))
    count = len(rule.guarantees)
    if refused.name is None:
        if (rate := likely_accuracy(result.evaluation, _suite(result), count, below=refused.rate)) is None:
            return _NO_PROMISE
        text = f"Label more items. Or, if {rate:.0%} right is enough for you, ask for that."
    else:
        text = f"Label more cases of {quoted(refused.name)}"
        if (rate := provable_miss_rate(refused, count)) is None:
            return NextStep(f"{text}, and {result.kind} again.")
        text += f". Or, if you can accept missing {rate:.0%} of them, ask for that."
    goals = _goals([replace(each, rate=rate) if each is refused else each for each in rule.guarantees])
    return NextStep(text, _fit_again(result, commands, goals, same_reserve=refused.name is None))


def _protect(name: str, goals: dict[str, Any], result: "TuneResult | CalibrateResult", commands: Commands) -> NextStep:
    command = _fit_again(result, commands, goals | {"protect": (*goals.get("protect", ()), f"{name}<={_MISSED:g}")})
    return NextStep(f"Limit how many cases of {quoted(name)} may be acted on wrongly.", command)


def _fit_again(
    result: "TuneResult | CalibrateResult", commands: Commands, goals: dict[str, Any], *, same_reserve: bool = False
) -> str | None:
    """It replaces the file of this fit, if this command writes one."""
    written = next(filter(is_json, commands.settings.out), None)
    options = commands.settings.explicit("costs") | goals | {"out": written}
    if result.kind == "tune" and commands.header.tuning and not same_reserve:
        # A guarantee is tested on items that the search never saw, so the search must run again.
        return commands.asking("tune", **options)
    return commands.on_run(result.kind, **commands.settings.explicit("sure") | options)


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
