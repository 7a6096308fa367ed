"""Calibrate: fit temperatures and conformal sets, and find a threshold with a guarantee."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from jevoss.analysis.metrics import scorable, why_unscored
from jevoss.analysis.run_reader import read_table
from jevoss.api.blocking import blocking
from jevoss.api.options import EvalOptions, given, only
from jevoss.api.prepared import Prepared
from jevoss.api.report import Report
from jevoss.api.result_commands import with_commands
from jevoss.api.running import SuiteSpec, prepare
from jevoss.errors import InputError, RunError, brief, flag
from jevoss.results.messages import Reason
from jevoss.runs.log import Run, is_run
from jevoss.targets import TargetOptions, TargetSpec, resolve

DEFAULT_ACCURACY = 0.95
_NEEDS_LABELS = 'Calibrating needs the right answers: name their column with --label, or give each item "targets".'
_NEEDS_PROBABILITIES = "so there is nothing to calibrate. --mode sampled turns repeated answers into vote shares."
_LABELS_ONLY = ("openai", "anthropic", "claude-cli")
_ALONE = "A fit needs one model's own probabilities"


async def calibrate_async(
    suite: SuiteSpec | Report,
    target: TargetSpec | None = None,
    *,
    accuracy: float = DEFAULT_ACCURACY,
    **options: Unpack[EvalOptions],
) -> Report:
    """Fit a calibration, and find the threshold above which answers are `accuracy` right, with 95% confidence.

    A suite is run first. A run's folder, or its report, needs no network. `save("calibration.json")` writes the file.
    """
    checked = given(options, EvalOptions) | given({"target": target})
    accuracy = checked_accuracy(accuracy)
    if (run := saved_run(suite, checked)) is None:
        assert not isinstance(suite, Report)
        prepared = prepare_calibration(suite, checked)
        prepared.refuse_if_dear()
        await prepared.send()
        run = prepared.saved()
    return calibration_of(run, accuracy)


calibrate = blocking(calibrate_async)


def checked_accuracy(accuracy: Any) -> float:
    if not isinstance(accuracy, Real) or not 0.5 <= float(accuracy) <= 0.9999:
        raise InputError(f"accuracy must be a fraction from 0.5 to 0.9999, such as 0.95, not {brief(accuracy)}.")
    return float(accuracy)


def saved_run(source: SuiteSpec | Report, options: Mapping[str, Any]) -> Run | None:
    """The run that `source` names, or None for a suite. `options` are those given for sending one."""
    if isinstance(source, Report):
        if not source.data.get("run"):
            raise InputError("This report is not of one run. Calibrate the report of an eval or a probe.")
        source = source["run"]
    elif not (isinstance(source, str | os.PathLike) and is_run(Path(source))):
        return None
    run = Run(Path(source))
    if unused := [name for name, value in options.items() if value is not None and value is not False]:
        names = ", ".join(flag(name) for name in unused)
        raise InputError(f"{run.path} is a saved run, and is calibrated as it stands, so it cannot take {names}.")
    return run


def prepare_calibration(suite: SuiteSpec, options: Mapping[str, Any]) -> Prepared:
    """An eval of the target's own replies. `options` are `EvalOptions`, and "target"."""
    options = given(options)
    for name in ("calibration", "fallback"):
        if name in options:
            raise InputError(f"{_ALONE}, so calibrate takes no {name}.")
    if options.get("require"):
        raise InputError("Calibrate takes no gates. Set the accuracy to promise with accuracy=.")
    named = resolve(options.get("target"), **only(TargetOptions, options))
    if named.backend in _LABELS_ONLY and named.mode == "single":
        raise InputError(f"{named.name} gives no probabilities, {_NEEDS_PROBABILITIES}")
    wrapped = named.calibration is not None or named.fallback is not None
    target = replace(named, calibration=None, fallback=None) if wrapped else options.get("target")
    prepared = prepare(suite, target, options | {"probes": "none"})
    header = prepared.session.header
    if not any(item.gold for item in prepared.session.items):
        raise InputError(f"{header.suite.name} has no labels. {_NEEDS_LABELS}")
    if wrapped:
        header.notes.append(f"{_ALONE}, so the target was asked without its calibration or fallback.")
    return prepared


def calibration_of(run: Run, accuracy: float) -> Report:
    from jevoss.analysis.calibration.summary import summarise_calibration

    header = run.header
    if header.target.calibration is not None or header.target.fallback is not None:
        option = "--calibration" if header.target.fallback is None else "--fallback"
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
    result = summarise_calibration(table, header, str(run.path), accuracy)
    return Report(with_commands(result, header), {header.target.name: table})
