"""Every decision of a report, in the order that the CSV, the data frame and the page list them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jevoss.analysis.table import NONE, Answers, Table, Trials
from jevoss.errors import InputError
from jevoss.reports.files import Subject
from jevoss.results.run import RunResult
from jevoss.runs.log import Run
from jevoss.stats.arrays import Ints
from jevoss.variants import SEARCH, Variant

BASELINE = "baseline"


@dataclass(frozen=True)
class ProbeRows:
    """The answers under one probe. The baseline's have no probe name."""

    probe: str
    answers: Answers
    base: Answers
    """The baseline's answer for each row."""
    gold: Ints
    variant_names: list[str]

    @cached_property
    def variant(self) -> Ints:
        return self.answers.variant if isinstance(self.answers, Trials) else np.zeros(len(self.answers), np.int64)

    @cached_property
    def log_offset(self) -> Ints:
        """Where each row's variant lies in the run log. The baseline has none."""
        return self.answers.log_offset if isinstance(self.answers, Trials) else np.full(len(self.answers), NONE)


class TargetRows(NamedTuple):
    name: str
    table: Table
    run: str | None
    created: str
    out_of_scope: Collection[str]
    """The probes whose variants have no right answer."""

    def by_probe(self) -> Iterator[ProbeRows]:
        table = self.table
        parts: list[tuple[str, Answers]] = [
            ("", table.baseline),
            *((name, table.shown_trials(name)) for name in table.trials),
            *(sorted(table.stages[SEARCH].trials.items()) if SEARCH in table.stages else ()),
        ]
        for probe, answers in parts:
            gold = np.full(len(answers), NONE) if probe in self.out_of_scope else answers.gold
            names = [info.name for info in table.variants.get(probe, [])] or [BASELINE]
            yield ProbeRows(probe, answers, table.baseline.at(answers.decision), gold, names)

    def variants(self, log_offsets: Collection[int]) -> dict[int, Variant]:
        """A table does not hold what a variant changed, so that is read from the run folder."""
        if self.run is None or not (wanted := set(log_offsets) - {NONE}):
            return {}
        run = Run(self.run, list(self.table.decisions.items))
        variants = {at: record.variant for at, record in run.records(min(wanted)) if at in wanted and record.variant}
        if run.header.created != self.created or len(variants) < len(wanted):
            raise InputError(f"{self.run} no longer holds the run of this report, so its probes' text cannot be read.")
        return variants


def targets(subject: Subject) -> Iterator[TargetRows]:
    result, runs = subject.result, dict[str, RunResult]()
    events = {}
    if result.kind == "compare":
        runs = {run.target.name: run for run in result.targets}
    elif result.kind == "calibrate" or result.kind == "tune":
        runs = {result.target.name: result.evaluation}
        if result.kind == "calibrate":
            events = {name: probe.event for name, probe in result.threshold.under_probes.items()}
    elif isinstance(result, RunResult):
        runs = {result.target.name: result}
    for name, table in subject.tables.items():
        if run := runs.get(name):
            all_events = events | {name: probe.event for name, probe in (run.probes or {}).items()}
            out_of_scope = [name for name, event in all_events.items() if event == "sure"]
            yield TargetRows(name, table, run.run, run.settings.created, out_of_scope)
        else:
            yield TargetRows(name, table, None, "", ())
