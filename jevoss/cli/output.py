"""A report on stdout and in files, and the exit code that it earns."""

import os
import sys
from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from jevoss.api.outputs import NewFit, check_output, files_read
from jevoss.cli.findings import save_findings
from jevoss.cli.messages import say, writing_to
from jevoss.errors import InputError
from jevoss.reports import files
from jevoss.results.next_step import NextStep
from jevoss.runs.records import Header
from jevoss.settings import Settings
from jevoss.targets.config import load_config

if TYPE_CHECKING:
    from jevoss.api.report import Report

GATE_FAILED = 1
INCOMPLETE = 3
INTERRUPTED = 130


def check_outputs(
    settings: Settings,
    runs: Sequence[Header] = (),
    inputs: Iterable[str] = (),
    fit: NewFit | None = None,
) -> None:
    """Before any request: each output has a known format, can be written, and would destroy nothing."""
    protected = [*inputs, *settings.files, *(path for header in runs for path in files_read(header))]
    for path in settings.out:
        files.renderer(Path(path))
        check_output(Path(path), protected, run=settings.run, fit=fit)
    if settings.with_text and settings.no_text:
        raise InputError("--with-text writes the states, which --no-text forbids. Give one of them.")
    if settings.with_text and not any(map(files.is_csv, settings.out)):
        raise InputError("--with-text adds each case's text to a .csv report. Name one, as in --out answers.csv")
    if settings.findings is None:
        return
    if runs and runs[0].kind == "eval":
        raise InputError("--findings saves the findings of probes, and this run has none. Use `jevoss probe`.")
    if settings.no_text:
        raise InputError("--findings writes the states of the findings, which --no-text forbids. Give one of them.")
    if os.path.realpath(settings.findings) in map(os.path.realpath, settings.out):
        raise InputError(f"--findings and --out both name {settings.findings}. Give each a file of its own.")
    check_output(Path(settings.findings), protected, run=settings.run, findings=True)


def with_gates(command: str, settings: Settings) -> Settings:
    """The gates of `jevoss.toml` go before those of `--require`."""
    return settings.updated(require=(*load_config().require(command), *settings.require))


def deliver(report: "Report", settings: Settings) -> NextStep | None:
    """Returns the next step for `leave` to print, since the command may have more to say before it."""
    from jevoss.api.next_step import with_next_step

    report = copy(report)
    report.result, step = with_next_step(report.result, settings), None
    if settings.no_text:
        report = report.without_text()
    # Files first: a reader that closes the pipe early must not cost them.
    for path in settings.out:
        report.save(path, with_text=settings.with_text and files.is_csv(path))
    saved = save_findings(report, Path(settings.findings)) if settings.findings else []
    if settings.json:
        from jevoss.reports.layouts import gate_sentences
        from jevoss.reports.strict_json import dumps

        with writing_to(sys.stdout):
            sys.stdout.write(dumps(report.data))
        say(*(str(line) for line in gate_sentences(report.result) if line.tone == "bad"))
    else:
        from jevoss.reports import layouts, terminal

        document = layouts.lay_out(report.result)
        step, document.next_step = document.next_step, None
        with writing_to(sys.stdout):
            terminal.show(document)
    say(*(f"Wrote {path}" for path in settings.out), *saved)
    return step


def show_next_step(step: NextStep | None) -> None:
    if step:
        from jevoss.reports import terminal

        with writing_to(sys.stdout):
            terminal.show_next_step(step)


def leave(report: "Report", step: NextStep | None, interrupted: bool = False) -> None:
    show_next_step(step)
    raise typer.Exit(
        INTERRUPTED if interrupted else INCOMPLETE if not report.complete else 0 if report.passed else GATE_FAILED
    )
