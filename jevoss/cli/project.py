"""What the command line says about the project: what it took from `jevoss.toml`, and the lines to save there."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jevoss.api.project import NAMES_A_TARGET, Project, load_project, with_project
from jevoss.cli.messages import say
from jevoss.errors import brief
from jevoss.settings import OPTIONS, Settings
from jevoss.targets.config import FILE, load_config

if TYPE_CHECKING:
    from jevoss.runs.runner import Runner

POLICY_FILE = "policy.json"


def from_project(command: str, suite: str | None, settings: Settings) -> tuple[str, Settings]:
    """The suite and settings, with what the project adds to them."""
    # Another target may be a server that applies the policy itself.
    is_ours = not settings.explicit(*NAMES_A_TARGET)
    suite, settings, taken = with_project(command, suite, settings)
    project = load_project()
    if command == "tune" and not json_outputs(settings) and policy_file(suite) == project.get("policy"):
        taken = {**taken, "policy": project["policy"]}
    _say_taken(command, taken)
    policy = project.get("policy", POLICY_FILE)
    if project and is_ours and OPTIONS["policy"].is_for(command) and settings.policy is None and Path(policy).is_file():
        from jevoss.runs.command import shell_line

        say(f"This is the model without the policy. To apply the policy, add: {shell_line('--policy', policy)}")
    return str(suite), settings


def comparison_from_project(targets: Sequence[str], settings: Settings) -> tuple[list[Any], Settings]:
    from jevoss.api.project.comparing import comparison_with_project

    specs, applied = comparison_with_project(targets, settings)
    _say_taken("compare", applied.taken)
    return specs, applied.settings


def _say_taken(command: str, taken: Project) -> None:
    if values := {**taken, **({"require": tuple(gates)} if (gates := load_config().require(command)) else {})}:
        from jevoss.api.project.lines import as_toml
        from jevoss.api.project.reading import masked

        shown = (f"{name} = {brief(as_toml(name, value), 70)}" for name, value in masked(values).items())
        say(f"From {FILE}: {', '.join(shown)}")


def json_outputs(settings: Settings) -> list[str]:
    return [path for path in settings.out if Path(path).suffix.lower() == ".json"]


def policy_file(suite: str | None) -> str:
    """Where `tune` writes by default. The project's file is for the project's data."""
    if "policy" not in (project := load_project()):
        return POLICY_FILE
    from jevoss.api.project.applying import comes_from_project_data

    return str(project["policy"]) if "suite" not in project or comes_from_project_data(suite, project) else POLICY_FILE


def offer_project(runner: "Runner", settings: Settings) -> None:
    """Print the lines that make a project of this run's options, if there is none yet."""
    source = runner.header.source
    # The name of a file is saved as an absolute path, and that of a built-in suite is not.
    has_data = source and (os.path.isabs(source.name) or settings.explicit("question", "questions", "options"))  # noqa: PTH117
    if not has_data or load_config().project is not None:
        return
    from jevoss.api.project.lines import project_lines

    policy = next(iter(json_outputs(settings) if runner.header.tuning else ()), POLICY_FILE)
    if lines := project_lines(runner, settings, policy, sys.stderr.encoding or "utf-8"):
        say("", f"To leave out these options next time, add this to {FILE}:", *lines)
