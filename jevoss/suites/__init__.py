"""Built-in suites, manifests and users' files, as checked and sampled items."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jevoss.suites.load import load_suite, suite_from
    from jevoss.suites.manifest import source_files
    from jevoss.suites.request import read_request, without_state

__all__ = ["load_suite", "read_request", "source_files", "suite_from", "without_state"]

_MODULES = {
    "load_suite": "load",
    "suite_from": "load",
    "source_files": "manifest",
    "read_request": "request",
    "without_state": "request",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that listing the built-in suites needs only the standard library.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
