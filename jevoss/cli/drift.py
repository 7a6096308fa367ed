"""`drift`."""

from jevoss.cli.options import command
from jevoss.settings import Settings


@command("drift")
def drift(settings: Settings) -> None:
    raise NotImplementedError
