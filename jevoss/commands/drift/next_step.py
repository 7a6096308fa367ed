"""The commands that send older requests again, to tell a change of the model from one of the traffic."""

import numpy as np

from jevoss.api.next_step.replays import todays_target
from jevoss.api.outputs import free_name
from jevoss.commands.drift.sources import Source, is_folder, reading_options
from jevoss.results.drift import OF_REPLIES, DriftResult
from jevoss.runs.command import command_line
from jevoss.settings import Settings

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
