"""Measure accuracy, calibration, latency and cost. Every command that sends one run builds on its plan."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jevoss.commands.base import SUITE, Command, PlannedCommand
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare
from jevoss.commands.evaluate.resuming import how_to_resume, remember, unfinished
from jevoss.errors import InputError, RunError, UnreachableError
from jevoss.project import with_project
from jevoss.report.outputs import Purpose, files_read, free_name
from jevoss.runs.batch import Batch
from jevoss.runs.log import Run
from jevoss.runs.runner import Runner
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, NEW_RUN, REPORTING, TARGET
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.report.report import Report


def _usual_report(run: Run) -> "Report":
    from jevoss.commands.evaluate.reporting import report_of

    return report_of(run)


class PlannedRun(PlannedCommand):
    def __init__(
        self,
        command: str,
        runner: Runner,
        settings: Settings,
        analyse: Callable[[Run], "Report"] = _usual_report,
        fit: Purpose | None = None,
    ) -> None:
        header = runner.header
        if settings.findings and header.kind == "eval":
            raise InputError("--findings saves the findings of probes, and this run has none. Use `jevoss probe`.")
        super().__init__(settings, lambda: analyse(runner.context.saved()), files_read(header), fit)
        if settings.require:
            from jevoss.commands.evaluate.gates import check_gates
            from jevoss.report.gates import parse_gates

            gates = parse_gates(settings.require)
            check_gates(gates, runner.context.items, header, header.variant_keys, tuning=bool(header.tuning))
        remember(command, runner, settings)
        self.runner, self.batch = runner, Batch([runner], settings)

    async def send(self) -> None:
        try:
            await super().send()
        except UnreachableError as error:
            if self.runner.context.resumed:  # The usual advice, to name another server, does not hold for a saved run.
                raise RunError(f"{error}. Start the run's server again, and repeat this command.") from None
            raise

    def _has_nothing_to_ask(self) -> bool:
        """A reply that answers only some of its questions is kept, so `resume` would not ask it again."""
        if self.runner.header.status != "complete":
            return False
        context = self.runner.continuing(self.runner.context.saved()).context
        return context.was_finished and not context.workload.requests

    def closing_lines(self, report: "Report | None") -> list[str]:
        if report and not report.result.complete and self._has_nothing_to_ask():
            return [
                f"The run in {self.runner.path} is incomplete, though every request got a reply. "
                "Put right what the warnings name, and start a new run."
            ]
        if not (report and report.result.complete):
            return [unfinished(self.runner, self.settings)]
        if self.refused:
            new = [free_name(path) for path in self.refused]
            return [f"The run keeps the result. To save it: {how_to_resume(self.runner, self.settings, out=new)}"]
        from jevoss.project.lines import offer_project

        return [f"Saved in {self.runner.path}", *offer_project(self.runner, self.settings)]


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
