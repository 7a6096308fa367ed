"""`serve`."""

from typing import Annotated, Any

import typer

from jevoss.api.options import given, only
from jevoss.cli import options as o
from jevoss.cli.messages import say
from jevoss.serve import server
from jevoss.serve.replies import describe
from jevoss.targets import TargetOptions, is_hosted, resolve

_OWN = o.group(
    "Sending",
    workers=(int, "N", "The most calls in flight to the model. Default: 128, or fewer for some backends."),
    budget=(float, "USD", "Refuse requests with 402 rather than spend more than this."),
)


@o.takes(o.TARGET, o.CONNECTION, o.pick(o.SENDING, "price"), _OWN)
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
    **options: Any,
) -> None:
    """Use it to apply --mode shuffled, --calibration or --fallback, then probe the result."""
    budget = given(options).get("budget")
    target = resolve(options["target"], **only(TargetOptions, options))

    def ready(url: str) -> None:
        print(url, flush=True)
        say(f"Serving {describe(target)}. Ctrl-C stops it.")
        if is_hosted(target):
            say("Callers' data leaves this machine, and their requests use your account and its rate limit.")

    server.serve(
        target,
        host=host,
        port=port,
        key=serve_key,
        budget=budget,
        ready=ready,
        warn=lambda text: say(f"Warning: {text}"),
    )
