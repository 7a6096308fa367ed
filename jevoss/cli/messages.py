"""What the command line says on stderr, and its exit codes."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, TextIO

from jevoss.errors import JevossError, RunError, UnreachableError
from jevoss.report.escaping import escaped

GATE_FAILED, INCOMPLETE, INTERRUPTED = 1, 3, 130
_NO_SERVER = """\
Start a server there (such as Kev, Deem or Laya; see docs/targets.md), or name
another with --endpoint URL. To try jevoss with no server, add --backend local."""
# An address that was given in place of a file is quoted as one.
_LOGIN = re.compile(r"(https?:[/\\]+)[^\s/\\]*@", re.I)


@contextmanager
def writing_to(stream: TextIO) -> Iterator[None]:
    """A reader that leaves early, as `head` does, changes neither the work nor the exit code."""
    try:
        yield
        stream.flush()
    except OSError as error:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise RunError(f"Cannot write the output: {error.strerror}.") from None


def say(*lines: str) -> None:
    with suppress(RunError), writing_to(sys.stderr):
        for line in lines:
            print(escaped(line), file=sys.stderr)


def fail(error: JevossError) -> NoReturn:
    say(*_LOGIN.sub(r"\1[hidden]@", f"Error: {error}").split("\n"))
    if isinstance(error, UnreachableError):
        say(*_NO_SERVER.splitlines())
    sys.exit(error.exit_code)
