"""What `compare` takes from the project."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevoss.api.candidates import split_name
from jevoss.api.project import checked_target, data_for, load_project, tell_taken, with_gates
from jevoss.api.project.reading import part_of
from jevoss.api.report import Report
from jevoss.runs.log import CALLS, HEADER, is_run
from jevoss.settings import NAMES_A_TARGET, Settings


def comparison_with_project(targets: Sequence[Any], settings: Settings) -> tuple[list[Any], Settings]:
    """Live targets get the project's data, unless a saved run supplies it. A lone one meets the project's target.

    The later of the two goes last, as gates expect: the project after a saved run, and a live target after the project.
    """
    project, targets = load_project(), list(targets)
    suite = settings.suite
    suite = suite[0] if isinstance(suite, list | tuple) and len(suite) == 1 else suite
    paths = [path for path in map(_path_of, targets) if path] if project else []
    is_table = isinstance(suite, list | tuple) or any(path.is_dir() and not is_run(path) for path in paths)
    adds_target = len(targets) == 1 and not is_table and bool(project.keys() & NAMES_A_TARGET)
    adds_target &= not (paths and settings.policy)  # The policy is what the run is compared with.
    has_template = suite is None and any(path.is_dir() or path.name in (HEADER, CALLS) for path in paths)
    taken = {}
    if (adds_target or len(paths) < len(targets)) and not has_template:
        taken = data_for("compare", suite, settings, project)
    options = taken | ({"suite": [taken["suite"]]} if "suite" in taken else {})
    if adds_target:
        target = checked_target(values := part_of(project, "target"), taken, settings)
        # A name keeps its key and headers in the command that repeats the run.
        targets.insert(len(paths), values["target"] if values.keys() == {"target"} else target)
        taken |= values
    tell_taken(taken)
    return targets, with_gates("compare", settings.updated(**options))


def _path_of(target: Any) -> Path | None:
    """That of a saved run, a folder of runs or a decisions file."""
    if isinstance(target, Report):
        return Path(target.data.get("run") or "")
    path = split_name(target)[1] if isinstance(target, str) else target
    return Path(path) if isinstance(path, str | os.PathLike) and os.path.exists(path) else None  # noqa: PTH110
