"""What every analysis returns."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from jevoss.analysis.evaluation.summary import summarise_run
from jevoss.analysis.logged_actions import logged_actions
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import Table
from jevoss.api.outputs import NewFit, check_output, files_read
from jevoss.api.result_commands import with_commands
from jevoss.errors import InputError, RunError, brief
from jevoss.policy.calibration import calibration_at, flaw_of
from jevoss.policy.file import PolicyFile
from jevoss.policy.goals import Goals
from jevoss.policy.reading import policy_at
from jevoss.reports import files
from jevoss.results import redaction
from jevoss.results.base import to_json
from jevoss.results.gate import GateReason
from jevoss.runs.log import Run
from jevoss.runs.tuned import Tuned, read_tuned
from jevoss.settings import FilePath, Settings, parse_settings

if TYPE_CHECKING:
    import pandas as pd

    from jevoss.analysis.probing.regression_suite import RegressionSuite
    from jevoss.results.kinds import CommandResult


class Report:
    """The result of an eval, probe, calibration or comparison.

    `tables` are each target's answers, and `inputs` the files behind them, which saving must not replace.
    """

    def __init__(
        self,
        result: "CommandResult",
        tables: Mapping[str, Table] | None = None,
        inputs: Sequence[str] = (),
        *,
        redacted: bool = False,
    ) -> None:
        self.result = result
        self._tables, self._inputs, self._redacted = tables or {}, inputs, redacted

    @cached_property
    def data(self) -> dict[str, Any]:
        """The JSON that `--json` prints."""
        data: dict[str, Any] = to_json(self.result)
        return data

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def keys(self) -> list[str]:
        return list(self.data)

    @property
    def complete(self) -> bool:
        """False when the run was cut short, or more than 5% of its requests failed."""
        return self.result.complete

    @property
    def passed(self) -> bool:
        """Whether the run is complete and every gate passed."""
        return self.complete and all(gate.passed for gate in self.result.gates or ())

    def gated(self, gates: str | Sequence[str]) -> "Report":
        """This report with the results of `gates`, such as `accuracy>=0.9`, under "gates"."""
        if not gates and not isinstance(gates, str):
            return self
        from jevoss.analysis.gates import apply_gates, parse_gates

        result = replace(self.result, gates=apply_gates(parse_gates(gates), self.result))
        return Report(result, self._tables, self._inputs, redacted=self._redacted)

    def require(self, *gates: str | Sequence[str]) -> None:
        """Raise a readable `AssertionError` unless the run is complete and passes `gates`, or those it was run with."""
        __tracebackhide__ = True  # pytest then points at the caller
        report = self.gated([gate for part in gates for gate in ([part] if isinstance(part, str) else part)])
        if not report.passed:
            result = report.result
            lines = [f"{gate.gate} failed: {gate.reason}" for gate in result.gates or () if not gate.passed]
            if not result.complete:
                lines.insert(0, " ".join(["The run is incomplete.", *map(str, result.warnings)]))
            if run := getattr(result, "run", None):
                lines.append(f"For the cases, run: jevoss report {run}")
            raise AssertionError("\n".join(lines))
        for gate in report.result.gates or ():
            if gate.reason.code is GateReason.PASSED_BUT:
                warnings.warn(f"{gate.gate} passed: {gate.reason}", stacklevel=2)

    def without_text(self) -> "Report":
        """This report with ids in place of states and of servers' error texts."""
        return Report(redaction.without_text(self.result), self._tables, self._inputs, redacted=True)

    def save(self, path: FilePath, *, with_text: bool = False) -> None:
        """Write the format that the extension names: .json, .html, .md, .tex, .xml (JUnit), .csv or .jsonl (decisions).

        `with_text` adds each case's text to a .csv. For a calibration, .json is the calibration file. A bad fit never
        replaces a good file.
        """
        path = Path(path)
        if with_text and not files.is_csv(path):
            raise InputError(f"with_text adds text to a .csv report, and {path} is not one.")
        subject = self._subject(with_text if files.is_csv(path) else not self._redacted)
        if refusal := overwrite_refusal(self, path):
            raise RunError(refusal)
        check_output(path, self._inputs, fit=self._fit())
        files.write(path, files.renderer(path)(subject))

    def to_frame(self, *, with_text: bool = False) -> "pd.DataFrame":
        """The rows and columns of the .csv report, as a pandas `DataFrame`. `with_text` adds each case's text."""
        from jevoss.reports.spreadsheet import frame

        return frame(self._subject(with_text))

    def _subject(self, with_text: bool) -> files.Subject:
        if with_text and self._redacted:
            raise InputError("with_text asks for the text that without_text() removed. Use one of them.")
        return files.Subject(self._with_next_step(), self._tables, with_text)

    def _with_next_step(self) -> "CommandResult":
        """The command line has chosen one already, since it knows which files it writes."""
        from jevoss.api.next_step import with_next_step

        if getattr(self.result, "next_step", None):
            return self.result
        return with_next_step(self.result, Settings(no_text=self._redacted))

    def _fit(self) -> NewFit | None:
        """None unless this report's JSON is a calibration or a policy."""
        result = self.result
        if result.kind == "calibrate" and not result.rule:
            return NewFit(None)
        policy = getattr(result.stored if result.kind == "tune" else result, "policy", None)
        if not isinstance(policy, PolicyFile):
            return None
        questions = {name: entry.original for name, entry in policy.questions.items()}
        return NewFit(questions, result.kind == "tune" and result.searched)

    def finding(self, name: str) -> dict[str, Any]:
        """The finding whose "id" is `name`."""
        known: dict[str, dict[str, Any]] = {finding["id"]: finding for finding in self.data.get("findings", ())}
        if name not in known:
            hint = f" Its first are: {', '.join(list(known)[:5])}." if known else " It has none."
            raise InputError(f'The run has no finding "{brief(name)}".{hint}')
        return known[name]

    def save_findings(self, path: FilePath) -> "RegressionSuite":
        """Write the findings as a .jsonl suite that `evaluate` reads. With none to write, `path` is left as it was.

        The result has the `items`, what was `left_out`, and the `gate` that passes when all items are right.
        """
        from jevoss.analysis.probing.regression_suite import regression_suite

        check_output(path := Path(path), self._inputs, findings=True)
        if self.result.kind != "probe" and self.result.kind != "attack":
            raise InputError("Findings come from `jevoss probe` and `jevoss attack`, and this report has none to save.")
        suite = regression_suite(self.result.findings or [], self.result.probes or {})
        if suite.items:
            files.write(path, [msgspec.json.Encoder().encode_lines(suite.items).decode()])
        return suite

    def __repr__(self) -> str:
        from jevoss.reports import layouts, terminal

        terminal.show(layouts.lay_out(self._with_next_step()), text := StringIO())
        return text.getvalue()

    def _repr_html_(self) -> str:
        """The page, for Jupyter."""
        from jevoss.reports import html

        return html.framed(self._subject(not self._redacted))


def overwrite_refusal(report: Report, path: Path) -> str | None:
    """Why `report` must not be written to `path`, if it would replace a good calibration or policy with a bad one."""
    if report.result.kind == "tune" and not report.complete and (policy := policy_at(path)) and policy.complete:
        return f"{path} is left as it was, since the new policy comes from an incomplete run."
    flaw = report.result.kind == "calibrate" and flaw_of(report.data)
    if flaw and (old := calibration_at(path)) and not flaw_of(old):
        return f"{path} is left as it was, since the new calibration comes from {flaw}."
    return None


def load_run(run: FilePath, *, sure: float | None = None, tolerance: float | None = None) -> Report:
    """Recompute a saved run's report, with no network. `sure` and `tolerance` replace those that it was run with."""
    saved = Run(Path(run))
    changes = parse_settings("report", {"sure": sure, "tolerance": tolerance}).explicit()
    saved.header = saved.header.with_settings(**changes)
    return report_of(saved)


def report_of(run: Run) -> Report:
    table, header = read_table(run), run.header
    if header.tuning and header.status == "complete" and (tuned := read_tuned(run.path, header.items)):
        return tune_report(run, table, tuned, replace(header.tuning.goals, sure=header.settings.sure))
    if header.log and table.acted is None:
        table = dataclasses.replace(table, acted=logged_actions(run, table.decisions, throughout=True))
    return Report(with_commands(summarise_run(run, table), header), {header.target.name: table}, files_read(header))


def tune_report(
    run: Run, table: Table, tuned: Tuned, goals: Goals, inputs: Sequence[str] = (), *, searched: bool = True
) -> Report:
    from jevoss.analysis.tuning.summary import summarise_tuning

    (result, held_out), name = summarise_tuning(run, table, tuned, goals, searched), run.header.target.name
    tables = {name: dataclasses.replace(table, baseline=held_out, trials={})}
    return Report(with_commands(result, run.header), tables, [*files_read(run.header), *inputs])
