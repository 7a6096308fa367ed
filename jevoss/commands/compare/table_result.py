"""The result of `compare` on several suites. A figure's key is that of a metric, or `PROBE.FIGURE`."""

from enum import unique
from typing import Literal

from jevoss.results.base import Command, FilePath, Inline, Internal, Name, NameOrPath, Result, Sentence
from jevoss.results.command import CommandResult, View
from jevoss.results.estimate import Difference, Figure, MissingDifference
from jevoss.results.messages import Code, Message
from jevoss.results.probe import Verdict
from jevoss.results.run_parts import Cost, ErrorCount, Latency
from jevoss.variants import Event

METRICS = ("accuracy", "balanced_accuracy", "brier", "ece")
PROBE_RATES = ("flip_rate", "sure_rate")


class Rank(Result, frozen=True):
    """The places that a model may have, among the `of` models that are ranked. 1 is the best."""

    best: int
    worst: int
    of: int


class Entry(Result, frozen=True, kw_only=True):
    """One model's figure on one suite, or its average."""

    suite: NameOrPath | None
    """None for the average."""
    figure: Inline[Figure]
    rank: Rank | None
    beats: list[NameOrPath]
    caveat: Message | None
    """Why the figure may mislead."""
    verdict: Verdict | None
    """For a probe, that of the run."""


class ModelRow(Result, frozen=True):
    model: NameOrPath
    average: Entry
    cells: list[Entry]
    """One for each suite."""


class ProbeDescription(Result, frozen=True):
    name: Name
    change: Sentence
    event: Event


class FigureTable(Result, frozen=True):
    probe: ProbeDescription | None
    weights: list[float]
    """Each suite's, in every model's average. 0 where no model has the figure."""
    rows: list[ModelRow]
    differences: list[Difference | MissingDifference] | None
    """The last model minus the first: on average, and then in each suite. None without two such models."""


class SuiteColumn(Result, frozen=True, kw_only=True):
    """The counts are of what the models share."""

    name: NameOrPath
    items: int
    groups: int
    decisions: int
    majority_baseline: Figure
    labels_by: Sentence | None = None
    licence: Sentence | None = None
    credit: Sentence | None = None


class Leaderboard(Result, frozen=True):
    models: list[NameOrPath]
    """By average accuracy, the highest first."""
    first: NameOrPath | None
    """The model of the first argument, unless that is a folder of several."""
    last: NameOrPath | None
    suites: list[SuiteColumn]
    figures: dict[Name, FigureTable]


class CellRun(Result, frozen=True, kw_only=True):
    """The run behind a cell. `jevoss report` gives the rest."""

    model: NameOrPath
    suite: NameOrPath
    run: FilePath | None
    complete: bool
    answered_by: list[NameOrPath]
    latency: Latency
    cost: Cost
    warnings: list[Message]
    doubts: Internal[list[Message]]
    errors: list[ErrorCount]


class LeaderboardSettings(Result, frozen=True):
    sure: float
    false_alarms: float
    tests: int
    command: Command | None = None
    """Makes the table again from its runs."""


class LeaderboardResult(CommandResult, frozen=True, kw_only=True):
    kind: Literal["leaderboard"] = "leaderboard"
    settings: LeaderboardSettings
    leaderboard: Leaderboard
    runs: list[CellRun]

    def views(self) -> dict[View, str]:
        return {
            "layout": "compare.table_layout:lay_out",
            "gate_figures": "compare.gates:table_figures",
            "next_step": "compare.next_step:after_table",
            "rows": "compare.table_layout:spreadsheet_rows",
        }


@unique
class CellReason(Code):
    """Why a cell of a table has no figure, or one that may mislead."""

    NO_RUN = "there is no run"
    UNSUPPORTED = "it cannot be asked this. {cause}"
    NOT_BEGUN = "the run has not begun"
    COULD_NOT_BEGIN = "the run could not begin ({cause})"
    NO_ANSWER = "no question was answered ({cause})"
    CUT_SHORT = "the run ended after {items:,} items, and others have {usual:,}"
    LACKS_SUITES = "it has no figure for {suites:names}"
    INCOMPLETE = "its run is incomplete"
    FEW_ROWS = "over 5% of its answers lack what the figure needs"
    NO_SKILL = "it is not shown to beat always giving the most common answer"
    IN_SUITE = "on {suite}, {reason}"
    IN_NO_SUITE = "no model has this figure on any suite"


@unique
class TableWarning(Code):
    INCOMPLETE = "These runs are incomplete, and are not ranked: {runs:names}."
    ABSENT = "{model} has no result on {suites:names}: {reason}."
    SEVERAL_MODELS = "Different models answered as {model} on different suites ({models:names}), so its row mixes them."
    IN_SUITE = "{suite}: {warning}"
    UNSHARED = "The cells of {suite} cover only the {shared:,} items that all share, of up to {most:,}."
