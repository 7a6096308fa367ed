"""The options of `drift` alone."""

from typing import Annotated

from jevoss.commands.drift.periods import UNITS
from jevoss.commands.drift.result import Every
from jevoss.errors import unknown_name
from jevoss.settings import Settings
from jevoss.settings.option import Option, switch


def _period(_: str, name: object) -> str:
    if (unit := str(name).strip().lower()) not in UNITS:
        raise unknown_name("period", name, UNITS)
    return unit


class DriftOptions(Settings, frozen=True):
    every: Annotated[
        Every | None, Option("Drift", "PERIOD", "Compare the periods of one log: hour, day, week or month.", _period)
    ] = None
    fail_on_drift: Annotated[bool, Option("Drift", "", "Exit with code 1 if there is drift.", switch, python=False)] = (
        False
    )
