"""`ask`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import msgspec
import typer

from jevoss.api.asking import answer, policy_warnings, prepare_request
from jevoss.api.blocking import wait_for
from jevoss.cli.findings import to_ask
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.project import from_project
from jevoss.errors import RunError
from jevoss.policy.calibration import parse_calibration
from jevoss.policy.deciding import policy_for
from jevoss.policy.mismatches import mismatches
from jevoss.protocol import NoAnswer
from jevoss.settings import Settings


@command("ask")
def ask(
    request: Annotated[
        str, typer.Argument(metavar="REQUEST", help="A JSON request: a file, the JSON itself, or - for standard input.")
    ],
    finding: Annotated[str | None, typer.Option(metavar="ID", help="Send this finding of a saved run again.")] = None,
    baseline: Annotated[
        bool,
        typer.Option("--baseline", metavar="", help="With --finding, send the request as it was before the change."),
    ] = False,
    *,
    settings: Settings,
) -> None:
    """With --finding, REQUEST is a run's folder."""
    given, replayed = to_ask(request, finding, baseline, settings.explicit().get("sure"))
    _, settings = from_project("ask", None, settings)
    checked, target = prepare_request(given, settings)
    policy = policy_for(settings.policy, target)
    with redirect_stdout(sys.stderr):  # A model in this process may print.
        checked, reply, body, acted = answered = wait_for(answer(checked, target, policy, replayed))
    say(*(f"Warning: {doubt}" for doubt in policy_warnings(policy, answered, target)))
    if target.calibration is not None:
        calibration = parse_calibration(target.calibration)
        doubts = mismatches(calibration, [reply.model] if reply.model else [], checked.questions.items())
        say(*(f"Warning: {doubt}" for doubt in doubts))
    say(*(f"Warning: {flag.warning(1, 1)}" for flag in sorted(reply.flags)))
    if settings.json:
        from jevoss.reports.strict_json import dumps

        sys.stdout.write(dumps(msgspec.json.decode(body)))
    else:
        from jevoss.reports import terminal
        from jevoss.reports.layouts.ask import lay_out

        terminal.show(lay_out(checked, reply, target.fallback_below, acted))
    if unanswered := [f"{name}: {a.reason}" for name, a in reply.answers.items() if isinstance(a, NoAnswer)]:
        raise RunError(f"Not every question was answered ({'; '.join(unanswered)}).")
