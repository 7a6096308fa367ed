"""The layout of `compare` on several suites. Files have a table for each figure, and the terminal has three."""

from collections import defaultdict
from collections.abc import Iterator

from jevoss.reports.blocks import Block, Check, Code, Column, Document, Facts, Note, Row, Section, Sentence, Table
from jevoss.reports.figures import about, count, listed, percent, seconds
from jevoss.reports.layouts import cases, routing
from jevoss.reports.layouts.common import numbers, warning
from jevoss.reports.layouts.leaderboard import full, short
from jevoss.reports.layouts.leaderboard.entries import MARK, average_baseline, first_few, places, standing
from jevoss.results.estimate import Estimate
from jevoss.results.leaderboard import Leaderboard, LeaderboardResult

_SHORT_WARNINGS = 3


def lay_out(result: LeaderboardResult) -> Document:
    board = result.leaderboard
    accuracy, *scores = (full.table(board, key) for key, table in board.figures.items() if not table.probe)
    sections = [
        Section("In short", [*short.tables(board)], only="short"),
        Section("Scores", [*full.charts(board), accuracy, *scores], only="full"),
        Section("Probes", [full.table(board, key) for key, table in board.figures.items() if table.probe], only="full"),
        Section("How to read this", [*_legend(result)]),
        Section("Repeat this", [*_repeat(result)], only="full"),
    ]
    title = f"{count(len(board.models), 'model')} by {count(len(board.suites), 'suite')}"
    summary = [*_leaders(board), *_below_baseline(board), *_weaknesses(board)]
    warnings = [*_run_warnings(result), *cases.server_errors(result.runs)]
    return Document("compare", title, summary, sections, [*_checks(board)], warnings)


def _leaders(board: Leaderboard) -> Iterator[Sentence]:
    rows = board.figures["accuracy"].rows
    ranked = [(row, row.average.rank) for row in rows if row.average.rank]
    leaders = [row for row, rank in ranked if rank.best == 1]
    among = f" of the {len(ranked)} that can be ranked" * (len(ranked) < len(rows))
    if len(leaders) == 1:
        text = f"{leaders[0].model}, with {about(leaders[0].average.figure)} on average."
        yield Sentence(f"Most accurate{among}:", text, "good")
    elif leaders:
        text = f"{first_few([row.model for row in leaders])} are tied on average accuracy."
        yield Sentence(f"No clear winner{among}:", text, "unsure")
    elif len(rows) > 1:
        yield Sentence("No ranking:", "it needs two models with a usable accuracy on every suite.", "unsure")


def _below_baseline(board: Leaderboard) -> Iterator[Sentence]:
    if (baseline := average_baseline(board)) is not None:
        averages = {row.model: row.average.figure for row in board.figures["accuracy"].rows}
        if low := [model for model, mean in averages.items() if isinstance(mean, Estimate) and mean.low <= baseline]:
            text = f"{first_few(low)}. Always giving the most common label is {percent(baseline)} right on average."
            yield Sentence("Not shown to beat the baseline:", text, "bad")


def _weaknesses(board: Leaderboard) -> Iterator[Sentence]:
    parts = []
    for table in board.figures.values():
        verdicts = [cell.verdict for row in table.rows for cell in row.cells if cell.verdict not in (None, "skipped")]
        if table.probe and "weak" in verdicts:
            parts.append(f"{table.probe.name} in {verdicts.count('weak')} of {count(len(verdicts), 'run')}")
    if parts:
        yield Sentence("Weak to:", f"{listed(parts)}.", "bad")


def _legend(result: LeaderboardResult) -> Iterator[Note]:
    board, settings = result.leaderboard, result.settings
    if result.gates:
        differences = f", and diff. is that minus {board.first}" * any(g.key.startswith("diff.") for g in result.gates)
        yield Note(f"Gates are about {board.last}{differences}.")
    if settings.tests:
        yield Note(
            "A rank such as 1-2 is a tie: the model may have either place. The chance of any false ordering is at "
            f"most {percent(settings.false_alarms)}, over all {count(settings.tests, 'paired test')}."
        )
        yield Note("ECE is not ranked, since a model that ignores its input can have an ECE of 0.", only="full")
    if any(standing(board, "accuracy", cell) for row in board.figures["accuracy"].rows for cell in row.cells):
        yield Note("* Beats another and the baseline, and is beaten by none.", only="short")
    if any(table.probe for table in board.figures.values()):
        yield Note(
            "For a probe, lower is better, and noise and ties do not count towards a rank. Each verdict comes from "
            "one run, and a cell without a verdict is inconclusive.",
            only="full",
        )
    if any(cell.caveat for table in board.figures.values() for row in table.rows for cell in row.cells):
        yield Note(f"{MARK} May mislead. For example, a model that ignores its input looks stable.", only="short")
    yield Note("Each cell covers the items that the models share in that suite.", only="full")
    yield Note("--out table.html has every figure by suite, and the reasons.", only="short")


def _run_warnings(result: LeaderboardResult) -> Iterator[Sentence]:
    """Each is given once, with its runs. The terminal has room for a few."""
    runs: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for run in result.runs:
        for message in run.warnings:
            runs[str(message)].append((run.model, run.suite))
    for at, (text, cells) in enumerate(runs.items()):
        sentence = warning(text if len(cells) == len(result.runs) else f"{places(result.leaderboard, cells)}: {text}")
        sentence.only = None if at < _SHORT_WARNINGS else "full"
        yield sentence
    if (rest := len(runs) - _SHORT_WARNINGS) > 0:
        yield Sentence(
            "", f"{rest:,} more warnings about single runs are in the files from --out.", minor=True, only="short"
        )


def _repeat(result: LeaderboardResult) -> Iterator[Block]:
    if command := result.settings.command:
        yield Sentence("", "This makes the table again from the saved runs, with no network:")
        yield Code([command])
    facts = []
    for suite in result.leaderboard.suites:
        size = f"{count(suite.items, 'item')} in {count(suite.groups, 'group')}, {count(suite.decisions, 'decision')}."
        credits = {"Credit": suite.credit, "Licence": suite.licence, "Labels": suite.labels_by}
        parts = (f"{name}: {text.rstrip('.')}." for name, text in credits.items() if text)
        facts.append((suite.name, " ".join([size, *parts])))
    yield Facts(facts)
    rows = [
        Row((r.model, r.suite, ", ".join(r.answered_by), seconds(r.latency.p50), routing.cost(r.cost.per_1000)))
        for r in result.runs
    ]
    columns = [*map(Column, ("Model", "Suite", "Answered by")), *numbers("Latency p50", "Cost per 1,000")]
    yield Table(columns, rows, title="The runs", folded=True)


def _checks(board: Leaderboard) -> Iterator[Check]:
    """A probe that is not sound is no pass, and fails nothing."""
    for table in board.figures.values():
        for model, cell in ((row.model, cell) for row in table.rows for cell in row.cells):
            if table.probe and cell.verdict:
                group, message = f"probes.{model}.{cell.suite}", f"{cell.verdict}: {about(cell.figure)}"
                yield Check(group, table.probe.name, "passed" if cell.verdict == "sound" else "skipped", message)
