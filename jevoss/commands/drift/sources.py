"""Reading the traffic to compare: a saved run, or a log that is imported for the moment."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from jevoss.analysis.run_reader import logged_actions, read_table
from jevoss.analysis.sample import why_unfair
from jevoss.commands.drift.calls import Calls, Codes, calls_of
from jevoss.commands.drift.options import DriftOptions
from jevoss.commands.drift.result import DriftWarning
from jevoss.commands.evaluate.traffic_log import log_warnings
from jevoss.commands.evaluate.warnings import is_complete
from jevoss.errors import InputError
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message
from jevoss.results.run_parts import LogWarning
from jevoss.runs.command import short_path
from jevoss.runs.importer import import_run
from jevoss.runs.log import Run
from jevoss.runs.records import Header
from jevoss.settings import Settings
from jevoss.settings.groups import IMPORTING

# Drift needs no labels, fits nothing, and reports on the models itself.
_UNRELATED = (LogWarning.SEVERAL_MODELS, LogWarning.DECIDED, LogWarning.UNMATCHED)


class Source(NamedTuple):
    name: str
    path: str | None
    """None for a log in memory."""
    header: Header
    calls: Calls
    warnings: list[Message]
    complete: bool
    decided: bool
    """Whether its replies hold the actions of a policy that the run does not have."""


def is_folder(log: object) -> bool:
    """A folder is taken for a saved run, so that the error for any other says what it lacks."""
    return isinstance(log, str) and os.path.isdir(log)  # noqa: PTH112 (never raises)


def reading_options(settings: Settings) -> dict[str, Any]:
    return settings.explicit(*IMPORTING)


def read_source(log: Any, fallback_name: str, settings: DriftOptions, codes: Codes) -> Source:
    path = log if isinstance(log, str) else None
    name = short_path(path or fallback_name)
    with TemporaryDirectory(prefix="jevoss-") as folder:
        run = Run(log if is_folder(log) else import_run(log, settings, Path(folder, "run")))
        header = run.header = run.header.with_settings(**settings.explicit("sure"))
        table = read_table(run)
        logged = logged_actions(run, table.decisions) if table.acted is None else None
    if not len(table.baseline):
        raise InputError(f"{name} holds no calls.")
    actions = table.acted if logged is None else logged
    acted = table.baseline.stated >= header.settings.sure if actions is None else actions[table.baseline.decision]
    calls = calls_of(table, codes, acted, header.log.options.question if header.log else None, header.load_policy())
    warnings = [
        Message(DriftWarning.FOR_SOURCE, source=name, warning=warning)
        for warning in log_warnings(table, header)
        if warning.code not in _UNRELATED
    ]
    if bias := why_unfair(table.decisions):
        warnings.append(Message(DriftWarning.UNFAIR_LABELS, source=name, bias=bias))
    if not (complete := is_complete(table, header)):
        warnings.append(Message(DriftWarning.INCOMPLETE, source=name))
    if settings.every:  # A call without a time lies in no period.
        complete &= is_enough(int(np.isfinite(calls.time).sum()), len(calls))
    return Source(name, path, header, calls, warnings, complete, actions is not None and not header.policy)
