"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer

from jevoss.api.comparing import PlannedComparison
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.output import check_outputs, deliver, leave, with_gates
from jevoss.cli.sending import announce, say_where, send
from jevoss.errors import InputError, RunError, UnreachableError
from jevoss.reports.figures import dollars
from jevoss.settings import Settings

Targets = Annotated[
    list[str],
    typer.Argument(help="Two or more of: a run's folder, a decisions file, a target's name, a URL. NAME=… names one."),
]


@command("compare")
def compare(targets: Targets, settings: Settings) -> None:
    """Live targets are run as by `probe`. A gate is about the last; 'diff.accuracy>=-0.01' is last minus first."""
    if any(Path(path).suffix.lower() == ".jsonl" for path in settings.out):
        raise InputError("A decisions file (.jsonl) holds one run's answers. Use: jevoss report RUN --out FILE.jsonl")
    planned = PlannedComparison(targets, with_gates("compare", settings))
    check_outputs(settings, inputs=planned.inputs)
    _introduce(planned)
    announce(planned.batch)
    try:
        interrupted = bool(planned.runners) and send(planned.send(), planned.batch)
    except UnreachableError as error:
        raise RunError(str(error)) from None  # It carries its own advice.
    result = planned.report()
    try:
        deliver(result, settings)
    finally:
        # The outputs and gates are the comparison's, so resuming one run must not use them.
        for at, runner in planned.runners.items():
            say_where(runner, settings.updated(out=None, require=None), result["targets"][at]["complete"])
    leave(result, interrupted)


def _introduce(planned: PlannedComparison) -> None:
    """Say what each argument was taken as."""
    like = f", asked what {planned.template.path} was" if planned.template else ""
    for name, candidate in zip(planned.names, planned.candidates, strict=True):
        if candidate.saved is None:
            say(f"{name} is a live target{like}.")
        else:
            kind = "saved run" if candidate.saved.run else "decisions file"
            say(f"{name} is a {kind}." if name == str(candidate.path) else f"{name} is the {kind} {candidate.path}.")
    if planned.settings.budget is not None and len(planned.runners) > 1:
        budgets = zip(planned.runners, planned.batch.budgets, strict=True)
        shares = (f"{planned.names[at]} {dollars(budget.cap)}" for at, budget in budgets if budget)
        say(f"The budget is split by estimated cost: {', '.join(shares)}.")
