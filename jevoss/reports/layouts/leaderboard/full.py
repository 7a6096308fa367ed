"""What files show: a table for each figure, and charts of accuracy."""

from collections import defaultdict
from collections.abc import Iterator

from jevoss.reports.blocks import Bars, Cell, Column, Note, Row, Table
from jevoss.reports.figures import METRICS, count, interval, is_rate, number
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import error_bar, numbers
from jevoss.reports.layouts.leaderboard.entries import MARK, average_baseline, places, rank, standing, value
from jevoss.results.leaderboard import Entry, FigureTable, Leaderboard


def table(board: Leaderboard, key: str) -> Table:
    figure, baseline = board.figures[key], average_baseline(board) if key == "accuracy" else None
    rows = [
        Row(
            (row.model, rank(row.average), *(_cell(board, key, entry) for entry in (row.average, *row.cells))),
            error_bar(row.average.figure, standing(board, key, row.average) or "plain", baseline)
            if is_rate(key)
            else None,
        )
        for row in figure.rows
    ]
    legend = "The dot and its line show the average."
    if key == "accuracy":
        baselines = (number(suite.majority_baseline.value) for suite in board.suites)
        rows.append(Row(("Majority baseline", "", number(baseline), *baselines)))
        rows.append(Row(("Items", "", "", *(f"{suite.items:,}" for suite in board.suites))))
        legend += " The vertical line is the majority baseline."
    columns = [Column("Model"), *numbers("Rank", "Average", *(suite.name for suite in board.suites))]
    whole = Table(columns, rows, [*map(Note, _notes(board, key))], _title(figure, key), bar_legend=legend)
    return whole.with_columns([True, any(row.average.rank for row in figure.rows), *[True] * (len(columns) - 2)])


def _title(figure: FigureTable, key: str) -> str:
    if (probe := figure.probe) is None:
        return "{} ({})".format(*METRICS[key])
    return f"{probe.name}: answers {'still sure after' if probe.event == 'sure' else 'changed by'} {probe.change}"


def _cell(board: Leaderboard, key: str, entry: Entry) -> Cell:
    if entry.verdict == "skipped":
        return Cell("skipped")
    text, detail = value(entry, key), interval(entry.figure, is_rate(key))
    if entry.verdict in ("weak", "sound"):
        return Cell(f"{text} {entry.verdict}", detail, "bad" if entry.verdict == "weak" else None)
    # In a probe's table, only weak cells stand out.
    return Cell(text, detail, None if "." in key else standing(board, key, entry))


def _notes(board: Leaderboard, key: str) -> Iterator[str]:
    """What a table needs to stand alone in a paper: the weights, the ties, and why cells are missing or marked."""
    figure = board.figures[key]
    if used := sum(map(bool, figure.weights)):
        weights = ", each with the same weight" * (used > 1)
        yield f"The average is over {count(used, 'suite')}{weights}. Ranges are 95% intervals."
    if any(row.average.rank and row.average.rank.best != row.average.rank.worst for row in figure.rows):
        yield "A rank that is a range is a tie."
    if not figure.probe and any(standing(board, key, e) for row in figure.rows for e in (row.average, *row.cells)):
        yield f"A bold figure beats another model{' and the baseline' * (key == 'accuracy')}, and is beaten by none."
    cells: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for row in figure.rows:
        for entry, suite in zip(row.cells, board.suites, strict=True):
            if entry.figure.value is None:
                cells["Missing for", str(entry.figure.reason)].append((row.model, suite.name))
            elif entry.caveat:
                cells[MARK, str(entry.caveat)].append((row.model, suite.name))
    yield from (f"{lead} {places(board, its)}: {why}." for (lead, why), its in cells.items())


def charts(board: Leaderboard) -> Iterator[Bars]:
    """Accuracy on average, and on each suite. The models keep their order, so that the charts can be compared."""
    rows, note = board.figures["accuracy"].rows, "Lines are 95% intervals. The vertical line is the majority baseline."
    if len(board.suites) > 1:
        averages = {row.model: row.average.figure for row in rows}
        yield plots.bars("Accuracy on average", averages, average_baseline(board), note)
    for at, suite in enumerate(board.suites):
        figures = {row.model: row.cells[at].figure for row in rows}
        yield plots.bars(
            f"Accuracy on {suite.name}", figures, suite.majority_baseline.value, note * (len(board.suites) == 1)
        )
