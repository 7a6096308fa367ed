"""How a table's entries read, in every form."""

from collections import defaultdict
from collections.abc import Sequence

from jevoss.reports.blocks import Tone
from jevoss.reports.figures import ABSENT, is_rate, listed, number
from jevoss.results.leaderboard import Entry, Leaderboard

MARK = "†"
_NAMED = 4


def rank(entry: Entry) -> str:
    if entry.rank is None:
        return ABSENT
    return "-".join(map(str, sorted({entry.rank.best, entry.rank.worst})))


def standing(board: Leaderboard, key: str, entry: Entry) -> Tone | None:
    """A figure stands out when it beats another and is beaten by none, unless it may mislead or shows no skill."""
    if key == "accuracy" and entry.figure.value is not None:
        baselines = {suite.name: suite.majority_baseline.value for suite in board.suites}
        if entry.figure.low <= (baselines.get(entry.suite or "", average_baseline(board)) or 0):
            return None
    return "good" if entry.rank and entry.rank.best == 1 and entry.beats and not entry.caveat else None


def mark(entry: Entry) -> str:
    return MARK if entry.caveat else ""


def value(entry: Entry, key: str) -> str:
    return number(entry.figure.value, is_rate(key)) + mark(entry)


def average_baseline(board: Leaderboard) -> float | None:
    weighted = zip(board.figures["accuracy"].weights, board.suites, strict=True)
    return sum(weight * (suite.majority_baseline.value or 0) for weight, suite in weighted) or None


def first_few(names: Sequence[str]) -> str:
    return listed([*names[:_NAMED], *([f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else [])])


def places(board: Leaderboard, cells: Sequence[tuple[str, str]]) -> str:
    """Cells, each a model and a suite, in few words. A whole column goes by its suite, and a whole row by its model."""
    whole = [s.name for s in board.suites if len(board.models) > 1 and all((m, s.name) in cells for m in board.models)]
    by_model: dict[str, list[str]] = defaultdict(list)
    for model, suite in cells:
        by_model[model] += [] if suite in whole else [suite]
    rows = [
        model if len(suites) + len(whole) == len(board.suites) else f"{model} on {first_few(suites)}"
        for model, suites in by_model.items()
        if suites
    ]
    return "; ".join([*([first_few(whole)] if whole else []), *rows])
