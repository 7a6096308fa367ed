"""The commands that follow a run, as a next step prints them."""

from pathlib import Path
from typing import Any

from jevoss.api.outputs import free_name
from jevoss.api.project import is_made_for, load_project, policy_file, project_digest
from jevoss.api.project.reading import Project
from jevoss.policy.deciding import Policy
from jevoss.policy.reading import policy_at
from jevoss.runs.command import command_line, following, short_path
from jevoss.runs.log import Run
from jevoss.settings import Settings
from jevoss.targets.specs import names_function

CALIBRATION_FILE = "calibration.json"
SHEET_FILE = "sheet.csv"


class Commands:
    def __init__(self, run: str, settings: Settings) -> None:
        """`settings` are those of the command that shows the report."""
        self.path, self.header, self.settings = short_path(run), Run(run).header, settings
        self.project: Project = {}
        """Empty unless the run was made under today's `jevoss.toml`."""
        if self.header.invocation.project == project_digest():
            self.project = load_project()
        self._from_project = self.header.invocation.options.from_project if self.project else ()

    def on_run(self, command: str, **options: Any) -> str:
        """A command that takes the run's folder."""
        if command == "resume":
            saved = self.header.settings
            options["target"] = next(filter(names_function, (saved.target, saved.fallback)), None)
        return command_line(command, self.path, **self._with_output(command, options))

    def asking(self, command: str, **changes: Any) -> str | None:
        """A command for the run's data and model. None if no command line can name them."""
        if command == "serve" and self._has_project_target() and changes.get("policy") == self.project.get("policy"):
            changes["policy"] = None
        return following(self.header, self.path, command, self._from_project, **self._with_output(command, changes))

    def default_file(self, command: str) -> str:
        """Where a command writes when it has no --out."""
        if command == "tune":
            return policy_file(self.path)
        return CALIBRATION_FILE if command == "calibrate" else SHEET_FILE

    def project_policy(self) -> str | None:
        """The project's policy file, if it was made for this run's questions and model, and the run lacked it."""
        header = self.header
        if not self.project or header.policy or header.target.calibration or header.target.fallback:
            return None
        content = policy_at(Path(path := self.default_file("tune")))
        if content is None or not is_made_for(content, header.target):
            return None
        return path if Policy(content).covered(Run(self.path).compact_items[0].request()) else None

    def _has_project_target(self) -> bool:
        return all(
            name in self._from_project for name in self.header.settings.explicit("target", "endpoint", "backend")
        )

    def _with_output(self, command: str, options: dict[str, Any]) -> dict[str, Any]:
        """The command keeps --no-text. Unless it is given an `out`, it replaces no file that was there before."""
        if self.settings.no_text and command not in ("serve", "label", "drift"):
            options = options | {"no_text": True}
        if command not in ("tune", "calibrate", "label"):
            return options
        default = self.default_file(command)
        out = options.get("out") or free_name(default)
        return options | {"out": None if Path(out) == Path(default) else out}
