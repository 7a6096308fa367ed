"""`report`."""

from jevoss.cli.fit_files import new_policy, without_kept_files
from jevoss.cli.options import SavedRun, command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.runs.log import Run
from jevoss.settings import Settings


@command("report")
def report(run: SavedRun, settings: Settings) -> None:
    from jevoss.api.report import load_run

    saved = Run(run)
    check_outputs(settings, [saved.header], fit=new_policy(saved.items, searched=True) if saved.header.tuning else None)
    result = load_run(run, **settings.explicit("sure", "tolerance")).gated(with_gates("report", settings).require)
    leave(result, deliver(result, without_kept_files(settings, result) if saved.header.tuning else settings))
