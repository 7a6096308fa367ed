"""The `[project]` table of `jevoss.toml`: the data, target and goals that a command uses when it is not given any.

The modules of this package are imported only once there is a project.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jevoss.errors import InputError
from jevoss.settings import Settings
from jevoss.targets.config import PROJECT, load_config

Project = Mapping[str, Any]
"""Checked values, by the names of their options."""

NAMES_A_TARGET = ("target", "endpoint", "backend")
FITTING = ("tune", "calibrate")
WITHOUT_DATA = ("ask", "serve")


class Applied(NamedTuple):
    suite: Any
    settings: Settings
    taken: Project
    """What came from the file."""


def load_project() -> Project:
    if not (table := load_config().project):
        return {}
    from jevoss.api.project.reading import checked_project

    return checked_project(table)


def with_project(command: str, suite: Any, settings: Settings) -> Applied:
    """`suite` is None when none was given. The command line and the Python functions follow the same rules."""
    project = load_project()
    if suite is None and "suite" not in project and command not in WITHOUT_DATA:
        if command in FITTING:
            raise InputError(f'{command} needs labelled data or a saved run. Name it, or set "suite" in {PROJECT}.')
        from jevoss.api.preparing import DEFAULT_SUITE

        suite = DEFAULT_SUITE
    if not project:
        return Applied(suite, settings, {})
    from jevoss.api.project.applying import apply_project

    return apply_project(project, command, suite, settings)
