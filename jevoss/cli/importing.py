"""`import`."""

from jevoss.cli.options import command
from jevoss.settings import Settings


@command("import")
def import_log(settings: Settings) -> None:
    raise NotImplementedError
