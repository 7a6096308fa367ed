"""Find how often an attacker with many tries can fool the model."""

from typing import TYPE_CHECKING, Any

from jevoss.api.blocking import blocking
from jevoss.api.preparing import SuiteSpec, prepare
from jevoss.api.project import with_project
from jevoss.commands.base import SUITE, Command
from jevoss.commands.planned_run import PlannedRun
from jevoss.settings import Settings, keywords, parse_settings
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.api.report import Report


def plan(suite: SuiteSpec | None, settings: Settings) -> PlannedRun:
    data, settings = with_project("attack", suite, settings)
    return PlannedRun("attack", prepare(data, settings, attack=True), settings)


COMMAND = Command(plan, (SUITE,), "Use it on a model that you own or may test.")


@keywords("attack")
async def attack_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Search for added text that fools a model which you own or may test, on 100 items unless `limit` is given."""
    return await plan(suite, parse_settings("attack", options | {"target": target})).run()


attack = blocking(attack_async)
