"""Built-in suites, manifests and users' files, as checked and sampled items."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jevoss.suites.load import load_suite, suite_from
    from jevoss.suites.request import read_request

__all__ = ["load_suite", "read_request", "suite_from"]

_HOMES = {"load_suite": "load", "suite_from": "load", "read_request": "request"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that listing the built-in suites needs only the standard library.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
