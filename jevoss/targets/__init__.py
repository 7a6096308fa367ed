"""From names, options, `jevoss.toml` and the environment to a `Target`. Nothing here touches the network."""

from jevoss.backends import backend_of
from jevoss.target import Target, is_loopback
from jevoss.targets.keys import reconnect
from jevoss.targets.resolving import TargetOptions, TargetSpec, known_targets, resolve

__all__ = ["TargetOptions", "TargetSpec", "is_hosted", "known_targets", "reconnect", "resolve"]


def is_hosted(target: Target) -> bool:
    """Whether asking this target, or its fallback, sends data off this machine."""
    return any(
        backend_of(link).hosted or (link.endpoint is not None and not is_loopback(link.endpoint))
        for link in target.chain()
    )
