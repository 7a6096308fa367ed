"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer

from jevoss import urls
from jevoss.api.candidates import split_name
from jevoss.api.comparing import plan_comparison
from jevoss.api.comparing.one_suite import PlannedComparison
from jevoss.api.comparing.table import PlannedTable
from jevoss.api.report import Report
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.cli.project import comparison_from_project
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import InputError, RunError, UnreachableError
from jevoss.reports.figures import count, dollars
from jevoss.runs.command import flags, shell_line, short_path
from jevoss.settings import Settings

Targets = Annotated[
    list[str],
    typer.Argument(help="Each a run, a folder of runs, a decisions file, a target's name or a URL. NAME=… names one."),
]


@command("compare")
def compare(targets: Targets, settings: Settings) -> None:
    """Live targets are run as by `probe`. A gate is about the last; 'diff.accuracy>=-0.01' is last minus first.

    A run of logged calls is replayed, to show which actions would change. So does one run with --policy FILE.

    Several --suite, or saved runs of several suites, give a table of models by suites. Its gates are about averages.
    """
    if any(Path(path).suffix.lower() == ".jsonl" for path in settings.out):
        raise InputError("A decisions file (.jsonl) holds one run's answers. Use: jevoss report RUN --out FILE.jsonl")
    targets, settings = comparison_from_project(targets, settings)
    planned = plan_comparison(targets, settings.suite or (), with_gates("compare", settings))
    check_outputs(settings, inputs=planned.inputs)
    if isinstance(planned, PlannedTable):
        _finish_table(planned, targets, settings)
    else:
        _finish(planned, settings)


def _finish(planned: PlannedComparison, settings: Settings) -> None:
    _introduce(planned)
    announce(planned.batch)
    try:
        interrupted = bool(planned.runners) and send(planned.send(), planned.batch)
    except UnreachableError as error:
        raise RunError(str(error)) from None  # Its message has advice already.
    result = planned.report()
    try:
        step = deliver(result, settings)
    finally:
        # The outputs and gates are the comparison's, so resuming one run must not use them.
        for at, runner in planned.runners.items():
            say_where(runner, settings.updated(out=None, require=None), result["targets"][at]["complete"])
        if planned.runners and not result.complete:
            say(*_compare_again(result))
    leave(result, step if result.complete or not planned.runners else None, interrupted)


def _compare_again(report: Report) -> list[str]:
    """`resume` reports on one run, and does not compare."""
    sides = [run["run"] for run in report["targets"]]
    return [f"Then: {shell_line('jevoss', 'compare', *map(short_path, sides))}"] if all(sides) else []


def _introduce(planned: PlannedComparison) -> None:
    """Say what each argument was taken as."""
    if planned.new_policy:
        say(f"The policy keeps the wording, so it is applied to the replies in {planned.candidates[0].path}.")
        say("Nothing is sent.")
        return
    like = f", and gets the same requests as {planned.template.path}" if planned.template else ""
    for name, candidate in zip(planned.names, planned.candidates, strict=True):
        if candidate.saved is None:
            say(f"{name} is a live target{like}.")
        else:
            kind = "saved run" if candidate.saved.run else "decisions file"
            say(f"{name} is a {kind}." if name == str(candidate.path) else f"{name} is the {kind} {candidate.path}.")
    for runner in planned.runners.values() if planned.template and planned.template.header.log else ():
        places = " and ".join(link.endpoint or link.name for link in runner.target.chain())
        say(f"To replay: {count(len(runner.context.items), 'logged request')}, with their text, to {places}")
    if planned.settings.budget is not None and len(planned.runners) > 1:
        budgets = zip(planned.runners, planned.batch.budgets, strict=True)
        shares = (f"{planned.names[at]} {dollars(budget.cap)}" for at, budget in budgets if budget)
        say(f"The budget is split by estimated cost: {', '.join(shares)}.")


def _finish_table(planned: PlannedTable, targets: list[str], settings: Settings) -> None:
    batch, size = planned.batch, f"{count(len(planned.models), 'model')} by {count(len(planned.suites), 'suite')}"
    cost = f", for about {dollars(batch.known_cost)}" if batch.known_cost else ""
    say(f"A table of {size}: {count(planned.saved_runs, 'run')} saved, and {len(batch.runners):,} to send{cost}.")
    say(*(f"Left out: {sentence}" for sentence in planned.unsupported))
    announce(batch)
    try:
        interrupted = bool(batch.runners) and send(planned.send(), batch)
    except UnreachableError as error:
        raise RunError(f"{error}{_in_turn(targets, settings)}") from None
    complete = False
    try:
        result = planned.report()
        complete = result.complete
        step = deliver(result, settings)
    finally:  # A second Ctrl-C skips the report, but not this.
        if batch.runners:
            again = _table_command(targets, settings.updated(run=planned.folder and str(planned.folder)))
            say(f"Saved in {planned.folder}" if complete else f"The table is incomplete. To go on: {again}")
    leave(result, step if complete or not batch.runners else None, interrupted)


def _in_turn(targets: list[str], settings: Settings) -> str:
    """The commands that make the same table with one server up at a time. A model's saved cells need no server."""
    if len(targets) < 2 or not settings.suite or len(settings.suite) < 2:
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
