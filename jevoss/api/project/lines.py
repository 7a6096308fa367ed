"""A project as TOML: the lines that would remember the options of a run."""

import os
from pathlib import Path
from typing import Any

from jevoss.api.outputs import is_inside
from jevoss.api.project import NAMES_A_TARGET, Project
from jevoss.api.project.reading import checked_project, part_of
from jevoss.api.project.trust import objection_to
from jevoss.errors import InputError
from jevoss.runs.command import short_path
from jevoss.runs.runner import Runner
from jevoss.settings import OPTIONS, Settings
from jevoss.targets.config import PROJECT_KEYS


def project_lines(runner: Runner, settings: Settings, policy: str, encoding: str) -> list[str]:
    """No lines if there is nothing to remember but the data's name, or if no file could hold the options."""
    if (source := runner.header.source) is None:
        return []
    # The header's values hold no key, and no state of a request.
    given = {name: getattr(source, name) for name in part_of(settings.explicit(), "data")}
    given |= part_of(runner.header.settings.explicit(), "target") | part_of(settings.explicit(), "goal")
    values = {
        name: short_path(value) if OPTIONS[name].reads else value
        for name in PROJECT_KEYS
        if (value := given.get(name)) is not None
    }
    data, target = {"suite": short_path(source.name)} | part_of(values, "data"), part_of(values, "target")
    objection = _why_not_saved(runner, settings, data)
    project = data | ({} if objection else target) | part_of(values, "goal")
    if len(project) == 1 or (os.path.isabs(source.name) and not Path(source.name).is_file()):  # noqa: PTH117
        return []
    if not (runner.target.calibration or runner.target.fallback) and is_inside(policy):
        project["policy"] = short_path(os.path.realpath(policy))
    try:
        checked_project({name: list(value) if isinstance(value, tuple) else value for name, value in project.items()})
        lines = [f"{name} = {as_toml(name, value, encoding)}" for name, value in project.items()]
    except (InputError, UnicodeError):
        return []
    note = [f"# The target is left out, since {objection}."] if objection and target.keys() & NAMES_A_TARGET else []
    return ["[project]", *lines, *note]


def _why_not_saved(runner: Runner, settings: Settings, data: Project) -> str | None:
    if any(link.function for link in runner.target.chain()):
        return "a file may not run code"
    if settings.api_key or runner.target.needs_endpoint:
        return "a file may not hold its key"
    return objection_to(runner.target, data)


def as_toml(name: str, value: Any, encoding: str = "utf-8") -> str:
    """What `encoding` cannot show is escaped. Raises `UnicodeError` for a file's name that is not text."""
    if isinstance(value, tuple):
        items = ", ".join(as_toml(name, each, encoding) for each in value)
        # A lone text would be split at its commas and trimmed, as on the command line.
        return items if len(value) == 1 and OPTIONS[name].split([value[0]]) == [value[0]] else f"[{items}]"
    if not isinstance(value, str):
        return str(value).lower()
    return f'"{"".join(_escaped(character, encoding) for character in value.encode().decode())}"'


def _escaped(character: str, encoding: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable() and character.encode(encoding, "ignore"):
        return character
    return {"\n": "\\n", "\t": "\\t"}.get(character, f"\\U{ord(character):08X}")
