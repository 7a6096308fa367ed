"""Tune: find a better wording and a correction of the answers, prove the gain, and choose the rule for acting."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.gates import check_gates, parse_gates
from jevoss.analysis.labelling.summary import label_bias
from jevoss.analysis.rules.goals import read_goals
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.tuning import procedure
from jevoss.analysis.tuning.tasks import tunable_tasks
from jevoss.analysis.tuning.wordings import Sources
from jevoss.api.blocking import blocking
from jevoss.api.calibrating import saved_run
from jevoss.api.preparing import SuiteSpec, is_name, prepare
from jevoss.api.project import with_project
from jevoss.api.report import Report, tune_report
from jevoss.api.running import batch_of, report_for
from jevoss.api.targeting import resolve_target
from jevoss.backends import backend_of
from jevoss.backends.prices import check_priced
from jevoss.errors import InputError, flag
from jevoss.results.messages import Message
from jevoss.runs.command import repeat, shell_line
from jevoss.runs.labels import LABELS
from jevoss.runs.log import Run, is_run
from jevoss.runs.runner import Runner
from jevoss.runs.tuned import read_tuned
from jevoss.settings import Settings, keywords, parse_settings
from jevoss.stages.tune import TuneStage
from jevoss.target import Target
from jevoss.targets import TargetSpec, resolve

_GOALS = ("accuracy", "costs", "protect")


@keywords("tune")
async def tune_async(
    suite: SuiteSpec | Report | None = None, target: TargetSpec | None = None, **options: Any
) -> Report:
    """Search for a better wording, correct the answers, and prove the gain. `save("policy.json")` writes the policy.

    A wording may quote the items' text, unless `no_text` is set. A run's folder, or its report, gets only a correction,
    and needs no network.
    """
    data, settings, _ = with_project("tune", suite, parse_settings("tune", options | {"target": target}))
    if (run := run_to_correct(data, settings)) is not None:
        return await tuning_of(run, settings)
    runner = prepare_tuning(data, settings)
    await batch_of(runner, settings).send()
    return report_for(runner, settings)


tune = blocking(tune_async)


def run_to_correct(source: SuiteSpec | Report, settings: Settings) -> Run | None:
    """None for a suite. With a model to ask, logged calls or a run with added labels serve as one."""
    named = settings.explicit("target", "endpoint", "backend", "model")
    if named and isinstance(source, str | os.PathLike) and is_run(Path(source)) and _has_own_labels(Path(source)):
        return None
    return saved_run(source, settings)


def _has_own_labels(run: Path) -> bool:
    return (run / LABELS).exists() or Run(run).header.log is not None


def prepare_tuning(suite: SuiteSpec, settings: Settings) -> Runner:
    _check_alone(target := resolve_target(settings), target.name)
    writer = None if settings.writer is None else resolve(settings.writer)
    if writer and not backend_of(writer).rewrites:
        raise InputError(f"--writer needs a chat model, such as haiku or openai:MODEL, and {writer.name} is not one.")
    if writer and settings.budget is not None:
        check_priced(writer)
    if settings.protect and isinstance(suite, str | os.PathLike) and is_run(Path(suite)):
        _check_fair_labels(Run(Path(suite)))
    runner = prepare(suite, settings.updated(probes=("none",)), last=[TuneStage(settings, writer)], only_labelled=True)
    assert runner.header.tuning is not None
    options = settings.explicit(*_GOALS, "no_text", "probes", "writer")
    # An address may hold a token, so the writer goes by its resolved one.
    options |= {"writer": writer.endpoint} if writer and not is_name(settings.writer) else {}
    options |= {"costs": os.path.realpath(settings.costs)} if isinstance(settings.costs, str | os.PathLike) else {}
    repeatable = runner.header.repeatable and all(map(_is_plain, options.values()))
    info = replace(runner.header.tuning, options=Settings().updated(**options if repeatable else {}))
    runner.context.update(tuning=info, repeatable=repeatable)
    return runner


def _check_fair_labels(run: Run) -> None:
    """Only a run's labelled items are sent again, so the new run could not show how they differ from the others."""
    if bias := label_bias(read_table(run).baseline):
        raise InputError(
            f"In {run.path}, {Message(bias)}, so --protect could promise nothing. "
            f"Label a fair sample first: {shell_line('jevoss', 'label', run.path)}"
        )


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, str | float | bool)


def _check_alone(target: Target, subject: str, policy: object = None) -> None:
    wrappers = {"calibration": target.calibration, "fallback": target.fallback, "policy": policy}
    for name in (name for name, value in wrappers.items() if value is not None):
        raise InputError(f"{subject} has a {name}, and tuning needs one model's answers, unchanged. Leave it out.")


async def tuning_of(run: Run, settings: Settings) -> Report:
    """From the saved answers alone. A run of `tune` keeps its wording, and the goals that are not given again."""
    header = run.header
    for name in settings.explicit("writer", "probes"):
        raise InputError(f"{run.path} is a saved run, for which nothing is sent, so it cannot take {flag(name)}.")
    _check_alone(header.target, str(run.path), header.policy)
    check_gates(parse_gates(settings.require), run.items, replace(header, probes=[], attack=None), (), tuning=True)
    goals = read_goals(settings if "sure" in settings.given else settings.updated(sure=header.settings.sure), run.items)
    table, tuned = read_table(run), read_tuned(run.path, header.items)
    if header.tuning and (tuned is None or header.status != "complete"):
        raise InputError(f"Tuning did not finish in {run.path}. To go on: {shell_line('jevoss', 'resume', run.path)}")
    if tuned is None or header.tuning is None:
        tasks = tunable_tasks(table.decisions, table.baseline)
        tuned = await procedure.tune(table.baseline, tasks, goals, header.settings.seed, None, Sources())
        return tune_report(run, table, tuned, goals, settings.files, searched=False).gated(settings.require)
    goals = replace(header.tuning.goals, **{name: getattr(goals, name) for name in settings.explicit(*_GOALS, "sure")})
    reserved = procedure.split(table.baseline, goals, header.settings.seed)[1]
    if goals.needs_reserve and not np.array_equal(reserved, tuned.tried.final.unseen):
        again = repeat(header, run.path, **settings.explicit(*_GOALS)) or "tune the suite again"
        raise InputError(f"A guarantee is tested on items that tuning never saw, and {run.path} lacks those: {again}")
    return tune_report(run, table, tuned, goals, settings.files).gated(settings.require)
