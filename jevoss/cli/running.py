"""`eval`, `probe`, `resume` and `report`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from jevoss.api.prepared import Prepared
from jevoss.api.running import DEFAULT_SUITE, prepare, prepare_resume
from jevoss.cli import options as o
from jevoss.cli.findings import check_findings
from jevoss.cli.output import check_outputs, deliver, gates_for, leave
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import RunError, UnreachableError
from jevoss.runs.log import Run

Suite = Annotated[str, typer.Argument(help="A built-in suite, a manifest or a data file.")]
SavedRun = Annotated[str, typer.Argument(help="A run's folder: the one given as --run, or one under jevoss-runs.")]


@o.takes(o.TARGET, o.DATA, o.SAMPLE, o.CONNECTION, o.SENDING, o.SAVING, o.OUTPUT, o.GATES)
def evaluate(suite: Suite = DEFAULT_SUITE, **options: Any) -> None:
    _start("eval", suite, options | {"probes": ["none"]})


@o.takes(
    o.TARGET, o.DATA, o.SAMPLE, o.PROBING, o.SHRINKING, o.CONNECTION, o.SENDING, o.SAVING, o.OUTPUT, o.FINDINGS, o.GATES
)
def probe(suite: Suite = DEFAULT_SUITE, **options: Any) -> None:
    _start("probe", suite, options)


@o.takes(
    o.pick(o.SAMPLE, "limit"),
    o.pick(o.TARGET, "api_key"),
    o.group("The model", endpoint=(str, "URL", "The run's own, with the user name and password that it had.")),
    o.SHRINKING,
    o.pick(o.CONNECTION, "workers", "rate", "timeout"),
    o.pick(o.SENDING, "budget", "yes", "dry_run", "latency"),
    o.OUTPUT,
    o.FINDINGS,
    o.GATES,
)
def resume(run: SavedRun, **options: Any) -> None:
    """Only what is missing or failed is asked."""
    check_outputs(options)
    gates = gates_for("probe" if Run(run).header.probes else "eval", options)
    try:
        _finish(prepare_resume(run, options | {"require": gates}), options)
    except UnreachableError as error:  # The usual advice, to name another server, does not hold for a saved run.
        raise RunError(f"{error}. Start the run's server again, and repeat this command.") from None


@o.takes(o.pick(o.TARGET, "sure"), o.pick(o.PROBING, "tolerance"), o.OUTPUT, o.FINDINGS, o.GATES)
def report(run: SavedRun, **options: Any) -> None:
    from jevoss.api.report import load_run

    check_outputs(options)
    check_findings(options, Run(run).header)
    result = load_run(run, sure=options["sure"], tolerance=options["tolerance"]).gated(gates_for("report", options))
    deliver(result, options)
    leave(result)


def _start(command: str, suite: str, options: dict[str, Any]) -> None:
    check_outputs(options, suite)
    options = o.split_commas(options) | {"require": gates_for(command, options)}
    _finish(prepare(suite, options["target"], options), options)


def _finish(prepared: Prepared, options: Mapping[str, Any]) -> None:
    check_findings(options, prepared.session.header)
    announce([prepared], options)
    interrupted = send(prepared.send(), [prepared])
    complete = False
    try:
        result = prepared.report()
        complete = result.complete
        deliver(result, options)
    finally:  # A second Ctrl-C skips the report, but not this.
        say_where(prepared, complete)
    leave(result, interrupted)
