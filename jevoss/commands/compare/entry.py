"""Compare saved runs, decisions files and live targets: on one suite, or as a table of models by suites."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevoss import urls
from jevoss.api.blocking import blocking
from jevoss.api.candidates import CandidateSpec, split_name
from jevoss.api.comparing import listed_suites, plan_comparison
from jevoss.api.comparing.one_suite import PlannedComparison
from jevoss.api.comparing.table import PlannedTable
from jevoss.api.project.comparing import comparison_with_project
from jevoss.api.report import Report
from jevoss.api.resuming import remember, unfinished
from jevoss.commands.base import Argument, Command, PlannedCommand
from jevoss.errors import InputError, RunError, UnreachableError
from jevoss.notices import tell
from jevoss.reports.figures import count, dollars
from jevoss.runs.command import flags, shell_line, short_path
from jevoss.settings import Settings, keywords, parse_settings


class _Planned(PlannedCommand):
    def __init__(self, targets: Sequence[Any], settings: Settings) -> None:
        if any(Path(path).suffix.lower() == ".jsonl" for path in settings.out):
            raise InputError(
                "A decisions file (.jsonl) holds one run's answers. Use: jevoss report RUN --out FILE.jsonl"
            )
        self._given = settings
        self._targets, settings = comparison_with_project(targets, settings)
        self._plan = plan = plan_comparison(self._targets, listed_suites(settings), settings)
        super().__init__(settings, plan.report, plan.inputs)
        self.batch = plan.batch
        for runner in plan.batch.runners:
            remember(runner.header.command, runner, Settings().updated(**settings.explicit("no_text")))
        if isinstance(plan, PlannedTable):
            _introduce_table(plan)
        else:
            _introduce(plan)

    async def send(self) -> None:
        try:
            await self._plan.send()
        except UnreachableError as error:  # Its message has advice already.
            in_turn = _in_turn(self._targets, self._given) if isinstance(self._plan, PlannedTable) else ""
            raise RunError(f"{error}{in_turn}") from None

    def closing_lines(self, report: Report | None) -> list[str]:
        plan = self._plan
        if not plan.batch.runners:
            return []
        if isinstance(plan, PlannedTable):
            if report and report.complete:
                return [f"Saved in {plan.folder}"]
            again = _table_command(self._targets, self._given.updated(run=plan.folder and str(plan.folder)))
            return [f"The table is incomplete. To go on: {again}"]
        settings = self.settings.updated(out=None)
        lines = [
            f"Saved in {runner.path}" if report and report["targets"][at]["complete"] else unfinished(runner, settings)
            for at, runner in plan.runners.items()
        ]
        return lines + (_compare_again(report) if report and not report.complete else [])


COMMAND = Command(
    _Planned,
    (
        Argument(
            "TARGETS",
            "Each a run, a folder of runs, a decisions file, a target's name or a URL. NAME=… names one.",
            "several",
        ),
    ),
    "Live targets are run as by `probe`. A gate is about the last; 'diff.accuracy>=-0.01' is last minus first.\n\n"
    "A run of logged calls is replayed, to show which actions would change. So does one run with --policy FILE.\n\n"
    "Several --suite, or saved runs of several suites, give a table of models by suites. Its gates are about averages.",
)


@keywords("compare")
async def compare_async(*targets: CandidateSpec, **options: Any) -> Report:
    """Compare two or more targets on the items that they share. Each difference is the later minus the earlier.

    A target is a run's folder, a `Report`, a decisions file, a name, a URL, `NAME=URL`, `NAME=PATH` or a function.
    Live ones are probed on `suite`, or without it, as the first saved run was. A run of logged calls is replayed.
    `policy` applies to the live targets. With one run alone, it is applied to that run's replies, and nothing is sent.

    A list of suites, or saved runs of several, gives a table of models by suites. The same call with the same `run`
    finishes a table that was cut short.
    """
    return await _Planned(targets, parse_settings("compare", options)).run()


compare = blocking(compare_async)


def _compare_again(report: Report) -> list[str]:
    """`resume` reports on one run, and does not compare."""
    sides = [run["run"] for run in report["targets"]]
    return [f"Then: {shell_line('jevoss', 'compare', *map(short_path, sides))}"] if all(sides) else []


def _introduce(planned: PlannedComparison) -> None:
    """Say what each argument was taken as."""
    if planned.new_policy:
        tell(f"The policy keeps the wording, so it is applied to the replies in {planned.candidates[0].path}.")
        tell("Nothing is sent.")
        return
    like = f", and gets the same requests as {planned.template.path}" if planned.template else ""
    for name, candidate in zip(planned.names, planned.candidates, strict=True):
        if candidate.saved is None:
            tell(f"{name} is a live target{like}.")
        else:
            kind = "saved run" if candidate.saved.run else "decisions file"
            tell(f"{name} is a {kind}." if name == str(candidate.path) else f"{name} is the {kind} {candidate.path}.")
    for runner in planned.runners.values() if planned.template and planned.template.header.log else ():
        places = " and ".join(link.endpoint or link.name for link in runner.target.chain())
        tell(f"To replay: {count(len(runner.context.items), 'logged request')}, with their text, to {places}")
    if planned.settings.budget is not None and len(planned.runners) > 1:
        budgets = zip(planned.runners, planned.batch.budgets, strict=True)
        shares = (f"{planned.names[at]} {dollars(budget.cap)}" for at, budget in budgets if budget)
        tell(f"The budget is split by estimated cost: {', '.join(shares)}.")


def _introduce_table(planned: PlannedTable) -> None:
    batch, size = planned.batch, f"{count(len(planned.models), 'model')} by {count(len(planned.suites), 'suite')}"
    cost = f", for about {dollars(batch.known_cost)}" if batch.known_cost else ""
    tell(f"A table of {size}: {count(planned.saved_runs, 'run')} saved, and {len(batch.runners):,} to send{cost}.")
    tell(*(f"Left out: {sentence}" for sentence in planned.unsupported))


def _in_turn(targets: list[str], settings: Settings) -> str:
    """The commands that make the same table with one server up at a time. A model's saved cells need no server."""
    if (
        len(targets) < 2
        or not all(isinstance(each, str) for each in targets)
        or not settings.suite
        or len(settings.suite) < 2
    ):
        return ""
    settings = settings.updated(run=settings.run or "runs")
    lines = [_table_command(targets[:number], settings) for number in range(1, len(targets) + 1)]
    return "\n  ".join(["\nIf only one model fits at a time, add them in turn:", *lines])


def _table_command(targets: list[str], settings: Settings) -> str:
    options = settings.explicit() | {"suite": tuple(settings.suite or ()), "api_key": settings.api_key and "KEY"}
    options["fallback"] = settings.fallback and _without_secrets(settings.fallback)
    return shell_line("jevoss", "compare", *map(_without_secrets, targets), *flags(options))


def _without_secrets(target: str) -> str:
    name, text = split_name(target)
    if "://" not in text:
        return target
    address = urls.parse(text)
    shown = urls.masked(address.url).replace("//", "//USER:PASSWORD@" if address.basic else "//", 1)
    return f"{name}={shown}" if name else shown
