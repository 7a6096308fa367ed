"""Finish a run as the command that began it would have, or extend it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jevoss.commands import COMMANDS, load_command
from jevoss.commands.base import SAVED_RUN, Command, PlannedCommand
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.entry import PlannedRun
from jevoss.commands.evaluate.resuming import prepare_resume, with_remembered
from jevoss.errors import InputError
from jevoss.probes import Probe
from jevoss.project import with_gates
from jevoss.runs.log import Run
from jevoss.settings import FilePath, Settings
from jevoss.settings.groups import PACING, REPORTING, SHRINKING, SPENDING
from jevoss.target import DecideFunction

if TYPE_CHECKING:
    from jevoss.report.report import Report


def plan(run: FilePath, settings: Settings) -> PlannedCommand:
    saved = Run(run)
    name = saved.header.invocation.command or saved.header.command
    if name not in COMMANDS:
        raise InputError(f"{saved.path} was begun by a command that this jevoss does not have. Upgrade jevoss.")
    settings = with_gates(name, with_remembered(saved.header, settings))
    if resume_command := load_command(name).resume:
        return resume_command(saved, settings)
    return PlannedRun(name, prepare_resume(saved, settings), settings)


COMMAND = Command[Settings](
    plan,
    (SAVED_RUN,),
    "It sends only the requests that are missing or that failed. The first command's outputs and gates still hold.",
    takes=("target", "endpoint", *PACING, "api_key", "probes", "limit", *SHRINKING, *SPENDING, *REPORTING),
    common=("limit", "budget", "out"),
    help={
        "target": "The Python function that the run asked, as file.py:function.",
        "probes": "The run's own, as file.py:NAME.",
        "endpoint": "The run's address, with the password or token that was not saved.",
    },
)


@COMMAND.keywords
async def resume_async(
    run: FilePath, target: DecideFunction | str | None = None, *, probes: Sequence[Probe | str] = (), **options: Any
) -> "Report":
    """Finish a saved run as its command would have, or extend it to a larger `limit`.

    A run of a function needs it again as `target`, and one with unregistered probes needs those as `probes`.
    """
    return await plan(run, COMMAND.settings(options | {"target": target, "probes": probes})).run()


resume = blocking(resume_async)
