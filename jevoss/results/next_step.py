"""What to do after reading a report."""

from jevoss.results.base import Command, Result, Sentence


class NextStep(Result, frozen=True):
    """Every format for people shows it last."""

    text: Sentence
    """One short sentence."""
    command: Command | None = None
    """It must run as printed."""
