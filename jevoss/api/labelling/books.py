"""A run with its added labels and its rounds of picks, locked for a change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout
from msgspec.structs import replace

from jevoss.analysis.labelling.adding import added_labels
from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import NONE, Decisions, Table
from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.reports import files
from jevoss.runs.labels import LABELS, PICKS, Round, read_labels, read_rounds
from jevoss.runs.log import Run, refuse_links
from jevoss.settings import FilePath
from jevoss.stats.arrays import Ints

_LOCK = ".labels.lock"


class Book:
    """Decisions go by their row in `decisions`, which stays the same as the run grows."""

    def __init__(self, run: Run) -> None:
        self.run, self.rounds = run, read_rounds(run.path)
        if any(max(len(r.chances), max(r.picked, default=0) + 1) > len(self.decisions.item) for r in self.rounds):
            raise InputError(f"{run.path / PICKS} is damaged: it has cases that the run lacks")

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.run.items)

    @cached_property
    def table(self) -> Table:
        return read_table(self.run)

    def row(self, item: int, question: str) -> int:
        return int(self.decisions.first[item] + self.decisions.layouts[item][question][0])

    def case_at(self, row: int) -> tuple[Item, str]:
        """The item, and the id of the question."""
        decisions = self.decisions
        return self.run.items[int(decisions.item[row])], decisions.questions[int(decisions.question[row])].name

    def label_at(self, row: int) -> str:
        return self.decisions.questions[int(self.decisions.question[row])].labels[int(self.decisions.gold[row])]

    def rows_in(self, other: "Book") -> Ints:
        """For each decision, the row in `other` of the one with the same item id and question id, or `NONE`."""
        places = {item.id: at for at, item in enumerate(other.run.items)}
        rows = [
            other.row(at, name)
            if (at := places.get(item.id)) is not None and name in other.run.items[at].questions
            else NONE
            for item in self.run.items
            for name in item.questions
        ]
        return np.array(rows, np.int64)

    def save(self, labels: Mapping[int, str]) -> None:
        """The rounds first. If the labels are then lost, the same sheet brings them again."""
        added = added_labels(self.decisions, read_labels(self.run.path), self.rounds, labels) if labels else None
        for name, content in ((PICKS, self.rounds), (LABELS, added)):
            if content:
                files.write(self.run.path / name, [msgspec.json.encode(content).decode(), "\n"])


@contextmanager
def open_books(sources: Sequence[FilePath]) -> Iterator[list[Book]]:
    paths = [Path(source) for source in sources]
    if len(paths) > 2 or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give one run, or two different runs of the same cases.")
    with ExitStack() as locks:
        for path in [Run(path).path for path in paths]:
            refuse_links(path)
            try:
                locks.enter_context(FileLock(path / _LOCK, timeout=30))
            except Timeout:
                raise InputError(f"Another process is labelling {path}. Wait for it, or stop it.") from None
        books = [Book(Run(path)) for path in paths]
        if len(books) == 2:
            _check_pair(*books)
        yield books


def _check_pair(a: Book, b: Book) -> None:
    from jevoss.analysis.comparison.alignment import check_items

    states = all(any(item.state for item in book.run.items) for book in (a, b))
    check_items(str(a.run.path), a.run.items, str(b.run.path), b.run.items, states=states)
    rows = a.rows_in(b)
    if not (rows >= 0).any():
        raise InputError(f"{a.run.path} and {b.run.path} give their questions different ids, so no label fits both.")
    pairs = np.unique(np.column_stack([a.decisions.question, b.decisions.question[rows]])[rows >= 0], axis=0)
    for ours, theirs in ((a.decisions.questions[x], b.decisions.questions[y]) for x, y in pairs.tolist()):
        if set(ours.labels) != set(theirs.labels):
            raise InputError(f'The runs have different options for "{brief(ours.name)}", so no label fits both.')


def translated(source: Round, rows: Ints) -> Round:
    """A round of another run. `rows` has that run's row for each decision of this one, or `NONE`."""
    place = {row: at for at, row in enumerate(rows.tolist())}
    picked, answered = ([place[row] for row in its if row in place] for its in (source.picked, source.answered))
    if source.kind == "suspects":
        return replace(source, picked=picked, answered=answered)
    known = np.where(rows < len(source.chances), rows, NONE)
    chances, strata = (np.append(column, 0)[known].tolist() for column in (source.chances, source.strata))
    return replace(source, picked=picked, answered=answered, chances=chances, strata=strata)
