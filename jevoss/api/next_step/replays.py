"""Naming today's model in the command that replays a log."""

from pathlib import Path
from typing import Any

from msgspec.json import encode

from jevoss.api.project import checked_target, load_project
from jevoss.api.project.reading import masked, part_of
from jevoss.errors import InputError
from jevoss.policy.reading import policy_at
from jevoss.runs.command import flags, short_path
from jevoss.runs.records import Header
from jevoss.settings import Settings
from jevoss.settings.groups import NAMES_A_TARGET

_UNKNOWN = ["TARGET"]


def todays_target(latest: Header, decided: bool) -> list[str]:
    """The words after `compare RUN`: the model that a run asked, or for a log the project's.

    `decided` says that the replies went through a policy that the run lacks. Without its policy, the same model would
    seem to have changed.
    """
    if latest.log:
        try:
            project = load_project()
            options, policy = part_of(project, "target"), project.get("policy")
            # A printed command counts as the user's own choice, so it names only a target that the file may choose.
            target = checked_target(options, part_of(project, "data"), Settings()).public()
        except InputError:
            return _UNKNOWN
        same = all(
            getattr(target, key) == getattr(latest.target, key) for key in ("backend", "endpoint", "model", "mode")
        )
        if options != masked(options) or not (same or latest.log.origin == "import"):
            return _UNKNOWN
    else:  # Its server applies any policy that it lacks.
        options, policy, decided = part_of(latest.settings.explicit(), "target"), latest.settings.policy, False
    needs_policy = decided or latest.policy is not None
    if (name := _name(options)) is None or (needs_policy and not _is_policy_of(policy, latest)):
        return _UNKNOWN
    rest = {key: value for key, value in options.items() if key not in NAMES_A_TARGET}
    return [name, *flags(rest | {"policy": short_path(str(policy)) if needs_policy else None})]


def _is_policy_of(path: object, run: Header) -> bool:
    saved, applied = policy_at(Path(path)) if isinstance(path, str) else None, run.load_policy()
    return saved is not None and (applied is None or encode(saved.policy) == encode(applied.content.policy))


def _name(options: dict[str, Any]) -> str | None:
    """None if it takes more than one word."""
    named = {key: options[key] for key in NAMES_A_TARGET if options.get(key)}
    if len(named) != 1 or named.get("backend", "local") != "local":
        return None
    return str(next(iter(named.values())))
