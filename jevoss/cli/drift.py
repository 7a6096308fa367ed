"""`drift`."""

from pathlib import Path
from typing import Annotated

import typer

from jevoss.analysis.gates.drift import NO_DRIFT
from jevoss.api.drifting import find_drift
from jevoss.cli.options import command
from jevoss.cli.output import check_outputs, deliver, leave
from jevoss.errors import InputError
from jevoss.settings import Settings

Before = Annotated[str, typer.Argument(help="The older log or run. With --every, the only one.")]
After = Annotated[str | None, typer.Argument(help="The newer log or run.")]


@command("drift")
def drift(before: Before, after: After = None, *, settings: Settings) -> None:
    """It sends nothing. Drift is a change that is significant, and of 3 points or more."""
    if any(Path(path).suffix.lower() in (".csv", ".jsonl") for path in settings.out):
        raise InputError("A drift report lists no single answers. Write it as .html, .md, .tex, .xml or .json.")
    logs = [before] if after is None else [before, after]
    check_outputs(settings, inputs=logs)
    if settings.fail_on_drift:
        settings = settings.updated(require=(NO_DRIFT, *settings.require))
    report = find_drift(logs, settings)
    leave(report, deliver(report, settings))
