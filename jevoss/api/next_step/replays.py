"""Naming today's model in the command that replays a log."""

from pathlib import Path
from typing import Any

from msgspec.json import encode

from jevoss.api.next_step.commands import is_trusted, readable_project
from jevoss.api.project import NAMES_A_TARGET, Project
from jevoss.api.project.applying import checked_target
from jevoss.api.project.reading import masked, part_of
from jevoss.policy.reading import policy_at
from jevoss.runs.command import flags, short_path
from jevoss.runs.records import Header
from jevoss.settings import Settings

_UNKNOWN = ["TARGET"]


def todays_target(latest: Header, decided: bool) -> list[str]:
    """The words after `compare RUN`: the model that a run asked, or for a log the project's.

    `decided` says that the replies went through a policy that the run lacks. Without its policy, the same model would
    seem to have changed.
    """
    if latest.log:
        project = readable_project()
        options, policy = part_of(project, "target"), project.get("policy")
        if not _could_have_answered(options, project, latest):
            return _UNKNOWN
    else:  # Its server applies any policy that it lacks.
        options, policy, decided = part_of(latest.settings.explicit(), "target"), latest.settings.policy, False
    needs_policy = decided or latest.policy is not None
    if (name := _name(options)) is None or (needs_policy and not _is_policy_of(policy, latest)):
        return _UNKNOWN
    rest = {key: value for key, value in options.items() if key not in NAMES_A_TARGET}
    return [name, *flags(rest | {"policy": short_path(str(policy)) if needs_policy else None})]


def _could_have_answered(options: Project, project: Project, log: Header) -> bool:
    """A printed command counts as the user's own choice, so it names only a target that the file may choose."""
    if options != masked(options) or not is_trusted(options, project):
        return False
    if log.log and log.log.origin == "import":
        return True
    target = checked_target(options, {}, Settings()).public()
    return all(getattr(target, key) == getattr(log.target, key) for key in ("backend", "endpoint", "model", "mode"))


def _is_policy_of(path: object, run: Header) -> bool:
    saved, applied = policy_at(Path(path)) if isinstance(path, str) else None, run.load_policy()
    return saved is not None and (applied is None or encode(saved.policy) == encode(applied.content.policy))


def _name(options: dict[str, Any]) -> str | None:
    """None if it takes more than one word."""
    named = {key: options[key] for key in NAMES_A_TARGET if options.get(key)}
    if len(named) != 1 or named.get("backend", "local") != "local":
        return None
    return str(next(iter(named.values())))
