"""Say whether traffic or its answers changed. It needs no labels, and sends nothing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.commands.drift.analysis import summarise_drift
from jevoss.commands.drift.calls import Codes
from jevoss.commands.drift.gates import NO_DRIFT, check_drift_gates
from jevoss.commands.drift.options import DriftOptions
from jevoss.commands.drift.periods import cut, two_logs
from jevoss.commands.drift.result import DriftSettings, DriftWarning, Every
from jevoss.commands.drift.sources import is_folder, read_source, reading_options
from jevoss.data.log_layout import LogSpec
from jevoss.errors import InputError, flag
from jevoss.report.gates import parse_gates
from jevoss.report.outputs import files_read
from jevoss.report.report import Report
from jevoss.runs.importer import with_usual_group
from jevoss.settings.groups import LOG, OUTPUT

Traffic = LogSpec | Report


def plan(before: Traffic, after: Traffic | None, settings: DriftOptions) -> PlannedCommand:
    """Mistakes in the options are refused before a long log is read."""
    logs = [os.fspath(log) if isinstance(log, os.PathLike) else log for log in (before, after) if log is not None]
    paths = [log for log in logs if isinstance(log, str)]
    if any(Path(path).suffix.lower() in (".csv", ".jsonl") for path in settings.out):
        raise InputError("A drift report lists no single answers. Write it as .html, .md, .tex, .xml or .json.")
    check_drift_gates(parse_gates(settings.require))
    if len(logs) != (1 if settings.every else 2):
        raise InputError("Give two logs or runs to compare, or one with --every hour, day, week or month.")
    if absent := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 (never raises)
        raise InputError(f"There is no log or run at {absent[0]}.")
    if all(map(is_folder, logs)) and (unused := list(reading_options(settings))):
        raise InputError(f"{flag(unused[0])} says how to read a log, and this is a saved run. Give the log file.")
    if settings.fail_on_drift:
        settings = settings.updated(require=(NO_DRIFT, *settings.require))
    return PlannedCommand(settings, lambda: _find_drift(logs, settings.every, settings), paths)


def _find_drift(logs: Sequence[object], every: Every | None, settings: DriftOptions) -> Report:
    # Calls from one customer are alike, and would raise false alarms if each were a case of its own.
    settings = with_usual_group([log for log in logs if not is_folder(log)], settings)
    codes: Codes = {}
    first = read_source(logs[0], "the log" if every else "the first log", settings, codes)
    sure = first.header.settings.sure
    if every:
        sources, calls, periods = [first], first.calls, cut(first.calls.time, every, first.name)
    else:
        # One threshold serves both, so that a change in it is not taken for drift.
        second = read_source(logs[1], "the second log", settings.updated(sure=sure), codes)
        sources, calls = [first, second], first.calls.followed_by(second.calls)
        periods = two_logs([first.name, second.name], first.calls.time, second.calls.time)
    used = DriftSettings(
        sources=[source.name for source in sources],
        every=every,
        group=settings.group or (first.header.log.options.group if first.header.log else None),
        sure=sure,
        policy=any(source.header.policy or source.decided for source in sources),
    )
    result = summarise_drift(calls, periods, used, first.header.policy != sources[-1].header.policy)
    warnings = [warning for source in sources for warning in source.warnings] + result.warnings
    result = replace(result, warnings=warnings, complete=all(source.complete for source in sources))
    if result.cause:
        from jevoss.commands.drift.replays import replay_commands

        swapped = any(warning.code is DriftWarning.WRONG_ORDER for warning in warnings)
        in_order = sources[::-1] if swapped else sources
        replay = replay_commands(in_order[0], in_order[-1], settings, result)
        result = replace(result, cause=replace(result.cause, replay=replay))
    return Report(result, inputs=[path for each in sources for path in (each.path, *files_read(each.header)) if path])


COMMAND = Command(
    plan,
    (
        Argument("BEFORE", "The older log or run. With --every, the only one."),
        Argument("AFTER", "The newer log or run.", "optional"),
    ),
    "It sends nothing. Drift is a change that is significant, and of 3 points or more.",
    takes=(*LOG, "sure", *OUTPUT, "require"),
    defaults=DriftOptions(),
    common=("every", "fail_on_drift", "time", "out"),
    help={
        "out": "Also write the report as .html, .json, .md, .tex or .xml. Repeatable.",
        "require": "Exit with code 1 unless this is true, such as 'diff.acted>=-0.05'. Repeatable.",
    },
)


@COMMAND.keywords
def drift(before: Traffic, after: Traffic | None = None, **options: Any) -> Report:
    """Compare two logs or runs, or with `every`, the periods of one.

    Each is a run's folder or `Report`, a log's file, an iterable of dicts or a DataFrame.
    """
    return plan(before, after, COMMAND.settings(options)).finish()
