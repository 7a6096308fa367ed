"""Drift: whether traffic or its answers changed. It needs no labels, and sends nothing."""

import os
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.drift.calls import Calls, Codes, calls_of
from jevoss.analysis.drift.periods import UNITS, cut, two_logs
from jevoss.analysis.drift.summary import summarise_drift
from jevoss.analysis.evaluation.traffic_log import log_warnings
from jevoss.analysis.evaluation.warnings import is_complete
from jevoss.analysis.gates import parse_gates
from jevoss.analysis.gates.drift import check_drift_gates
from jevoss.analysis.logged_actions import logged_actions
from jevoss.analysis.run_reader import read_table
from jevoss.api.importing import open_traffic
from jevoss.api.outputs import files_read
from jevoss.api.report import Report
from jevoss.errors import InputError, flag, unknown_name
from jevoss.logs.entries import LogSpec
from jevoss.logs.group_column import with_usual_group
from jevoss.results.drift import OF_REPLIES, DriftResult, DriftSettings, DriftWarning, Every
from jevoss.results.evidence import is_enough
from jevoss.results.log import LogWarning
from jevoss.results.messages import Message
from jevoss.runs.command import flags, shell_line, short_path
from jevoss.runs.records import Header
from jevoss.settings import Settings, keywords, parse_settings
from jevoss.settings.logs import LogSettings

Traffic = LogSpec | Report
# Drift needs no labels, fits nothing, and reports on the models itself.
_UNRELATED = (LogWarning.SEVERAL_MODELS, LogWarning.DECIDED, LogWarning.UNMATCHED)
_REPLAYED = 500


class _Source(NamedTuple):
    name: str
    path: str | None
    """None for a log in memory."""
    is_run: bool
    header: Header
    calls: Calls
    warnings: list[Message]
    complete: bool
    decided: bool
    """Whether its replies hold the actions of a policy that the run does not have."""


@keywords("drift")
def drift(before: Traffic, after: Traffic | None = None, **options: Any) -> Report:
    """Compare two logs or runs, or with `every`, the periods of one.

    Each is a run's folder or `Report`, a log's file, a list of dicts or a DataFrame.
    """
    return find_drift([before] if after is None else [before, after], parse_settings("drift", options))


def find_drift(specs: Sequence[Traffic], settings: Settings) -> Report:
    every = _checked(specs, settings)
    # Calls from one customer are alike, and would raise false alarms if each were a case of its own.
    settings = with_usual_group([spec for spec in specs if not _is_run(spec)], settings)
    codes: Codes = {}
    first = _read(specs[0], "the log" if every else "the first log", settings, codes)
    sure = first.header.settings.sure
    if every:
        sources, calls, periods = [first], first.calls, cut(first.calls.time, every, first.name)
    else:
        # One threshold serves both, so that a change in it is not taken for drift.
        second = _read(specs[1], "the second log", settings.updated(sure=sure), codes)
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
    warnings = [*(warning for source in sources for warning in source.warnings), *result.warnings]
    result = replace(result, warnings=warnings, complete=all(source.complete for source in sources))
    if result.cause:
        swapped = any(warning.code is DriftWarning.WRONG_ORDER for warning in result.warnings)
        replay = _replay(sources[swapped], sources[swapped - 1], settings, result)
        result = replace(result, cause=replace(result.cause, replay=replay))
    inputs = [path for source in sources for path in (source.path, *files_read(source.header)) if path]
    return Report(result, inputs=[*inputs, *settings.files]).gated(settings.require)


def _checked(specs: Sequence[Traffic], settings: Settings) -> Every | None:
    """Mistakes in the options are refused before a long log is read."""
    check_drift_gates(parse_gates(settings.require))
    if len(specs) != (1 if settings.every else 2):
        raise InputError("Give two logs or runs to compare, or one with --every hour, day, week or month.")
    if absent := [path for path in map(_path, specs) if path and not os.path.exists(path)]:  # noqa: PTH110
        raise InputError(f"There is no log or run at {absent[0]}.")
    if all(map(_is_run, specs)) and (unused := list(_reading_options(settings))):
        raise InputError(f"{flag(unused[0])} says how to read a log, and this is a saved run. Give the log file.")
    if settings.every is None:
        return None
    for unit in UNITS:
        if unit == settings.every.strip().lower():
            return unit
    raise unknown_name("period", settings.every, UNITS)


def _path(spec: Traffic) -> str:
    """Empty for what is in memory."""
    return os.fspath(spec) if isinstance(spec, str | os.PathLike) else ""


def _is_run(spec: Traffic) -> bool:
    return isinstance(spec, Report) or os.path.isdir(_path(spec))  # noqa: PTH112 (never raises)


def _reading_options(settings: Settings) -> dict[str, Any]:
    return settings.explicit(*LogSettings.__struct_fields__)


def _read(spec: Traffic, fallback_name: str, settings: Settings, codes: Codes) -> _Source:
    with open_traffic(spec, settings) as run:
        path = str(run.path) if _is_run(spec) else _path(spec) or None
        name, header, table = short_path(path) if path else fallback_name, run.header, read_table(run)
        if not len(table.baseline):
            raise InputError(f"{name} holds no calls.")
        warnings = [
            Message(DriftWarning.FOR_SOURCE, source=name, warning=warning)
            for warning in log_warnings(table, header)
            if warning.code not in _UNRELATED
        ]
        logged = logged_actions(run, table.decisions) if table.acted is None else None
        actions = table.acted if logged is None else logged
        acted = table.baseline.stated >= header.settings.sure if actions is None else actions[table.baseline.decision]
    calls = calls_of(table, codes, acted, header.log.options.question if header.log else None, header.load_policy())
    if not (complete := is_complete(table, header)):
        warnings.append(Message(DriftWarning.INCOMPLETE, source=name))
    if settings.every:  # A call without a time lies in no period.
        complete &= is_enough(int(np.isfinite(calls.time).sum()), len(calls))
    return _Source(name, path, _is_run(spec), header, calls, warnings, complete, logged is not None)


def _replay(source: _Source, latest: _Source, settings: Settings, result: DriftResult) -> list[str]:
    """The commands that send its requests again. A log needs importing first."""
    unworded = source.header.log and source.header.log.without_questions == len(source.calls)
    if source.path is None or unworded or np.isnan(source.calls.length).all():
        return []
    from jevoss.api.next_step.replays import todays_target

    target, limit = todays_target(latest.header, latest.decided), _REPLAYED
    if not source.header.log:  # A run that is no log refuses a limit above its size.
        limit = min(limit, len(source.calls))
    # Repeats show how often today's model disagrees with itself.
    sending = flags({**_other_times(result), "probes": "determinism", "limit": limit})
    if source.is_run:
        return [shell_line("jevoss", "compare", source.name, *target, *sending)]
    names = ("logged-run" if number == 1 else f"logged-run-{number}" for number in count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    reading = flags({**_reading_options(settings), **settings.explicit("sure"), "run": folder})
    return [
        shell_line("jevoss", "import", source.name, *reading),
        shell_line("jevoss", "compare", folder, *target, *sending),
    ]


def _other_times(result: DriftResult) -> dict[str, str]:
    """The periods that are unlike today. Calls that today's model answered would hide a change of model."""
    of_model = (change for change in result.changes if change.what in ("model", "same requests", *OF_REPLIES))
    if (span := next(of_model, result.changes[0]).span) is None:
        return {}
    names = [window.name for window in result.windows]
    last = span.until if span.has_passed else span.baseline_until
    times = {"since": span.period} if span.has_passed else {}
    times["before"] = names[names.index(last) + 1]
    return {option: f"{name}-01" if result.settings.every == "month" else name for option, name in times.items()}
