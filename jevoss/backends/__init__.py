"""One module a wire dialect, and the modes that wrap any of them."""

from jevoss.backends.base import Backend
from jevoss.registry import Registry

BACKENDS: Registry[type[Backend]] = Registry(
    "backend",
    {
        "systemone": "jevoss.backends.systemone:SystemOne",
        "local": "jevoss.backends.local:Local",
    },
)
