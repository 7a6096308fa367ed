"""`import`."""

from typing import Annotated

import typer

from jevoss.api.importing import save_log
from jevoss.api.report import report_of
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.settings import Settings

Log = Annotated[str, typer.Argument(help="JSON Lines, JSON or a table, with one call a line. It may be compressed.")]


@command("import")
def import_log(log: Log, settings: Settings) -> None:
    """Usual names, such as request, response and labels, need no flags, and nor do OpenInference spans."""
    check_outputs(settings, inputs=[log])
    gated = with_gates("import", settings)
    run = save_log(log, gated)
    try:
        report = report_of(run).gated(gated.require)
        step = deliver(report, settings)
    finally:
        say(f"Saved in {run.path}")
    leave(report, step)
