"""`calibrate`."""

from pathlib import Path

import typer

from jevoss.api import calibrating
from jevoss.api.batch import Batch
from jevoss.api.report import Report, overwrite_refusal
from jevoss.cli.fit_files import CALIBRATION_FILE, checked_outputs
from jevoss.cli.messages import say
from jevoss.cli.options import SuiteOrRun, command
from jevoss.cli.output import INCOMPLETE, INTERRUPTED, deliver, leave, show_next_step
from jevoss.cli.project import from_project, json_outputs, offer_project
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import JevossError
from jevoss.policy.calibration import calibration_at, parse_calibration
from jevoss.results.next_step import NextStep
from jevoss.runs.command import shell_line
from jevoss.settings import Settings


@command("calibrate")
def calibrate(source: SuiteOrRun = None, *, settings: Settings) -> None:
    """A saved run needs no network. A probe run also shows how the threshold holds under each probe."""
    source, settings = from_project("calibrate", source, settings)
    if (run := calibrating.saved_run(source, settings)) is not None:
        goals = calibrating.goals_of(settings, run.header, run.items)
        outputs = checked_outputs("calibrate", settings, run.header, run.items, goals)
        report = calibrating.calibration_of(run, settings, goals)
        step = _deliver(report, settings, outputs)
        if not (report.complete or run.header.log):
            say(f"The run is incomplete. To go on: {shell_line('jevoss', 'resume', run.path)}")
            step = None
        _leave(report, step)
    runner = calibrating.prepare_calibration(source, settings)
    goals = calibrating.goals_of(settings, runner.header, runner.context.items)
    outputs = checked_outputs("calibrate", settings, runner.header, runner.context.items, goals)
    announce(batch := Batch([runner], settings))
    interrupted = send(batch.send(), batch)
    run = runner.context.saved()
    complete = run.header.status == "complete"
    try:
        report = calibrating.calibration_of(run, settings, goals)
        complete = report.complete
        step = _deliver(report, settings, outputs)
    except JevossError:
        if interrupted:
            raise typer.Exit(INTERRUPTED) from None
        raise
    finally:
        say_where(runner, settings.updated(out=None), complete)
        if not complete:
            say(f"Then: {calibrating.refit_command(run.path, settings)}")
    if complete:
        offer_project(runner, settings)
    _leave(report, step if complete else None, interrupted)


def _deliver(report: Report, settings: Settings, outputs: Settings) -> NextStep | None:
    kept = {path: reason for path in outputs.out if (reason := overwrite_refusal(report, Path(path)))}
    old = None if json_outputs(settings) else calibration_at(Path(CALIBRATION_FILE))
    # Only the replies show that another model now stands behind the same address.
    replaced_model = old and not kept and parse_calibration(old).models != report["fitted_on"]["models"]
    if replaced_model:
        command = calibrating.refit_command(report["run"], settings, "--out", "new.json")
        kept[CALIBRATION_FILE] = (
            f"{CALIBRATION_FILE} is for another model, and is left as it was. To save this fit: {command}"
        )
    step = deliver(report, outputs.updated(out=tuple(path for path in outputs.out if path not in kept)))
    say(*kept.values())
    if replaced_model:
        raise typer.Exit(INCOMPLETE)
    return step


def _leave(report: Report, step: NextStep | None, interrupted: bool = False) -> None:
    if report["fit"]["status"] == "failed" and not interrupted:
        show_next_step(step)
        raise typer.Exit(INCOMPLETE)
    leave(report, step, interrupted)
