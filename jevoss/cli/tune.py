"""`tune`."""

from msgspec.structs import replace

from jevoss.analysis.rules.goals import read_goals
from jevoss.api import tuning
from jevoss.api.blocking import wait_for
from jevoss.cli.fit_files import checked_outputs, without_kept_files
from jevoss.cli.options import SuiteOrRun, command
from jevoss.cli.output import deliver, leave, with_gates
from jevoss.cli.project import from_project
from jevoss.cli.running import finish
from jevoss.settings import Settings


@command("tune")
def tune(source: SuiteOrRun = None, *, settings: Settings) -> None:
    """It writes a policy file. A saved run gets only a correction of its answers, and needs no network.

    A run of logged calls, with a target to ask, is tuned in full on its labelled items.
    """
    source, settings = from_project("tune", source, settings)
    if (run := tuning.run_to_correct(source, settings)) is None:
        finish(tuning.prepare_tuning(source, settings), settings)
        return
    goals = read_goals(settings, run.items)
    if run.header.tuning:  # It keeps the goals that are not given again.
        given = settings.explicit("accuracy", "costs", "protect")
        goals = replace(run.header.tuning.goals, **{name: getattr(goals, name) for name in given})
    outputs = checked_outputs("tune", settings, run.header, run.items, goals)
    report = wait_for(tuning.tuning_of(run, with_gates("tune", settings)))
    leave(report, deliver(report, without_kept_files(outputs, report)))
