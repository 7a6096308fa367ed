"""The commands that follow a run. In a project, they leave out what `jevoss.toml` says."""

from itertools import count
from pathlib import Path
from typing import Any

from jevoss.api.project import NAMES_A_TARGET, Project, load_project
from jevoss.errors import InputError
from jevoss.runs.command import flags, shell_line, short_path
from jevoss.runs.labels import LABELS
from jevoss.runs.log import ITEMS, Run, is_run
from jevoss.settings import OPTIONS, Settings
from jevoss.settings.data import DataSettings
from jevoss.settings.definitions import PROBE_LIMIT

DEFAULT_FILES = {"tune": "policy.json", "calibrate": "calibration.json"}
_SAMPLE = ("limit", "seed")
_SHEET = Path("sheet.csv")


class Commands:
    def __init__(self, run: str, settings: Settings) -> None:
        self.path, self.header, self.settings = short_path(run), Run(run).header, settings
        self.written = next((path for path in settings.out if Path(path).suffix.lower() == ".json"), None)

    def on_run(self, command: str, **options: Any) -> str:
        """A command that takes the run's folder."""
        if command == "resume":
            from jevoss.targets.functions import names_function

            saved = self.header.settings
            options["target"] = next(filter(names_function, (saved.target, saved.fallback)), None)
        return shell_line("jevoss", command, self.path, *flags(self._with_output(command, options)))

    def asking(self, command: str, **changes: Any) -> str | None:
        """A command for the run's data and model. None if no command line can name them."""
        header, source = self.header, self.header.source
        if header.log or not header.repeatable:
            return None
        # Labels from a sheet are in the run, and not in its data file.
        is_relabelled = command != "serve" and Path(self.path, LABELS).exists()
        data = {} if is_relabelled else {name: getattr(source, name, None) for name in DataSettings.__struct_fields__}
        options = {name: value for name, value in (data | self._saved_options(command)).items() if value is not None}
        options = {name: value for name, value in options.items() if OPTIONS[name].is_for(command)} | changes
        suite = [] if command == "serve" else [short_path(source.name if source else str(Path(self.path, ITEMS)))]
        if is_relabelled or (suite and is_run(Path(suite[0]))):
            # A fit takes a saved run's answers as they are, unless the command names the model.
            suite = [self.path] if is_relabelled else suite
            if not options.keys() & NAMES_A_TARGET:
                options["endpoint"] = header.target.endpoint
        elif project := readable_project():
            suite, options = self._without(project, command, suite, options)
        return shell_line("jevoss", command, *suite, *flags(self._with_output(command, options)))

    def default_file(self, command: str) -> str:
        """Where `tune` or `calibrate` writes when it has no --out."""
        from jevoss.api.project.applying import comes_from_project_data

        project, source = readable_project(), self.header.source
        is_ours = source is not None and comes_from_project_data(source.name, project)
        is_remembered = command == "tune" and "policy" in project and is_ours
        return str(project["policy"]) if is_remembered else DEFAULT_FILES[command]

    def project_policy(self) -> str | None:
        """The project's policy file, if it was made for this run's data and model, and the run did not apply it."""
        header, project = self.header, readable_project()
        if not project or header.policy or header.target.calibration or header.target.fallback:
            return None
        from jevoss.api.project.applying import comes_from_project_data, is_made_for
        from jevoss.policy.deciding import Policy
        from jevoss.policy.reading import policy_at

        if header.source is None or not comes_from_project_data(header.source.name, project):
            return None
        content = policy_at(Path(path := self.default_file("tune")))
        if content is None or not is_made_for(content, header.target):
            return None
        return path if Policy(content).covered(Run(self.path).compact_items[0].request()) else None

    def _saved_options(self, command: str) -> dict[str, Any]:
        header = self.header
        options = header.settings.explicit() | (header.tuning.options.explicit() if header.tuning else {})
        limit = options.get("limit")
        if limit == _default_limit(header.command):
            limit = None
        if command != header.command:
            options = {key: value for key, value in options.items() if OPTIONS[key].is_for("serve") or key in _SAMPLE}
            # Probes and attacks send many requests for each item, so their sample never grows unasked.
            if _default_limit(command) and not 0 < (limit or 0) < PROBE_LIMIT:
                limit = None
        return options | {"limit": limit}

    def _with_output(self, command: str, options: dict[str, Any]) -> dict[str, Any]:
        """The command keeps --no-text, and replaces no file that was there before."""
        if self.settings.no_text and command not in ("serve", "label", "drift"):
            options = options | {"no_text": True}
        if command == "label":
            return options | new_sheet()
        if command not in DEFAULT_FILES:
            return options
        default = Path(self.default_file(command))
        if "out" in options:
            return options | {"out": None if Path(options["out"] or default) == default else options["out"]}
        if default.exists() and (
            str(default) != readable_project().get("policy") or _has_other_goals(default, options)
        ):
            return options | {"out": free_name(default)}
        return options

    def _has_data_of(self, project: Project) -> bool:
        from jevoss.api.project.applying import is_project_data

        return self.header.source is not None and is_project_data(self.header.source.name, project)

    def _without(
        self, project: Project, command: str, suite: list[str], options: dict[str, Any]
    ) -> tuple[list[str], dict[str, Any]]:
        """The suite and options, less those that the command takes from the project."""
        from jevoss.api.project.reading import part_of

        def is_same(name: str) -> bool:
            return [*flags({name: options.get(name)})] == [*flags({name: project[name]})]

        known = []
        if self._has_data_of(project):
            suite, known = [], [*filter(is_same, part_of(project, "data", "goal").keys() - {"suite"})]
        target = {name: value for name, value in part_of(project, "target").items() if OPTIONS[name].is_for(command)}
        names_target = bool(options.keys() & NAMES_A_TARGET)
        if all(map(is_same, target)) and (target.keys() & NAMES_A_TARGET or not names_target):
            if is_trusted(target, project):
                known += [*target, *["policy"] * (command == "serve" and "policy" in project and is_same("policy"))]
        elif not names_target and target.keys() & NAMES_A_TARGET:
            # The run asked the default address, which the project's target would replace.
            options = options | {"endpoint": self.header.target.endpoint}
        return suite, {name: value for name, value in options.items() if name not in known}


def _has_other_goals(policy: Path, options: dict[str, Any]) -> bool:
    """Whether a fit would refuse to replace the project's policy, for want of its goals."""
    from jevoss.api.fit_goals import goals_in

    return bool(goals_in(policy) - {*readable_project(), *(name for name, value in options.items() if value)})


def _default_limit(command: str) -> int:
    return PROBE_LIMIT if command in ("probe", "attack") else 0


def new_sheet() -> dict[str, str]:
    """The option that keeps `label` from an earlier sheet."""
    return {"out": free_name(_SHEET)} if _SHEET.exists() else {}


def free_name(path: Path) -> str:
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return str(next(name for name in names if not name.exists()))


def readable_project() -> Project:
    try:
        return load_project()
    except InputError:  # A saved run is reported even when the file has a mistake.
        return {}


def is_trusted(target: Project, project: Project) -> bool:
    from jevoss.api.project.applying import checked_target
    from jevoss.api.project.reading import part_of

    try:
        checked_target(target, part_of(project, "data"), Settings())
    except InputError:
        return False
    return True
