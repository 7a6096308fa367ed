"""Say whether traffic or its answers changed. It needs no labels, and sends nothing."""

from pathlib import Path
from typing import Any

from jevoss.analysis.gates.drift import NO_DRIFT
from jevoss.api.drifting import Traffic, find_drift
from jevoss.api.report import Report
from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.errors import InputError
from jevoss.settings import Settings, keywords, parse_settings


def plan(before: Traffic, after: Traffic | None, settings: Settings) -> PlannedCommand:
    if any(Path(path).suffix.lower() in (".csv", ".jsonl") for path in settings.out):
        raise InputError("A drift report lists no single answers. Write it as .html, .md, .tex, .xml or .json.")
    logs = [before] if after is None else [before, after]
    if settings.fail_on_drift:
        settings = settings.updated(require=(NO_DRIFT, *settings.require))
    return PlannedCommand(settings, lambda: find_drift(logs, settings), [log for log in logs if isinstance(log, str)])


COMMAND = Command(
    plan,
    (
        Argument("BEFORE", "The older log or run. With --every, the only one."),
        Argument("AFTER", "The newer log or run.", "optional"),
    ),
    "It sends nothing. Drift is a change that is significant, and of 3 points or more.",
)


@keywords("drift")
def drift(before: Traffic, after: Traffic | None = None, **options: Any) -> Report:
    """Compare two logs or runs, or with `every`, the periods of one.

    Each is a run's folder or `Report`, a log's file, an iterable of dicts or a DataFrame.
    """
    return plan(before, after, parse_settings("drift", options)).finish()
