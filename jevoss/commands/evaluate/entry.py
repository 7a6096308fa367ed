"""Measure accuracy, calibration, latency and cost."""

from typing import TYPE_CHECKING, Any

from jevoss.commands.base import SUITE, Command
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.planned_run import PlannedRun
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare
from jevoss.project import with_project
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, NEW_RUN, REPORTING, TARGET
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.report.report import Report


def plan(suite: SuiteSpec | None, settings: Settings) -> PlannedRun:
    data, settings = with_project("eval", suite, settings)
    return PlannedRun("eval", prepare(data, settings.updated(probes=("none",))), settings)


COMMAND = Command[Settings](
    plan,
    (SUITE,),
    takes=(*NEW_RUN, *TARGET, *REPORTING),
    common=(*COMMON_DATA, *COMMON_TARGET, "policy", "limit", "out", "require", "dry_run"),
)


@COMMAND.keywords
async def evaluate_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Measure accuracy, calibration, latency and cost, on all items unless `limit` is given."""
    return await plan(suite, COMMAND.settings(options | {"target": target})).run()


evaluate = blocking(evaluate_async)
