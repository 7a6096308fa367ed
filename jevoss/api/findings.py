"""Findings outside their report: the file that they are saved to, and the request that replays one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jevoss.errors import InputError
from jevoss.reports import files


def check_findings_file(path: Path, inputs: Iterable[str | None] = ()) -> None:
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"Findings are saved as JSON Lines, so the name {path} must end in .jsonl.")
    files.check_destination(path, inputs)


def request_of(run: str, finding: str, *, baseline: bool = False, sure: float | None = None) -> dict[str, Any]:
    """The changed request of a saved run's finding, or its baseline; the shrunk one where there is one."""
    from jevoss.api.report import load_run

    found = load_run(run, sure=sure).finding(finding)
    request: dict[str, Any] = (found["shrunk"] or found)["baseline_request" if baseline else "request"]
    return request
