"""What a report says about recorded traffic."""

from typing import Literal

from jevoss.results.base import Result


class LogSummary(Result, frozen=True):
    origin: Literal["import", "serve"]
