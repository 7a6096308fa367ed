"""Findings outside their report: the file that they are saved to, and the request that replays one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jevoss.errors import InputError
from jevoss.reports import files


def check_findings_file(path: Path, inputs: Iterable[str | None] = ()) -> None:
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"Findings are saved as JSON Lines, so the name {path} must end in .jsonl.")
    files.check_destination(path, inputs)


def request_of(finding: Mapping[str, Any], *, baseline: bool = False) -> dict[str, Any]:
    """A finding's changed request, or its baseline; the shrunk one where there is one."""
    request: dict[str, Any] = (finding["shrunk"] or finding)["baseline_request" if baseline else "request"]
    return request
