"""A report on stdout and in files, and the exit code that it earns."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import typer

from jevoss.cli.findings import save_findings
from jevoss.cli.messages import say, writing_to
from jevoss.reports import files
from jevoss.targets.config import load_config

if TYPE_CHECKING:
    from jevoss.api.report import Report

GATE_FAILED = 1
INCOMPLETE = 3
INTERRUPTED = 130
_INPUTS = ("questions", "rows", "attacks", "filler", "calibration")


def check_outputs(options: Mapping[str, Any], *inputs: str) -> None:
    """Before any work: each `--out` has a known format, can be written, and is none of the files being read."""
    for path in options.get("out") or ():
        files.renderer(path)
        files.check_destination(path, [*inputs, *map(options.get, _INPUTS)])


def gates_for(command: str, options: Mapping[str, Any]) -> list[str]:
    """Those of `jevoss.toml`, then those of `--require`."""
    return [*load_config().require(command), *(options.get("require") or ())]


def deliver(report: "Report", options: Mapping[str, Any]) -> None:
    if options.get("no_text"):
        report = report.without_text()
    # Files first: a reader that closes the pipe early must not cost them.
    for path in options.get("out") or ():
        report.save(path)
    saved = save_findings(report, options["findings"]) if options.get("findings") else []
    if options.get("json"):
        from jevoss.reports.layouts import gate_sentences
        from jevoss.reports.strict_json import dumps

        with writing_to(sys.stdout):
            sys.stdout.write(dumps(report.data))
        say(*(str(line) for line in gate_sentences(report.result) if line.tone == "bad"))
    else:
        from jevoss.reports import layouts, terminal

        with writing_to(sys.stdout):
            terminal.show(layouts.lay_out(report.result))
    say(*(f"Wrote {path}" for path in options.get("out") or ()), *saved)


def leave(report: "Report", interrupted: bool = False) -> None:
    raise typer.Exit(
        INTERRUPTED if interrupted else INCOMPLETE if not report.complete else 0 if report.passed else GATE_FAILED
    )
