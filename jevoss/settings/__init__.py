"""Every option, defined once. The flags, the Python keywords and the command that repeats a run all come from here."""

from jevoss.settings.definitions import DEFAULT_TOLERANCE, OPTIONS, PROBE_LIMIT, DataSettings, Settings
from jevoss.settings.option import FilePath, Option

__all__ = ["DEFAULT_TOLERANCE", "OPTIONS", "PROBE_LIMIT", "DataSettings", "FilePath", "Option", "Settings"]
