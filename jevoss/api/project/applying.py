"""Which parts of the project a command takes."""

import os
from pathlib import Path
from typing import Any

from jevoss.api.corrections import data_behind
from jevoss.api.project import FITTING, NAMES_A_TARGET, WITHOUT_DATA, Applied, Project
from jevoss.api.project.reading import masked, names_file, part_of
from jevoss.api.project.trust import objection_to
from jevoss.api.targeting import resolve_target
from jevoss.backends import FUNCTION_BACKEND
from jevoss.errors import InputError, brief
from jevoss.policy.reading import PolicyContent, read_policy
from jevoss.runs.command import flags, shell_line
from jevoss.runs.log import Run, is_run
from jevoss.settings import OPTIONS, Settings
from jevoss.suites.catalog import builtin_manifests
from jevoss.target import Target
from jevoss.targets import resolve
from jevoss.targets.config import FILE, PROJECT

# An option that is given also replaces those of the file that it cannot be used with.
_REPLACES = {
    "questions": ("question", "options"),
    "question": ("questions",),
    "options": ("questions",),
    "policy": ("calibration", "fallback"),
    "calibration": ("policy",),
    "fallback": ("policy",),
}


def apply_project(project: Project, command: str, suite: Any, settings: Settings) -> Applied:
    taken = {} if command in WITHOUT_DATA else data_for(command, suite, settings, project)
    suite, names_target = taken.get("suite", suite), bool(settings.explicit(*NAMES_A_TARGET))
    check_files(taken)
    if command in FITTING and (run := _saved_run(suite)):
        is_ours = comes_from_project_data(str(run.path.resolve()), project)
        taken |= _not_given(command, part_of(project, "goal"), settings) if is_ours else {}
    elif not names_target and (target := _not_given(command, part_of(project, "target"), settings)):
        checked_target(target, taken, settings)
        taken |= target
    merged = settings.updated(**{name: value for name, value in taken.items() if name != "suite"})
    # Only `serve` applies the policy unasked. The other commands measure the model, whether it has been tuned or not.
    replaced = names_target and project.keys() & NAMES_A_TARGET
    if command == "serve" and not replaced and (policy := _not_given(command, part_of(project, "policy"), settings)):
        _check_policy(policy["policy"], merged, project)
        taken, merged = taken | policy, merged.updated(**policy)
    return Applied(suite, merged, taken)


def data_for(command: str, suite: Any, settings: Settings, project: Project) -> dict[str, Any]:
    """The columns, question and goals hold only for the data that the file names."""
    if "suite" not in project or not (suite is None or is_project_data(suite, project)):
        return {}
    options = _not_given(command, part_of(project, "data", "goal"), settings)
    options.pop("suite", None)
    return {"suite": project["suite"]} | options if suite is None else options


def is_project_data(suite: Any, project: Project) -> bool:
    if "suite" not in project or not isinstance(suite, str | os.PathLike):
        return False
    names = os.fspath(suite), project["suite"]
    if any(name in builtin_manifests() for name in names):
        return bool(names[0] == names[1])
    return all(map(os.path.exists, names)) and Path(names[0]).samefile(names[1])


def comes_from_project_data(suite: str | None, project: Project) -> bool:
    """Also true of a saved run of that data, which stands in for it once it has labels of its own."""
    return suite is not None and is_project_data(data_behind(suite), project)


def _saved_run(suite: Any) -> Run | None:
    from jevoss.api.report import Report

    path = suite.data.get("run") if isinstance(suite, Report) else suite
    return Run(Path(path)) if isinstance(path, str | os.PathLike) and is_run(Path(path)) else None


def _not_given(command: str, values: Project, settings: Settings) -> dict[str, Any]:
    replaced = {name for given in settings.given for name in (given, *_REPLACES.get(given, ()))}
    return {name: value for name, value in values.items() if OPTIONS[name].is_for(command) and name not in replaced}


def checked_target(values: Project, data: Project, settings: Settings) -> Target:
    """The target that the file's `values` name, if a file may choose it."""
    check_files(values)
    options: dict[str, Any] = {**values, **settings.explicit("model", "mode", "samples", "reasoning", "price")}
    try:
        target = resolve(options.pop("target", None), **options)
    except InputError as error:
        raise InputError(f"With the target in {PROJECT}: {error}") from None
    objection = objection_to(target, data, price_given="price" in settings.given)
    if settings.api_key and values.keys() & NAMES_A_TARGET:
        objection = "it would get the key that you gave"
    if objection:
        naming = {} if values.keys() & NAMES_A_TARGET else {"backend": target.backend}
        raise InputError(
            f"{FILE} may not choose this target, since {objection}. "
            f"If you trust it, name it yourself by adding: {shell_line(*flags(naming | masked(values)))}"
        )
    return target


def check_files(taken: Project) -> None:
    for name, value in taken.items():
        is_file = value not in builtin_manifests() if name == "suite" else names_file(name, value)
        if is_file and not os.path.exists(value):  # noqa: PTH110 (never raises)
            raise InputError(f'In {PROJECT}, {name} is "{brief(value, 200)}", and there is no such file.')


def is_made_for(policy: PolicyContent, target: Target) -> bool:
    fitted = policy.target
    other_function = target.backend == FUNCTION_BACKEND and fitted.name != target.name
    return not other_function and (fitted.endpoint, fitted.model) == (target.endpoint, target.model)


def _check_policy(path: str, settings: Settings, project: Project) -> None:
    """Its guarantees hold for one model, and the project's target may have changed since it was tuned."""
    if not Path(path).exists():
        alone = shell_line("jevoss", "serve", *flags(masked(part_of(project, "target"))))
        raise InputError(
            f'The policy in {PROJECT}, "{brief(path, 200)}", does not exist yet. Run `jevoss tune` to write it.'
            + (f"\nTo serve the model without a policy: {alone}" if project.keys() & NAMES_A_TARGET else "")
        )
    if not is_made_for(content := read_policy(path), resolve_target(settings)):
        fitted = content.target
        raise InputError(
            f'The policy in {PROJECT} was made for another target ("{brief(fitted.name)}", '
            f'with the model "{brief(fitted.model)}"). '
            f"Tune this one first, or use the policy as it is by adding: {shell_line('--policy', path)}"
        )
