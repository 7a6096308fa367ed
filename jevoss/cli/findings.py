"""`--findings`, and replaying a finding with `ask`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jevoss.errors import InputError
from jevoss.reports.figures import count
from jevoss.runs.command import asking, shell_line
from jevoss.runs.log import Run, is_run
from jevoss.suites.request import is_json

if TYPE_CHECKING:
    from jevoss.api.report import Report
    from jevoss.results.probe import Finding

_EXAMPLE = '{"state": "Refund me", "questions": {"q": {"type": "noul", "instructions": "Is this about billing?"}}}'


def save_findings(report: "Report", path: Path) -> list[str]:
    """Write the file, and return what there is to say about it."""
    suite = report.save_findings(path)
    left_out = ", ".join(f"{number:,} {reason}" for reason, number in suite.left_out.items())
    left_out = left_out and f" Left out: {left_out}."
    if suite.gate is None:
        return [f"No finding can be used as a test, so {path} was not written.{left_out}"]
    words = ("eval", path, "--require", suite.gate)
    command = asking(Run(report["run"]).header, *words) or shell_line("jevoss", *words)
    return [
        f"Wrote {count(len(suite.items), 'finding')} to {path}.{left_out}",
        "Test with them, but do not train on them: that can make a model much easier to fool in other ways.",
        f"This passes once all are right: {command}",
    ]


def to_ask(
    request: str, finding: str | None, baseline: bool, sure: float | None
) -> tuple[str | dict[str, Any], "Finding | None"]:
    """What `ask` is to send, and the finding whose changed request that is."""
    if finding is not None:
        from jevoss.api.report import load_run

        case = (report := load_run(request, sure=sure)).finding(finding)
        shown: dict[str, Any] = (case["shrunk"] or case)["baseline_request" if baseline else "request"]
        findings: list[Finding] = getattr(report.result, "findings", [])
        return shown, None if baseline else next(each for each in findings if each.id == finding)
    if baseline:
        raise InputError("--baseline goes with a run's folder and --finding ID.")
    if os.path.isdir(request) and is_run(Path(request)):  # noqa: PTH112 (never raises, even for JSON text)
        raise InputError(f"{request} is a saved run. Name one of its findings with --finding ID.")
    if " " in request and not (is_json(request) or os.path.exists(request) or Path(request).suffix == ".json"):  # noqa: PTH110
        raise InputError(f"That is neither a file nor JSON. A request holds the text and its questions:\n  {_EXAMPLE}")
    return request, None
