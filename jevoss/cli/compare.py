"""`compare`."""

from typing import Annotated, Any

import typer

from jevoss.api.comparing import Contest
from jevoss.api.options import ProbeRunOptions, only
from jevoss.cli import options as o
from jevoss.cli.messages import say
from jevoss.cli.output import check_outputs, deliver, gates_for, leave
from jevoss.cli.sending import announce, ask_to_spend, say_where, send
from jevoss.errors import InputError, RunError, UnreachableError
from jevoss.reports.figures import dollars

Targets = Annotated[
    list[str],
    typer.Argument(help="Two or more of: a run's folder, a decisions file, a target's name, a URL. NAME=… names one."),
]
_SUITE = o.group(
    "Your data",
    suite=(str, "SUITE", "What live targets are asked. Default: as the first saved run, or typed-decisions."),
)
_SAVING = o.group("Output", run=(str, "DIR", "Save each live run as DIR/NAME. Default: new folders under jevoss-runs."))


@o.takes(
    o.pick(o.TARGET, "backend", "model", "api_key", "mode", "samples", "reasoning", "sure"),
    _SUITE,
    o.DATA,
    o.SAMPLE,
    {name: hint for name, hint in o.PROBING.items() if name != "stop_early"},
    o.CONNECTION,
    o.SENDING,
    o.SAVING | _SAVING,
    o.OUTPUT,
    o.GATES,
)
def compare(targets: Targets, **options: Any) -> None:
    """Live targets are run as by `probe`. A gate is about the last; 'diff.accuracy>=-0.01' is last minus first."""
    if any(path.suffix.lower() == ".jsonl" for path in options["out"] or ()):
        raise InputError("A decisions file (.jsonl) holds one run's answers. Use: jevoss report RUN --out FILE.jsonl")
    check_outputs(options, options["suite"], *targets, *(target.partition("=")[2] for target in targets))
    chosen = only(ProbeRunOptions, o.split_commas(options)) | {"require": gates_for("compare", options)}
    contest = Contest(targets, options["suite"], chosen)
    _introduce(contest)
    announce(contest.runs, options)
    if contest.cost_to_agree:
        ask_to_spend(f"Spend about {dollars(contest.cost_to_agree)} in all?", contest.refuse_if_dear)
    try:
        interrupted = bool(contest.runs) and send(contest.send(), contest.runs)
    except UnreachableError as error:
        raise RunError(str(error)) from None  # It carries its own advice.
    result = contest.report()
    try:
        deliver(result, options)
    finally:
        for at, prepared in contest.live.items():
            say_where(prepared, result["targets"][at]["complete"])
    leave(result, interrupted)


def _introduce(contest: Contest) -> None:
    """Say what each argument was taken as."""
    like = f", asked what {contest.model_run.path} was" if contest.model_run else ""
    for name, own in zip(contest.names, contest.entrants, strict=True):
        if own.saved is None:
            say(f"{name} is a live target{like}.")
        else:
            kind = "saved run" if own.saved.run else "decisions file"
            say(f"{name} is a {kind}." if name == str(own.path) else f"{name} is the {kind} {own.path}.")
    if "budget" in contest.options and len(contest.live) > 1:
        shares = (f"{contest.names[at]} {dollars(run.session.engine.guard.budget)}" for at, run in contest.live.items())
        say(f"The budget is split by estimated cost: {', '.join(shares)}.")
