"""The terminal's tables: the averages, accuracy by suite, and the probes' averages."""

from collections import defaultdict
from collections.abc import Iterator

from jevoss.reports.blocks import Cell, Column, Note, Row, Table
from jevoss.reports.figures import ABSENT, METRICS, interval, listed, percent
from jevoss.reports.layouts.common import main_number, numbers
from jevoss.reports.layouts.leaderboard.entries import first_few, mark, rank, standing, value
from jevoss.results.leaderboard import Entry, Leaderboard, ModelRow
from jevoss.variants import REPEAT

_COLUMNS = 4


def tables(board: Leaderboard) -> Iterator[Table]:
    if any(board.figures["accuracy"].weights):
        yield _averages(board)
        yield from _accuracy_by_suite(board)
    yield from _probe_averages(board)


def _averages(board: Leaderboard) -> Table:
    accuracy, *others = keys = [key for key, table in board.figures.items() if not table.probe]
    rows = []
    for at, row in enumerate(board.figures[accuracy].rows):
        main = Cell(value(row.average, accuracy), interval(row.average.figure))
        rest = (value(board.figures[key].rows[at].average, key) for key in others)
        rows.append(Row((row.model, rank(row.average), main, *rest)))
    left_out: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        weighted = zip(board.suites, board.figures[key].weights, strict=True)
        if suites := [suite.name for suite, weight in weighted if not weight]:
            left_out[first_few(suites)].append(METRICS[key][0])
    notes = [
        f"No model has {listed(names)} on {suites}, so that average leaves it out."
        for suites, names in left_out.items()
    ]
    headings = (METRICS[key][0].removesuffix(" accuracy") for key in others)
    columns = [Column("On average"), *numbers("Rank"), main_number("Accuracy"), *numbers(*headings)]
    return Table(columns, rows, [*map(Note, ["Each suite has the same weight.", *notes])])


def _accuracy_by_suite(board: Leaderboard) -> Iterator[Table]:
    models = board.figures["accuracy"].rows
    for start in range(0, len(board.suites), _COLUMNS):
        part = slice(start, start + _COLUMNS)
        suites = board.suites[part]
        rows = [Row((row.model, *(_accuracy(board, cell) for cell in row.cells[part]))) for row in models]
        rows.append(Row(("Majority baseline", *(percent(suite.majority_baseline.value) for suite in suites))))
        rows.append(Row(("Items", *(f"{suite.items:,}" for suite in suites))))
        yield Table([Column("Accuracy"), *(Column(s.name, numeric=True, starred=True) for s in suites)], rows)


def _accuracy(board: Leaderboard, entry: Entry) -> Cell:
    if (figure := entry.figure).value is None:
        return Cell(ABSENT)
    text = f"{figure.value:.0%}{mark(entry)} ({100 * figure.low:.0f}-{100 * figure.high:.0f})"
    return Cell(text, tone=standing(board, "accuracy", entry))


def _probe_averages(board: Leaderboard) -> Iterator[Table]:
    """Plain repeats are shown only where they are weak, or are the only probe."""
    probes = {table.probe.name: table for table in board.figures.values() if table.probe}
    if len(probes) > 1 and not any(cell.verdict == "weak" for row in probes[REPEAT].rows for cell in row.cells):
        del probes[REPEAT]
    uncontrolled = [name for name, table in probes.items() if table.probe and table.probe.event == "sure"]
    note = "The share of answers that changed" + f" (for {listed(uncontrolled)}, that stayed sure)" * bool(uncontrolled)
    note += ", as a mean over the suites that the probe applies to, and the number of suites in which it is weak."
    for start in range(0, len(probes), _COLUMNS):
        names = list(probes)[start : start + _COLUMNS]
        rows = [Row((m, *(_probe(probes[name].rows[at]) for name in names))) for at, m in enumerate(board.models)]
        yield Table([Column("Probes"), *numbers(*names)], rows, [Note(note)] * (start + _COLUMNS >= len(probes)))


def _probe(row: ModelRow) -> Cell:
    rate, weak = percent(row.average.figure.value) + mark(row.average), sum(c.verdict == "weak" for c in row.cells)
    lead = "" if row.average.figure.value is None else f"{rate}, "
    return Cell(f"{lead}{weak} weak", tone="bad") if weak else Cell(rate)
