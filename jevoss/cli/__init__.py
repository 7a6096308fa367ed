"""The command line's process: its streams, signals, notices and exit code."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

import click

from jevoss.cli.messages import INTERRUPTED, fail, say, writing_to
from jevoss.cli.parser import app, tidied
from jevoss.errors import InputError, JevossError, RunError
from jevoss.notices import LOG


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _take_process() -> None:
    """Settings for a process that is ours alone."""
    # Imports and saved items make many objects that never become garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # numpy's pool of threads spins at start-up, and no matrix here is large enough to use it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A user's function may set up logging, which would print each notice again.
    LOG.propagate = False
    # A job that is cancelled, or whose terminal closes, also gets its report and the command to go on.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # A stream that the caller closed leaves its number to the next socket or file, and libuv aborts on that.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main(args: Sequence[str] | None = None) -> None:
    if args is None:
        _take_process()
    LOG.setLevel(logging.INFO)
    LOG.addHandler(notices := _Notices())
    try:
        try:
            sys.exit(app(tidied(sys.argv[1:] if args is None else args), "jevoss", standalone_mode=False) or 0)
        finally:
            LOG.removeHandler(notices)
            with writing_to(sys.stdout):
                sys.stdout.flush()
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except JevossError as error:
        fail(error)
    except OSError as error:  # Such as a name that is too long, or a folder that may not be read.
        fail(InputError(f"{error.filename}: {error.strerror}.") if error.filename else RunError(str(error)))
