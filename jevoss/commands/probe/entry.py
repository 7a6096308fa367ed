"""Evaluate, and find what makes the model change its mind."""

from typing import TYPE_CHECKING, Any

from jevoss.commands.base import SUITE, Command
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.planned_run import PlannedRun
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare
from jevoss.project import with_project
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, NEW_RUN, PROBING, REPORTING, SHRINKING, TARGET
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.report.report import Report


def plan(suite: SuiteSpec | None, settings: Settings) -> PlannedRun:
    data, settings = with_project("probe", suite, settings)
    return PlannedRun("probe", prepare(data, settings), settings)


COMMAND = Command[Settings](
    plan,
    (SUITE,),
    takes=(*NEW_RUN, *TARGET, *PROBING, "stop_early", *SHRINKING, *REPORTING),
    common=(*COMMON_DATA, *COMMON_TARGET, "policy", "probes", "limit", "out", "require", "dry_run"),
)


@COMMAND.keywords
async def probe_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Evaluate, and find what makes the model change its mind, on 100 items unless `limit` is given."""
    return await plan(suite, COMMAND.settings(options | {"target": target})).run()


probe = blocking(probe_async)
