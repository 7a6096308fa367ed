"""Measure how often a typed decision model is right, and what makes it change its mind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jevoss.version import __version__ as __version__

if TYPE_CHECKING:
    from jevoss.api.asking import ask as ask
    from jevoss.api.asking import ask_async as ask_async
    from jevoss.api.calibrating import calibrate as calibrate
    from jevoss.api.calibrating import calibrate_async as calibrate_async
    from jevoss.api.comparing import compare as compare
    from jevoss.api.comparing import compare_async as compare_async
    from jevoss.api.drifting import drift as drift
    from jevoss.api.importing import import_log as import_log
    from jevoss.api.labelling import label as label
    from jevoss.api.report import Report as Report
    from jevoss.api.report import load_run as load_run
    from jevoss.api.running import attack as attack
    from jevoss.api.running import attack_async as attack_async
    from jevoss.api.running import evaluate as evaluate
    from jevoss.api.running import evaluate_async as evaluate_async
    from jevoss.api.running import probe as probe
    from jevoss.api.running import probe_async as probe_async
    from jevoss.api.running import resume as resume
    from jevoss.api.running import resume_async as resume_async
    from jevoss.api.tuning import tune as tune
    from jevoss.api.tuning import tune_async as tune_async
    from jevoss.backends.base import Backend as Backend
    from jevoss.backends.base import CallError as CallError
    from jevoss.backends.base import CallShape as CallShape
    from jevoss.backends.base import Sent as Sent
    from jevoss.errors import InputError as InputError
    from jevoss.errors import JevossError as JevossError
    from jevoss.errors import RunError as RunError
    from jevoss.items import Item as Item
    from jevoss.policy.deciding import Decision as Decision
    from jevoss.policy.deciding import Policy as Policy
    from jevoss.policy.deciding import load_policy as load_policy
    from jevoss.probes.base import Context as Context
    from jevoss.probes.base import Probe as Probe
    from jevoss.probes.base import Skip as Skip
    from jevoss.protocol import Request as Request
    from jevoss.variants import Aim as Aim
    from jevoss.variants import Edit as Edit
    from jevoss.variants import Variant as Variant
    from jevoss.vendors import Vendor as Vendor

_EXPORTS = {
    "api.asking": ("ask", "ask_async"),
    "api.calibrating": ("calibrate", "calibrate_async"),
    "api.comparing": ("compare", "compare_async"),
    "api.importing": ("import_log",),
    "api.drifting": ("drift",),
    "api.labelling": ("label",),
    "api.report": ("Report", "load_run"),
    "api.running": (
        "attack",
        "attack_async",
        "evaluate",
        "evaluate_async",
        "probe",
        "probe_async",
        "resume",
        "resume_async",
    ),
    "api.tuning": ("tune", "tune_async"),
    "backends.base": ("Backend", "CallError", "CallShape", "Sent"),
    "errors": ("InputError", "JevossError", "RunError"),
    "items": ("Item",),
    "policy.deciding": ("Decision", "Policy", "load_policy"),
    "probes.base": ("Context", "Probe", "Skip"),
    "protocol": ("Request",),
    "variants": ("Aim", "Edit", "Variant"),
    "vendors": ("Vendor",),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `jevoss --help` does not wait for numpy and the HTTP client.
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["__version__", *(name for names in _EXPORTS.values() for name in names)]
