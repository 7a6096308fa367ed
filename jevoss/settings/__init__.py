"""Every option, defined once. The flags, the Python keywords and the command that repeats a run all come from here."""

from jevoss.settings.definitions import DEFAULT_TOLERANCE, NAMES_A_TARGET, OPTIONS, PROBE_LIMIT, Settings
from jevoss.settings.option import FilePath, Option
from jevoss.settings.parsing import keywords, parse_settings

__all__ = [
    "DEFAULT_TOLERANCE",
    "NAMES_A_TARGET",
    "OPTIONS",
    "PROBE_LIMIT",
    "FilePath",
    "Option",
    "Settings",
    "keywords",
    "parse_settings",
]
