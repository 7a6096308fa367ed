"""`serve`."""

from typing import Annotated

import typer

from jevoss.api.targeting import resolve_target
from jevoss.cli.messages import say
from jevoss.cli.options import command
from jevoss.cli.project import from_project
from jevoss.runs.command import shell_line
from jevoss.serve import server
from jevoss.serve.replies import describe
from jevoss.settings import Settings
from jevoss.targets import is_hosted


@command("serve")
def serve(
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Any address but loopback needs --serve-key.")
    ] = server.DEFAULT_HOST,
    port: Annotated[int, typer.Option("--port", metavar="N", help="0 picks a free port.")] = server.DEFAULT_PORT,
    serve_key: Annotated[
        str | None,
        typer.Option(
            "--serve-key",
            metavar="KEY",
            envvar="JEVOSS_SERVE_KEY",
            help="The key that callers must send. --api-key is for the model behind.",
        ),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Use it to apply --policy, --mode shuffled, --calibration or --fallback, then probe the result."""
    _, settings = from_project("serve", None, settings)
    target = resolve_target(settings)

    def ready(url: str) -> None:
        print(url, flush=True)
        say(f"Serving {describe(target)}{f' under {settings.policy}' if settings.policy else ''}. Ctrl-C stops it.")
        if settings.run is not None:
            say(f"Every call is recorded, with its text. To see them: {shell_line('jevoss', 'report', settings.run)}")
        if is_hosted(target):
            say("Callers' data leaves this machine, and their requests use your account and its rate limit.")

    server.serve(
        target,
        host=host,
        port=port,
        key=serve_key,
        budget=settings.budget,
        policy=settings.policy,
        run=settings.run,
        ready=ready,
        warn=lambda text: say(f"Warning: {text}"),
    )
