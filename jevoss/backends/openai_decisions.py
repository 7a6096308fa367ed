"""The old place of names that are now in `jevoss.backends.openai`."""

from jevoss.backends.openai import DecisionsReply as _Decision
from jevoss.backends.openai import _answer

__all__ = ["_Decision", "_answer"]
