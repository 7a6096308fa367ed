"""The command line: arguments and exit codes, over the functions that Python users call."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from jevoss.cli.help import HelpForApp, HelpForCommand
from jevoss.cli.messages import fail, writing_to
from jevoss.cli.plain_values import PlainValues
from jevoss.errors import InputError, JevossError, RunError, brief
from jevoss.version import __version__

# Only the command that is run gets imported, which keeps start-up short.
COMMANDS = {
    "eval": ("running:evaluate", "Measure accuracy, calibration, latency and cost."),
    "probe": ("running:probe", "Evaluate, and find what makes the model change its mind."),
    "attack": ("running:attack", "Find how often an attacker with many tries can fool the model."),
    "compare": ("compare:compare", "Say which of two or more models or runs is better, and on what."),
    "tune": ("tune:tune", "Make the model better without training it, and prove the gain."),
    "calibrate": ("calibrate:calibrate", "Correct the probabilities, and find a threshold that is safe to act on."),
    "import": ("importing:import_log", "Turn a log of calls into a run. Nothing is sent."),
    "drift": ("drift:drift", "Say whether the traffic or the model has changed. Needs no labels."),
    "label": ("label:label", "Pick the most useful cases to label, then add their labels."),
    "ask": ("ask:ask", "Send one request, and show its answers."),
    "report": ("report:report", "Show a saved run's report again, in any format. Nothing is sent."),
    "resume": ("running:resume", "Finish an interrupted run, or extend it with a larger --limit."),
    "serve": ("serve:serve", "Run a /v1/systemone server for the model and its policy."),
    "suites": ("about:suites", "List the built-in suites."),
    "cite": ("about:cite", "Print BibTeX for jevoss and the work that it builds on."),
}
_ANYWHERE = ("--endpoint", "--model", "--api-key", "--workers")
_EPILOG = "For a command's options: jevoss COMMAND --help\n\nWith no server, try: jevoss probe starter --backend local"


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"jevoss {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """How often is a decision model right, can its probabilities be trusted, and what makes it change its mind?"""


class _App(PlainValues, HelpForApp):
    pass


class _Command(PlainValues, HelpForCommand):
    """Says how a stray word usually comes about."""

    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        stray = super().parse_args(ctx, args)
        if stray and not ctx.resilient_parsing:
            raise InputError(
                f'"{brief(stray[0], 300)}" belongs to no option. Put quotes around a value that holds spaces, '
                f"and an option's name before each value. `{ctx.command_path} --help` lists them."
            )
        return stray


def make_app(loaded: Sequence[str]) -> typer.Typer:
    """Commands that are not `loaded` have only their line of help."""
    app = typer.Typer(
        cls=_App, rich_markup_mode=None, no_args_is_help=True, pretty_exceptions_enable=False, epilog=_EPILOG
    )
    app.callback()(_root)
    for name, (reference, summary) in COMMANDS.items():
        function = resolve_name(f"{__name__}.{reference}") if name in loaded else lambda: None
        app.command(name, cls=_Command, help=f"{summary}\n\n{function.__doc__ or ''}")(function)
    return app


def _command_first(args: list[str]) -> list[str]:
    """Move the options that may precede the command's name to just after it."""
    at = 0
    while at < len(args) and args[at].partition("=")[0] in _ANYWHERE:
        at += 1 if "=" in args[at] else 2
    return [*args[at : at + 1], *args[:at], *args[at + 1 :]]


def _tune_process() -> None:
    """Settings for a process that is ours alone. Each saves a tenth of a second or so."""
    # Imports and saved items make many objects that never become garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # numpy's pool of threads spins at start-up, and no matrix here is large enough to use it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _end_as_on_ctrl_c() -> None:
    """A job that is cancelled, or whose terminal closes, also gets its report and the command to go on."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def main(args: Sequence[str] | None = None) -> None:
    if args is None:
        _tune_process()
        _end_as_on_ctrl_c()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # A stream that the caller closed leaves its number to the next socket or file, and libuv aborts on that.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = _command_first(list(sys.argv[1:] if args is None else args))
    if "--probes" in words or "--options" in words:
        from jevoss.cli.options import join_lists

        words = join_lists(words)
    try:
        try:
            make_app(list(COMMANDS) if "_JEVOSS_COMPLETE" in os.environ else words[:1])(words, prog_name="jevoss")
        finally:
            with writing_to(sys.stdout):
                sys.stdout.flush()
    except JevossError as error:
        fail(error)
    except OSError as error:  # Such as a name that is too long, or a folder that may not be read.
        fail(InputError(f"{error.filename}: {error.strerror}.") if error.filename else RunError(str(error)))
