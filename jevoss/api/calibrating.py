"""Calibrate: fit temperatures and conformal sets, and find a threshold with a guarantee."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jevoss.analysis.metrics import scorable, why_unscored
from jevoss.analysis.rules.goals import check_labels, read_goals
from jevoss.analysis.run_reader import read_table
from jevoss.api.batch import Batch
from jevoss.api.blocking import blocking
from jevoss.api.outputs import files_read
from jevoss.api.preparing import SuiteSpec, prepare
from jevoss.api.project import with_project
from jevoss.api.report import Report
from jevoss.api.result_commands import with_commands
from jevoss.api.targeting import resolve_target
from jevoss.backends import backend_of
from jevoss.errors import InputError, RunError, flag
from jevoss.items import Item
from jevoss.policy.goals import Goals
from jevoss.results.messages import Reason
from jevoss.runs.command import flags, shell_line
from jevoss.runs.log import Run, is_run
from jevoss.runs.records import Header
from jevoss.runs.runner import Runner
from jevoss.settings import OPTIONS, Settings, keywords, parse_settings
from jevoss.targets import TargetSpec

_NEEDS_LABELS = 'Calibrating needs the right answers: name their column with --label, or give each item "targets".'
_NEEDS_PROBABILITIES = "so there is nothing to calibrate. --mode sampled estimates probabilities from repeated answers."
_ALONE = "A fit needs one model's own probabilities"


@keywords("calibrate")
async def calibrate_async(
    suite: SuiteSpec | Report | None = None, target: TargetSpec | None = None, **options: Any
) -> Report:
    """Fit a calibration, and find the threshold above which answers are `accuracy` right, with 95% confidence.

    With `costs` (a TOML file or a mapping) or `protect` (as "Fraud<=0.05"), choose a rule for acting instead.
    A suite is run first. A run's folder, or its report, needs no network. `save("calibration.json")` writes the file.
    """
    data, settings, _ = with_project("calibrate", suite, parse_settings("calibrate", options | {"target": target}))
    if (run := saved_run(data, settings)) is None:
        runner = prepare_calibration(data, settings)
        goals = goals_of(settings, runner.header, runner.context.items)
        await Batch([runner], settings).send()
        return calibration_of(runner.context.saved(), settings, goals)
    return calibration_of(run, settings, goals_of(settings, run.header, run.items))


calibrate = blocking(calibrate_async)


def saved_run(source: SuiteSpec | Report, settings: Settings) -> Run | None:
    """The run that `source` names, or None for a suite."""
    from jevoss.logs.usual_wording import with_usual_wording

    if isinstance(source, Report):
        if not source.data.get("run"):
            raise InputError("This report is not of one run. Give the report of an eval or a probe.")
        source = source["run"]
    elif not (isinstance(source, str | os.PathLike) and is_run(Path(source))):
        return None
    run = Run(Path(source))
    if unused := [
        name for name in settings.given if OPTIONS[name].is_for("eval") and not OPTIONS[name].is_for("report")
    ]:
        names = ", ".join(flag(name) for name in unused)
        raise InputError(f"{run.path} is a saved run, and is used as it is, so it cannot take {names}.")
    return with_usual_wording(run)


def prepare_calibration(suite: SuiteSpec, settings: Settings) -> Runner:
    """An eval of the target's own replies."""
    target = resolve_target(settings)
    if not backend_of(target).gives_probabilities and target.mode == "single":
        raise InputError(f"{target.name} gives no probabilities, {_NEEDS_PROBABILITIES}")
    if wrapped := target.calibration is not None or target.fallback is not None:
        settings = settings.updated(target=replace(target, calibration=None, fallback=None))
    runner = prepare(suite, settings.updated(probes=("none",)))
    if not any(item.gold for item in runner.context.items):
        raise InputError(f"{runner.header.suite.name} has no labels. {_NEEDS_LABELS}")
    if wrapped:
        runner.context.update(notes=[f"{_ALONE}, so the target was asked without its calibration or fallback."])
    return runner


def goals_of(settings: Settings, header: Header, items: Sequence[Item]) -> Goals | None:
    """None when only a threshold is wanted."""
    if settings.costs is None and not settings.protect:
        return None
    check_labels(items)
    return read_goals(settings if "sure" in settings.given else settings.updated(sure=header.settings.sure), items)


def refit_command(run: object, settings: Settings, *more: object) -> str | None:
    """The command that fits the saved `run` again. None if the costs are no file."""
    if isinstance(settings.costs, Mapping):
        return None
    return shell_line("jevoss", "calibrate", run, *flags(settings.explicit("accuracy", "costs", "protect")), *more)


def calibration_of(run: Run, settings: Settings, goals: Goals | None) -> Report:
    from jevoss.analysis.calibration.rule import fit_policy, threshold_policy
    from jevoss.analysis.calibration.summary import summarise_calibration

    header = run.header
    wrappers = {"--fallback": header.target.fallback, "--calibration": header.target.calibration}
    for option in (option for option, value in (wrappers | {"--policy": header.policy}).items() if value is not None):
        raise InputError(f"{run.path} was made with {option}. {_ALONE}: calibrate the suite, or a run without it.")
    table = read_table(run)
    if not len(scorable(table.baseline)):
        why = why_unscored(table.baseline)
        if why is Reason.NO_LABELS:
            raise InputError(f"The items of {run.path} have no labels. {_NEEDS_LABELS}")
        if why is Reason.NO_PROBABILITIES:
            raise InputError(f"{header.target.name} gave no probabilities, {_NEEDS_PROBABILITIES}")
        cause = header.stopped_by or next(iter(table.traffic.failures), None)
        raise RunError(
            f"No question in {run.path} was answered{f' ({cause.message})' if cause else ''}, so there is no fit."
        )
    result = summarise_calibration(table, header, str(run.path), settings.accuracy)
    if goals is not None:
        policy, rule = fit_policy(table, goals, header.settings.seed)
        command = refit_command(run.path, settings, *flags(settings.explicit("sure")))
        result = replace(result, rule=rule, command=command, policy=policy)
    elif plain := threshold_policy(table, result.threshold.overall.value):
        result = replace(result, policy=plain)
    return Report(with_commands(result, header), {header.target.name: table}, [*files_read(header), *settings.files])
