"""`calibrate`."""

from collections.abc import Sequence
from pathlib import Path

import typer

from jevoss.api import calibrating
from jevoss.api.batch import Batch
from jevoss.api.report import Report, overwrite_refusal
from jevoss.cli.messages import say
from jevoss.cli.options import SuiteOrRun, command
from jevoss.cli.output import INCOMPLETE, INTERRUPTED, check_outputs, deliver, leave
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import InputError, JevossError
from jevoss.items import Item
from jevoss.policy.calibration import calibration_at, parse_calibration
from jevoss.runs.command import shell_line
from jevoss.runs.records import Header
from jevoss.settings import Settings

DEFAULT_FILE = "calibration.json"


@command("calibrate")
def calibrate(source: SuiteOrRun, settings: Settings) -> None:
    """A saved run needs no network. A probe run also shows how the threshold holds under each probe."""
    if (run := calibrating.saved_run(source, settings)) is not None:
        outputs = _outputs(settings, run.header, run.items)
        report = calibrating.calibration_of(run, settings, calibrating.goals_of(settings, run.header, run.items))
        _deliver(report, settings, outputs)
        if not report.complete:
            say(f"The run is incomplete. To go on: {shell_line('jevoss', 'resume', run.path)}")
        _leave(report)
    runner = calibrating.prepare_calibration(source, settings)
    outputs = _outputs(settings, runner.header, runner.context.items)
    goals = calibrating.goals_of(settings, runner.header, runner.context.items)
    announce(batch := Batch([runner], settings))
    interrupted = send(batch.send(), batch)
    run = runner.context.saved()
    complete = run.header.status == "complete"
    try:
        report = calibrating.calibration_of(run, settings, goals)
        complete = report.complete
        _deliver(report, settings, outputs)
    except JevossError:
        if interrupted:
            raise typer.Exit(INTERRUPTED) from None
        raise
    finally:
        say_where(runner, settings.updated(out=None), complete)
        if not complete:
            say(f"Then: {calibrating.refit_command(run.path, settings)}")
    _leave(report, interrupted)


def _outputs(settings: Settings, header: Header, items: Sequence[Item]) -> Settings:
    outputs = settings.updated(out=(DEFAULT_FILE, *settings.out)) if _uses_default_file(settings) else settings
    has_goals = settings.costs is not None or bool(settings.protect)
    check_outputs(outputs, [header], policy_items=items if has_goals else None)
    if _uses_default_file(settings) and Path(DEFAULT_FILE).is_file():
        old = calibration_at(Path(DEFAULT_FILE)) or {}
        if old.get("kind") != "calibrate":
            raise _in_the_way("is not a calibration that jevoss wrote")
        if difference := calibrating.other_subject(old, header, items):
            raise _in_the_way(f"was fitted for {difference}")
        if "rule" in old and not has_goals:
            raise _in_the_way("holds a rule from --costs or --protect, which this fit would lack")
    return outputs


def _uses_default_file(settings: Settings) -> bool:
    return not any(Path(path).suffix.lower() == ".json" for path in settings.out)


def _in_the_way(why: str) -> InputError:
    return InputError(
        f"{DEFAULT_FILE} exists, and {why}. Name another file with --out NAME.json, "
        f"or replace it with --out {DEFAULT_FILE}."
    )


def _deliver(report: Report, settings: Settings, outputs: Settings) -> None:
    spared = {path: reason for path in outputs.out if (reason := overwrite_refusal(report, Path(path)))}
    old = calibration_at(Path(DEFAULT_FILE)) if _uses_default_file(settings) else None
    # Only the replies show that another model now stands behind the same address.
    replaced_model = old and not spared and parse_calibration(old).models != report["fitted_on"]["models"]
    if replaced_model:
        command = calibrating.refit_command(report["run"], settings, "--out", "new.json")
        spared[DEFAULT_FILE] = (
            f"{DEFAULT_FILE} is for another model, and is left as it was. To save this fit: {command}"
        )
    deliver(report, outputs.updated(out=tuple(path for path in outputs.out if path not in spared)))
    say(*spared.values())
    if replaced_model:
        raise typer.Exit(INCOMPLETE)


def _leave(report: Report, interrupted: bool = False) -> None:
    if report["fit"]["status"] == "failed" and not interrupted:
        raise typer.Exit(INCOMPLETE)
    leave(report, interrupted)
