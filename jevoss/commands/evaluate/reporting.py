"""A run's report, with the commands that repeat the run, check each remedy and replay each finding."""

import dataclasses
from pkgutil import resolve_name
from typing import TypeVar, cast

from msgspec import UNSET
from msgspec.structs import replace

from jevoss.analysis.run_reader import logged_actions, read_table
from jevoss.commands.evaluate.analysis import summarise_run
from jevoss.report.outputs import files_read
from jevoss.report.report import Report
from jevoss.results.fit import FitResult
from jevoss.results.messages import Message
from jevoss.results.probe import Advice, Remedy
from jevoss.results.run import RunResult
from jevoss.runs.command import command_line, following, repeat, target_options
from jevoss.runs.log import Run
from jevoss.runs.records import Header

R = TypeVar("R", RunResult, FitResult)


def report_of(run: Run) -> Report:
    table, header = read_table(run), run.header
    if header.tuning and (tuning := resolve_name("jevoss.commands.tune.analysis:saved_report")(run, table)):
        return cast("Report", tuning)
    if header.log and table.acted is None:
        table = dataclasses.replace(table, acted=logged_actions(run, table.decisions, throughout=True))
    return Report(with_commands(summarise_run(run, table), header), {header.target.name: table}, files_read(header))


def with_commands(result: R, header: Header) -> R:
    """They stay None for a decisions file, and for a target that no command line can name."""
    if (path := result.run) is None:
        return result
    result = replace(result, settings=replace(result.settings, command=repeat(header, path)))
    if not (isinstance(result, RunResult) and header.repeatable):
        return result
    if result.try_tune:
        result = replace(result, try_tune=replace(result.try_tune, command=following(header, path, "tune")))
    if result.findings is not UNSET:
        # One request needs neither a rate nor a price.
        target = target_options(header) | {"rate": None, "price": None}
        findings = [replace(f, replay=command_line("ask", path, finding=f.id, **target)) for f in result.findings]
        result = replace(result, findings=findings, replay=command_line("ask", path, **target))
    if result.probes:
        probes = {
            name: replace(probe, remedy=_with_check(probe.remedy, header, path)) if probe.remedy else probe
            for name, probe in result.probes.items()
        }
        result = replace(result, probes=probes)
    return result


def _with_check(remedy: Remedy, header: Header, path: str) -> Remedy:
    if (check := remedy.check) is None:
        return remedy
    text = Message(Advice.WITH_LEAD, text=remedy.text, lead=check.lead) if check.lead else remedy.text
    return replace(remedy, text=text, command=following(header, path, check.command, **check.changes))
