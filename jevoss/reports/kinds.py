"""The kinds of report, and the module that draws each."""

from pkgutil import resolve_name
from typing import Any

Json = dict[str, Any]

_MODULES = {"eval": "run", "probe": "run", "compare": "compare", "calibrate": "calibrate"}


def drawn_by(package: str, function: str, report: Json) -> Any:
    """Call `function` in the module that `package` has for this kind of report. Only that one is imported."""
    return resolve_name(f"jevoss.reports.{package}.{_MODULES[report['kind']]}:{function}")(report)
