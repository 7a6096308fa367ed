"""Fit temperatures and conformal sets, and find a threshold with a guarantee."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from jevoss.analysis.groups import Groups
from jevoss.analysis.metrics import scorable, why_unscored
from jevoss.analysis.run_reader import read_table
from jevoss.backends import backend_of
from jevoss.commands.base import SUITE_OR_RUN, Command, PlannedCommand
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.entry import PlannedRun
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare, run_to_fit
from jevoss.commands.evaluate.reporting import with_commands
from jevoss.commands.evaluate.resuming import prepare_resume
from jevoss.data.items import Item
from jevoss.errors import InputError, RunError
from jevoss.fitting.goals import read_goals
from jevoss.policy.deciding import check_unchanged
from jevoss.policy.goals import FEWEST_GROUPS, Goals
from jevoss.project import with_project
from jevoss.report.outputs import OTHER_MODELS, files_read, fit_purpose
from jevoss.report.report import Report
from jevoss.results.messages import Reason
from jevoss.runs.command import command_line
from jevoss.runs.log import Run, saved_run
from jevoss.runs.records import Header
from jevoss.runs.runner import Runner
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, GOALS, NAMES_A_TARGET, NEW_RUN, OUTPUT
from jevoss.targets import TargetSpec, resolve_target

_NEEDS_LABELS = 'Calibrating needs the right answers: name their column with --label, or give each item "targets".'
_NEEDS_PROBABILITIES = "so there is nothing to calibrate. --mode sampled estimates probabilities from repeated answers."
_ALONE = "A fit needs one model's own probabilities"


def plan(source: SuiteSpec | None, settings: Settings) -> PlannedCommand:
    data, settings = with_project("calibrate", source, settings)
    if (saved := saved_run(data)) is None:
        runner = _prepare(data, settings)
        goals = _goals(settings, runner.header, runner.context.items)
        runner.context.update(invocation=replace(runner.header.invocation, goals=goals))
        return _sending(runner, settings)
    run = run_to_fit(saved, settings)
    goals = _goals(settings, run.header, run.items)
    fit = fit_purpose("calibrate", run.header, run.items, goals or Goals())
    return PlannedCommand(settings, lambda: calibration_of(run, settings, goals), files_read(run.header), fit)


def _sending(runner: Runner, settings: Settings) -> PlannedRun:
    goals = runner.header.invocation.goals
    fit = fit_purpose("calibrate", runner.header, runner.context.items, goals or Goals())
    return PlannedRun("calibrate", runner, settings, lambda run: calibration_of(run, settings, goals), fit)


def _prepare(suite: SuiteSpec, settings: Settings) -> Runner:
    """An eval of the target's own replies."""
    target = resolve_target(settings)
    if not backend_of(target).gives_probabilities and target.mode == "single":
        raise InputError(f"{target.name} gives no probabilities, {_NEEDS_PROBABILITIES}")
    if wrapped := target.calibration is not None or target.fallback is not None:
        alone = replace(target, calibration=None, fallback=None)
        settings = settings.updated(target=alone, endpoint=None, model=None, backend=None, api_key=None)
    runner = prepare(suite, settings.updated(probes=("none",)))
    if not any(item.gold for item in runner.context.items):
        raise InputError(f"{runner.header.suite.name} has no labels. {_NEEDS_LABELS}")
    if wrapped:
        runner.context.update(notes=[f"{_ALONE}, so the target was asked without its calibration or fallback."])
    return runner


def _goals(settings: Settings, header: Header, items: Sequence[Item]) -> Goals | None:
    """None when only a threshold is wanted."""
    if settings.costs is None and not settings.protect:
        return None
    _check_labels(items)
    return read_goals(settings, items, header.settings.sure)


def _check_labels(items: Sequence[Item]) -> None:
    """Refuse items unless some question has labels on enough groups, and of two classes or more."""
    groups, classes = defaultdict(set), defaultdict(set)
    for item, group in zip(items, Groups(items).of_item.tolist(), strict=True):
        for name, gold in item.gold.items():
            groups[name].add(group)
            classes[name].add(gold.label)
    if not any(len(groups[name]) >= FEWEST_GROUPS and len(classes[name]) > 1 for name in groups):
        raise InputError(
            f"A rule for acting needs a question with {FEWEST_GROUPS} different labelled items, of two classes or "
            "more. Equal or linked items count once. Label more items."
        )


def calibration_of(run: Run, settings: Settings, goals: Goals | None) -> Report:
    from jevoss.commands.calibrate.analysis import summarise_calibration

    header, target = run.header, run.header.target
    check_unchanged(target, f"{run.path} was made", header.policy)
    table = read_table(run)
    if not len(scorable(answers := table.baseline.current())):
        why = why_unscored(answers)
        if why is Reason.NO_LABELS:
            raise InputError(f"The items of {run.path} have no labels. {_NEEDS_LABELS}")
        if why is Reason.NO_PROBABILITIES:
            raise InputError(f"{target.name} gave no probabilities, {_NEEDS_PROBABILITIES}")
        cause = header.stopped_by or next(iter(table.traffic.failures), None)
        raise RunError(
            f"No question in {run.path} was answered{f' ({cause.message})' if cause else ''}, so there is no fit."
        )
    result = summarise_calibration(table, header, str(run.path), settings.accuracy, goals)
    if goals is not None:
        options = settings.explicit("accuracy", "costs", "protect", "sure", "mix")
        command = None if isinstance(settings.costs, Mapping) else command_line("calibrate", run.path, **options)
        result = replace(result, command=command)
    # Only the replies show that another model now stands behind the same address.
    fit = {**fit_purpose("calibrate", header, run.items, goals or Goals()), OTHER_MODELS: str(result.fitted_on.models)}
    return Report(with_commands(result, header), {target.name: table}, files_read(header), fit)


COMMAND = Command[Settings](
    plan,
    (SUITE_OR_RUN,),
    "A saved run needs no network. A probe run also shows how the threshold holds under each probe.",
    default_file=lambda _: "calibration.json",
    resume=lambda saved, settings: _sending(prepare_resume(saved, settings), settings),
    takes=(*NEW_RUN, *NAMES_A_TARGET, *GOALS, *OUTPUT, "with_text"),
    common=(*COMMON_DATA, *COMMON_TARGET, *GOALS, "mix", "out"),
    help={"out": "The calibration file (default: calibration.json), or a report such as .html. Repeatable."},
)


@COMMAND.keywords
async def calibrate_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> Report:
    """Fit a calibration, and find the threshold above which answers are `accuracy` right, with 95% confidence.

    With `costs` (a TOML file or a mapping) or `protect` (as "Fraud<=0.05"), choose a rule for acting instead.
    A suite is run first. A run's folder, or its report, needs no network. `save("calibration.json")` writes the file.
    """
    return await plan(suite, COMMAND.settings(options | {"target": target})).run()


calibrate = blocking(calibrate_async)
