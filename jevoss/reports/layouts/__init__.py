"""What each command's report shows, in which order, and in which form. A new section goes in its command's module."""

from pkgutil import resolve_name

from jevoss.reports.blocks import Document
from jevoss.reports.figures import Json

_MODULES = {"eval": "run", "probe": "run", "compare": "compare", "calibrate": "calibrate"}


def lay_out(report: Json) -> Document:
    """Only the module for this kind of report is imported, which keeps start-up quick."""
    document: Document = resolve_name(f"{__name__}.{_MODULES[report['kind']]}:lay_out")(report)
    return document
