"""`label`."""

from jevoss.cli.options import command
from jevoss.settings import Settings


@command("label")
def label(settings: Settings) -> None:
    raise NotImplementedError
