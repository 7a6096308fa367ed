"""Find how often an attacker with many tries can fool the model."""

from typing import TYPE_CHECKING, Any

from jevoss.commands.base import SUITE, Command
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.entry import PlannedRun
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare
from jevoss.project import with_project
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, NEW_RUN, REPORTING, SHRINKING, TARGET
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.report.report import Report


def plan(suite: SuiteSpec | None, settings: Settings) -> PlannedRun:
    data, settings = with_project("attack", suite, settings)
    return PlannedRun("attack", prepare(data, settings, attack=True), settings)


COMMAND = Command[Settings](
    plan,
    (SUITE,),
    "Use it on a model that you own or may test.",
    takes=(*NEW_RUN, *TARGET, "attacks", "tolerance", "tries", "goal", "field", "added_words", *SHRINKING, *REPORTING),
    common=(*COMMON_DATA, *COMMON_TARGET, "policy", "goal", "tries", "limit", "out", "require", "dry_run"),
    help={
        "attacks": "Your attack sentences, one per line. They are counted separately.",
        "tolerance": "The share of attacks that may succeed with a sure answer. Default: 0.05",
        "yes": "Attack a vendor's model, and spend more than $1, without asking.",
    },
)


@COMMAND.keywords
async def attack_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Search for added text that fools a model which you own or may test, on 100 items unless `limit` is given."""
    return await plan(suite, COMMAND.settings(options | {"target": target})).run()


attack = blocking(attack_async)
