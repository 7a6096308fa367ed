"""`tune`."""

from jevoss.api import tuning
from jevoss.api.blocking import wait_for
from jevoss.api.calibrating import saved_run
from jevoss.cli.options import SuiteOrRun, command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.cli.policy_file import with_policy_file, without_spared
from jevoss.cli.running import finish
from jevoss.settings import Settings


@command("tune")
def tune(source: SuiteOrRun, settings: Settings) -> None:
    """It writes policy.json. A saved run gets only a correction of its answers, and needs no network."""
    if (run := saved_run(source, settings)) is None:
        finish(tuning.prepare_tuning(source, settings), settings)
        return
    outputs = with_policy_file(settings, run.header)
    check_outputs(outputs, [run.header], policy_items=run.items)
    report = wait_for(tuning.tuning_of(run, with_gates("tune", settings)))
    deliver(report, without_spared(outputs, report))
    leave(report)
