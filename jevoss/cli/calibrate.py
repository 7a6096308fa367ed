"""`calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jevoss.api import calibrating
from jevoss.api.report import Report, overwrite_refusal
from jevoss.cli import options as o
from jevoss.cli.messages import say
from jevoss.cli.output import INCOMPLETE, INTERRUPTED, check_outputs, deliver, leave
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import InputError, JevossError
from jevoss.policy.calibration import calibration_at
from jevoss.runs.command import shell_line

DEFAULT_FILE = Path("calibration.json")

Source = Annotated[str, typer.Argument(metavar="SUITE|RUN", help="A labelled suite to run, or a saved run's folder.")]
Accuracy = Annotated[float, typer.Option(metavar="RATE", help="How often answers above the threshold must be right.")]
_TARGET = o.pick(o.TARGET, *(name for name in o.TARGET if name not in ("calibration", "fallback", "sure")))
_OUTPUT = o.OUTPUT | o.group(
    "Output",
    out=(list[Path], "FILE", "The calibration file (default: calibration.json), or also .html, .md… Repeatable."),
)


@o.takes(_TARGET, o.DATA, o.SAMPLE, o.CONNECTION, o.SENDING, o.SAVING, _OUTPUT)
def calibrate(source: Source, accuracy: Accuracy = calibrating.DEFAULT_ACCURACY, **options: Any) -> None:
    """A saved run needs no network. A probe run also shows how the threshold holds under each probe."""
    accuracy = calibrating.checked_accuracy(accuracy)
    output = {name: options.pop(name) for name in _OUTPUT}
    output["out"] = _destinations(output["out"] or [])
    check_outputs(options | output, source)
    if (run := calibrating.saved_run(source, options)) is not None:
        report = calibrating.calibration_of(run, accuracy)
        _deliver(report, output)
        if not report.complete:
            say(f"The run is incomplete. To go on: {shell_line('jevoss', 'resume', run.path)}")
        _leave(report)
    prepared = calibrating.prepare_calibration(source, o.split_commas(options))
    announce([prepared], options | output)
    interrupted = send(prepared.send(), [prepared])
    run = prepared.saved()
    complete = run.header.status == "complete"
    try:
        report = calibrating.calibration_of(run, accuracy)
        complete = report.complete
        _deliver(report, output)
    except JevossError:
        if interrupted:
            raise typer.Exit(INTERRUPTED) from None
        raise
    finally:
        say_where(prepared, complete)
        if not complete:
            say(f"Then: {shell_line('jevoss', 'calibrate', run.path)}")
    _leave(report, interrupted)


def _destinations(named: list[Path]) -> list[Path]:
    if any(path.suffix.lower() == ".json" for path in named):
        return named
    if DEFAULT_FILE.is_file() and (calibration_at(DEFAULT_FILE) or {}).get("kind") != "calibrate":
        raise InputError(
            f"{DEFAULT_FILE} exists, and is not a calibration that jevoss wrote. Name another file with "
            f"--out NAME.json, or replace it with --out {DEFAULT_FILE}."
        )
    return [DEFAULT_FILE, *named]


def _deliver(report: Report, output: dict[str, Any]) -> None:
    spared = {path: reason for path in output["out"] if (reason := overwrite_refusal(report, path))}
    deliver(report, output | {"out": [path for path in output["out"] if path not in spared]})
    say(*spared.values())


def _leave(report: Report, interrupted: bool = False) -> None:
    if report["fit"]["status"] == "failed" and not interrupted:
        raise typer.Exit(INCOMPLETE)
    leave(report, interrupted)
