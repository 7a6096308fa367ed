"""What the command line says on stderr."""

import sys
from typing import NoReturn

from jevoss.errors import JevossError, UnreachableError
from jevoss.reports.escaping import escaped

_NO_SERVER = """\
Start a server there (such as Kev, Deem or Laya; see docs/targets.md), or name
another with --endpoint URL. To try jevoss with no server, add --backend local."""


def say(*lines: str) -> None:
    for line in lines:
        print(escaped(line), file=sys.stderr)


def fail(error: JevossError) -> NoReturn:
    say(*f"Error: {error}".split("\n"))
    if isinstance(error, UnreachableError):
        say(*_NO_SERVER.splitlines())
    sys.exit(error.exit_code)
