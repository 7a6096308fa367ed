"""The commands that send older requests again, to tell a change of the model from one of the traffic."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec.json import encode

from jevoss.commands.drift.result import OF_REPLIES, DriftResult
from jevoss.commands.drift.sources import Source, is_folder, reading_options
from jevoss.errors import InputError
from jevoss.policy.reading import policy_at
from jevoss.project import checked_target, load_project
from jevoss.project.reading import masked, part_of
from jevoss.report.outputs import free_name
from jevoss.runs.command import command_line, flags, short_path
from jevoss.runs.records import Header
from jevoss.settings import Settings
from jevoss.settings.groups import NAMES_A_TARGET

_REPLAYED = 500


def replay_commands(older: Source, latest: Source, settings: Settings, result: DriftResult) -> list[str]:
    log = older.header.log
    unworded = log and log.without_questions == len(older.calls)
    if older.path is None or unworded or np.isnan(older.calls.length).all():
        return []
    run, commands = older.name, []
    if not is_folder(older.path):
        run = free_name("logged-run")
        commands.append(
            command_line("import", older.name, **reading_options(settings), **settings.explicit("sure"), run=run)
        )
    # A run that is no log refuses a limit above its size.
    limit = _REPLAYED if log else min(_REPLAYED, len(older.calls))
    target = todays_target(latest.header, latest.decided)
    # Repeats show how often today's model disagrees with itself.
    return [*commands, command_line("compare", run, *target, **_other_times(result), probes="determinism", limit=limit)]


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


_UNKNOWN = ["TARGET"]


def todays_target(latest: Header, decided: bool) -> list[str]:
    """The words after `compare RUN`: the model that a run asked, or for a log the project's.

    `decided` says that the replies went through a policy that the run lacks. Without its policy, the same model would
    seem to have changed.
    """
    if latest.log:
        try:
            project = load_project()
            options, policy = part_of(project, "target"), project.get("policy")
            # A printed command counts as the user's own choice, so it names only a target that the file may choose.
            target = checked_target(options, part_of(project, "data"), Settings()).public()
        except InputError:
            return _UNKNOWN
        same = all(
            getattr(target, key) == getattr(latest.target, key) for key in ("backend", "endpoint", "model", "mode")
        )
        if options != masked(options) or not (same or latest.log.origin == "import"):
            return _UNKNOWN
    else:  # Its server applies any policy that it lacks.
        options, policy, decided = part_of(latest.settings.explicit(), "target"), latest.settings.policy, False
    needs_policy = decided or latest.policy is not None
    if (name := _name(options)) is None or (needs_policy and not _is_policy_of(policy, latest)):
        return _UNKNOWN
    rest = {key: value for key, value in options.items() if key not in NAMES_A_TARGET}
    return [name, *flags(rest | {"policy": short_path(str(policy)) if needs_policy else None})]


def _is_policy_of(path: object, run: Header) -> bool:
    saved, applied = policy_at(Path(path)) if isinstance(path, str) else None, run.load_policy()
    return saved is not None and (applied is None or encode(saved.policy) == encode(applied.content.policy))


def _name(options: dict[str, Any]) -> str | None:
    """None if it takes more than one word."""
    named = {key: options[key] for key in NAMES_A_TARGET if options.get(key)}
    if len(named) != 1 or named.get("backend", "local") != "local":
        return None
    return str(next(iter(named.values())))
