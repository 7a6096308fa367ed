"""What every analysis returns."""

from collections.abc import Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

import msgspec

from jevoss.analysis.gates import apply_gates, check_gates, parse_gates
from jevoss.analysis.reading import read_table
from jevoss.analysis.regression import Regression, regression
from jevoss.analysis.summary import summarise
from jevoss.analysis.table import Table
from jevoss.api.findings import check_findings_file
from jevoss.api.options import FilePath, given
from jevoss.errors import InputError, brief
from jevoss.reports import files
from jevoss.reports.privacy import without_text
from jevoss.runs.log import Run
from jevoss.runs.records import ProbeInfo


class Report:
    """The result of an eval, probe, calibration or comparison. `data` is the JSON that `--json` prints."""

    def __init__(self, data: dict[str, Any], tables: Mapping[str, Table] | None = None) -> None:
        self.data = data
        self._tables = tables or {}

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def keys(self) -> list[str]:
        return list(self.data)

    @property
    def complete(self) -> bool:
        """False when the run was cut short, or more than 5% of its requests failed."""
        return bool(self.data.get("complete", True))

    @property
    def passed(self) -> bool:
        """Whether the run is complete and every gate passed."""
        return self.complete and all(gate["passed"] for gate in self.data.get("gates", []))

    def gated(self, gates: str | Sequence[str]) -> "Report":
        """This report with the results of `gates`, such as `accuracy>=0.9`, under "gates"."""
        parsed = parse_gates(gates)
        if not parsed:
            return self
        comparing = self.data["kind"] == "compare"
        probes = (self.data["targets"][-1] if comparing else self.data).get("probes", {})
        infos = [ProbeInfo(name, probe["change"], probe["event"], 0) for name, probe in probes.items()]
        # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
        variants = [f"{name}/{own}" for name, probe in probes.items() for own in probe["variants"]]
        if self.complete:
            check_gates(parsed, infos, variants, comparing=comparing)
        return Report(self.data | {"gates": apply_gates(parsed, self.data)}, self._tables)

    def require(self, *gates: str | Sequence[str]) -> None:
        """Raise a readable `AssertionError` unless the run is complete and passes `gates`, or those it was run with."""
        __tracebackhide__ = True  # pytest then points at the caller
        report = self.gated([gate for own in gates for gate in ([own] if isinstance(own, str) else own)])
        if not report.passed:
            lines = [f"{g['gate']} failed: {g['reason']}" for g in report.data.get("gates", []) if not g["passed"]]
            if not report.complete:
                lines.insert(0, " ".join(["The run is incomplete.", *self.data["warnings"]]))
            where = [f"For the cases, run: jevoss report {self.data['run']}"] if self.data.get("run") else []
            raise AssertionError("\n".join(lines + where))

    def without_text(self) -> "Report":
        """This report with ids in place of states and of servers' error texts."""
        return Report(without_text(self.data), self._tables)

    def save(self, path: FilePath) -> None:
        """Write the format that the extension names: .json, .html, .md, .xml (JUnit), .csv or .jsonl (decisions)."""
        path = Path(path)
        files.check_destination(path)
        files.write(path, files.renderer(path)(files.Subject(self.data, self._tables)))

    def finding(self, name: str) -> dict[str, Any]:
        """The finding whose "id" is `name`."""
        known: dict[str, dict[str, Any]] = {finding["id"]: finding for finding in self.data.get("findings", ())}
        if name not in known:
            hint = f" Its first are: {', '.join(list(known)[:5])}." if known else " It has none."
            raise InputError(f'The run has no finding "{brief(name)}".{hint}')
        return known[name]

    def save_findings(self, path: FilePath) -> Regression:
        """Write the findings as a .jsonl suite that `evaluate` reads. With none to write, `path` is left as it was.

        The result has the `items`, what was `left_out`, and the `gate` that passes when all items are right.
        """
        check_findings_file(path := Path(path))
        suite = regression(self.data)
        if suite.items:
            files.write(path, [msgspec.json.Encoder().encode_lines(suite.items).decode()])
        return suite

    def __repr__(self) -> str:
        from jevoss.reports import layouts, terminal

        terminal.show(layouts.lay_out(self.data), text := StringIO())
        return text.getvalue()

    def _repr_html_(self) -> str:
        """The page, for Jupyter."""
        from jevoss.reports import html, layouts

        return html.framed(layouts.lay_out(self.data))


def load_run(run: FilePath, *, sure: float | None = None, tolerance: float | None = None) -> Report:
    """Recompute a saved run's report, with no network. `sure` and `tolerance` replace those that it was run with."""
    saved = Run(Path(run))
    for name, value in given({"sure": sure, "tolerance": tolerance}).items():
        setattr(saved.header, name, value)
    return report_of(saved)


def report_of(run: Run) -> Report:
    table = read_table(run)
    return Report(summarise(run, table), {run.header.target.name: table})
