"""Put a model and its policy behind /v1/systemone."""

import os
from functools import partial
from typing import Annotated

import jevoss.serve
from jevoss.commands.base import Command
from jevoss.notices import tell
from jevoss.project import with_project
from jevoss.runs.command import command_line
from jevoss.serve.replies import describe
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_TARGET, TARGET
from jevoss.settings.option import Option
from jevoss.targets import is_hosted, resolve_target

_option = partial(Option, "Serving")


class ServeSettings(Settings, frozen=True):
    host: Annotated[str, _option("ADDRESS", "Any address but loopback needs --serve-key. Default: 127.0.0.1")] = (
        jevoss.serve.DEFAULT_HOST
    )
    port: Annotated[int, _option("N", "0 picks a free port. Default: 8080", cli_type=int)] = jevoss.serve.DEFAULT_PORT
    serve_key: Annotated[
        str | None,
        _option("KEY", "The key that callers must send, or set JEVOSS_SERVE_KEY. --api-key is for the model."),
    ] = None


def serve(settings: ServeSettings) -> None:
    _, settings = with_project("serve", None, settings)
    target = resolve_target(settings)

    def ready(url: str) -> None:
        print(url, flush=True)
        tell(f"Serving {describe(target)}{f' under {settings.policy}' if settings.policy else ''}. Ctrl-C stops it.")
        if settings.run is not None:
            tell(f"Every call is recorded, with its text. To see them: {command_line('report', settings.run)}")
        if is_hosted(target):
            tell("Callers' data leaves this machine, and their requests use your account and its rate limit.")

    jevoss.serve.serve(
        target,
        host=settings.host,
        port=settings.port,
        key=settings.serve_key or os.environ.get("JEVOSS_SERVE_KEY") or None,
        budget=settings.budget,
        policy=settings.policy,
        run=settings.run,
        ready=ready,
        warn=lambda text: tell(f"Warning: {text}"),
    )


COMMAND = Command(
    serve,
    note="Use it to apply --policy, --mode shuffled, --calibration or --fallback, then probe the result.",
    takes=(*TARGET, "budget", "run"),
    defaults=ServeSettings(),
    common=(*COMMON_TARGET, "policy", "port", "run"),
    help={
        "workers": "The most calls to the model at the same time. Default: 128, or fewer for some backends.",
        "policy": "Apply the policy in this file, from tune or calibrate. Default: the one in jevoss.toml.",
        "budget": "The most to spend. After that, requests get status 402.",
        "run": "Record every call, with its text, as a run in this folder. Default: record nothing.",
    },
)
