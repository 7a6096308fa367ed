"""`eval`, `probe`, `attack` and `resume`."""

from typing import Annotated

import typer

from jevoss.api.preparing import prepare
from jevoss.api.resuming import prepare_resume
from jevoss.api.running import batch_of, report_for
from jevoss.cli.fit_files import checked_outputs, without_kept_files
from jevoss.cli.options import SavedRun, command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.cli.project import from_project, offer_project
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import RunError, UnreachableError
from jevoss.runs.runner import Runner
from jevoss.settings import Settings

Suite = Annotated[
    str | None,
    typer.Argument(
        metavar="SUITE",
        help="A data file, a manifest or a built-in suite. Default: the suite in jevoss.toml, or typed-decisions.",
    ),
]


@command("eval")
def evaluate(suite: Suite = None, *, settings: Settings) -> None:
    suite, settings = from_project("eval", suite, settings)
    check_outputs(settings, inputs=[suite])
    finish(prepare(suite, settings.updated(probes=("none",))), settings)


@command("probe")
def probe(suite: Suite = None, *, settings: Settings) -> None:
    suite, settings = from_project("probe", suite, settings)
    check_outputs(settings, inputs=[suite])
    finish(prepare(suite, settings), settings)


@command("attack")
def attack(suite: Suite = None, *, settings: Settings) -> None:
    """Use it on a model that you own or may test."""
    suite, settings = from_project("attack", suite, settings)
    check_outputs(settings, inputs=[suite])
    finish(prepare(suite, settings, attack=True), settings)


@command("resume")
def resume(run: SavedRun, settings: Settings) -> None:
    """It sends only the requests that are missing or that failed."""
    try:
        finish(prepare_resume(run, settings), settings, resumed=True)
    except UnreachableError as error:  # The usual advice, to name another server, does not hold for a saved run.
        raise RunError(f"{error}. Start the run's server again, and repeat this command.") from None


def finish(runner: Runner, settings: Settings, *, resumed: bool = False) -> None:
    if tuning := runner.header.tuning:
        outputs = checked_outputs("tune", settings, runner.header, runner.context.items, tuning.goals)
    else:
        check_outputs(outputs := settings, [runner.header])
    gated = with_gates(runner.header.command, settings)
    batch = batch_of(runner, gated)
    announce(batch)
    interrupted = send(batch.send(), batch)
    complete = False
    try:
        result = report_for(runner, gated)
        complete = result.complete
        step = deliver(result, without_kept_files(outputs, result) if runner.header.tuning else outputs)
    finally:  # A second Ctrl-C skips the report, but not this.
        say_where(runner, settings, complete)
    if complete and not resumed:
        offer_project(runner, settings)
    # After an incomplete run, the command that resumes it is the next step.
    leave(result, step if complete else None, interrupted)
