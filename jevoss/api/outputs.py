"""The one check that every writer makes, so that no output replaces a user's data."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from jevoss.api import corrections
from jevoss.errors import InputError
from jevoss.items import is_finding
from jevoss.policy.calibration import calibration_at
from jevoss.policy.deciding import load_policy
from jevoss.policy.reading import holds_policy
from jevoss.protocol import Question
from jevoss.runs.labels import LABELS, PICKS
from jevoss.runs.log import CALLS, EXTRA, HEADER, ITEMS, is_run
from jevoss.runs.records import Header
from jevoss.runs.shrunk import SHRUNK
from jevoss.runs.tuned import TUNED
from jevoss.text import MAX_TEXT

_DATA = "data that jevoss did not export there"
_RUN_FILES = (HEADER, ITEMS, EXTRA, CALLS, SHRUNK, TUNED, LABELS, PICKS)


class NewFit(NamedTuple):
    """What `tune` or `calibrate` is about to write to a .json output."""

    questions: Mapping[str, Question] | None
    """The original questions of a policy. None for a plain calibration."""
    searched: bool = False
    """Whether wordings were tried for it."""


def files_read(header: Header) -> list[str]:
    """Every file that a run was made from."""
    from jevoss.suites import source_files

    # Format 1 did not list them.
    return [*(header.inputs or (source_files(header.source) if header.source else ())), *header.settings.files]


def is_inside(path: str | Path) -> bool:
    """Whether a file is in the working folder, wherever links lead."""
    return Path(os.path.realpath(path)).is_relative_to(Path.cwd().resolve())


def check_output(
    path: Path,
    inputs: Iterable[str] = (),
    *,
    run: str | None = None,
    findings: bool = False,
    fit: NewFit | None = None,
) -> None:
    """Refuse a place where writing would fail, or would destroy data. `run` is a folder that is about to be made.

    Without a `fit`, a .json output is a report.
    """
    if findings and path.suffix.lower() != ".jsonl":
        raise InputError(f"Findings are saved as JSON Lines, so the name {path} must end in .jsonl.")
    real, new_run = Path(os.path.realpath(path)), None if run is None else Path(os.path.realpath(run))
    if real.name.lower() in _RUN_FILES and (is_run(real.parent) or real.parent == new_run):
        raise InputError(f"Writing {path} would overwrite one of a run's own files. Choose another name.")
    if real.name.lower() == corrections.FILE.name:
        raise InputError(f"Cannot write {path}: jevoss keeps corrected labels under that name. Choose another.")
    if real.is_dir() or real == new_run:
        raise InputError(f"Cannot write {path}: it is a folder.")
    coming = new_run is not None and not real.parent.exists() and new_run.is_relative_to(real.parent)
    if not coming and not (real.parent.is_dir() and os.access(real if real.exists() else real.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only.")
    if not real.is_file():
        return
    if any(os.path.exists(name) and real.samefile(name) for name in inputs):  # noqa: PTH110 (never raises)
        raise InputError(f"Writing {path} would overwrite this command's own data. Choose another name.")
    if not real.stat().st_size:
        return
    suffix = path.suffix.lower()
    held = _held_json(real, fit) if suffix == ".json" else _holds_other_data(real, suffix, findings) and _DATA
    if held:
        raise InputError(
            f"{path} holds {held}, and writing it would lose that. Choose another name, or delete the file first."
        )


def _held_json(path: Path, fit: NewFit | None) -> str | None:
    """What a .json file holds, if that must be kept. A policy took paid requests, so no report replaces it."""
    content = _decoded(path.read_bytes()) if path.stat().st_size < MAX_TEXT else None
    content = _decoded(next(_lines(path))) if content is None else content
    if holds_policy(content):
        return _held_policy(path, content, fit)
    if fit and fit.questions is not None:
        # Other programs have a policy.json too.
        return None if calibration_at(path) else _DATA
    # Items come as an array or as lines, and a request has questions.
    is_data = isinstance(content, list) or (isinstance(content, dict) and {"state", "questions"} & content.keys())
    return _DATA if is_data else None


def _held_policy(path: Path, content: Mapping[str, Any], fit: NewFit | None) -> str | None:
    if fit is None or fit.questions is None:
        if not calibration_at(path):
            return "a policy"
        return "a rule for acting" if fit is None and content.get("rule") else None
    try:
        policy = load_policy(content)
    except InputError:
        return "a policy that this jevoss cannot read"
    if not policy.is_for(fit.questions):
        return "a policy for other questions"
    return "a tuned wording" if policy.is_reworded and not fit.searched else None


def _holds_other_data(path: Path, suffix: str, findings: bool) -> bool:
    """Whether a file is anything but an earlier export of the same kind. Reports for reading are always replaced."""
    if path.suffix.lower() != suffix and path.suffix.lower() in (".csv", ".jsonl"):
        return True  # A link leads to data of another kind.
    if suffix == ".csv":
        from jevoss.reports.spreadsheet import HEADERS

        first = next(_lines(path)).removeprefix("\ufeff".encode())
        return all(first != ",".join(columns).encode() for columns in HEADERS) or _has_edited_labels(path)
    if suffix == ".jsonl":
        return not all(map(_is_finding if findings else _is_decision, map(_decoded, _lines(path))))
    return False


def _has_edited_labels(export: Path) -> bool:
    """Whether someone filled in or corrected `gold`, which then no longer agrees with `right`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    with export.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            return any(
                row.get("gold") and row["right"] != str(int(row["gold"] == row["answer"]))
                for row in csv.DictReader(file)
            )
        except csv.Error:
            return True


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while line := file.readline(MAX_TEXT):
            yield line.strip()


def _decoded(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff".encode()))
    except (ValueError, RecursionError):
        return None


def _is_decision(line: Any) -> bool:
    from jevoss.reports.decisions import KEYS

    return isinstance(line, dict) and tuple(key for key in line if key not in ("group", "weight")) == KEYS


def _is_finding(line: Any) -> bool:
    return isinstance(line, dict) and is_finding(line.get("id"), line.get("tags"))
