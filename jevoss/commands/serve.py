"""Put a model and its policy behind /v1/systemone."""

import os

import jevoss.serve
from jevoss.api.project import with_project
from jevoss.api.targeting import resolve_target
from jevoss.commands.base import Command
from jevoss.notices import tell
from jevoss.runs.command import command_line
from jevoss.serve.replies import describe
from jevoss.settings import Settings
from jevoss.targets import is_hosted


def serve(settings: Settings) -> None:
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
    serve, note="Use it to apply --policy, --mode shuffled, --calibration or --fallback, then probe the result."
)
