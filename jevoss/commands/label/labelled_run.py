"""A saved run whose labels and rounds of picks are being changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock, Timeout
from msgspec.structs import replace

from jevoss.analysis.sample import sampling_weights
from jevoss.atomic import write_whole
from jevoss.data.items import Gold
from jevoss.errors import InputError, brief
from jevoss.protocol import labels
from jevoss.runs.labels import LABELS, PICKS, AddedLabel, Round, read_labels, read_rounds, rechecked
from jevoss.runs.log import Run, refuse_links
from jevoss.settings import FilePath

Case = tuple[str, str]
"""The ids of an item and of a question. They are the same in two runs, where rows need not be."""


class LabelledRun(Run):
    """Changes stay in memory until `save`, and `items` keep the labels that they had."""

    def __init__(self, path: FilePath) -> None:
        super().__init__(path)
        self.cases = [(item.id, name) for item in self.items for name in item.questions]
        """By row, as in `Decisions`. A run that grows keeps its rows."""
        self.rows = {case: row for row, case in enumerate(self.cases)}
        self.rounds = read_rounds(self.path, len(self.cases))
        self._positions = {item.id: at for at, item in enumerate(self.items)}
        self._golds = {(item.id, name): gold for item in self.items for name, gold in item.gold.items()}
        self._new_labels: dict[Case, str] = {}

    def rows_of(self, cases: Iterable[Case]) -> list[int]:
        """Of those cases that this run has."""
        return [self.rows[case] for case in cases if case in self.rows]

    def options_of(self, case: Case) -> set[str]:
        item = self.items[self._positions[case[0]]]
        return set(labels(item.questions[case[1]], item.abstain))

    def picked_items(self) -> set[int]:
        """The positions of the items that have been on a sheet."""
        return {self._positions[self.cases[row][0]] for each in self.rounds.values() for row in each.picked}

    def share_rounds(self, other: "LabelledRun") -> None:
        """Give `other` the rounds that it lacks, and the labels that came back from a round to this run alone."""
        for ours in self.rounds.values():
            theirs = other.rounds.get(ours.id) or self.unanswered_copy(ours, other)
            missing = set(other.rows_of(self.cases[row] for row in ours.answered)).difference(theirs.answered)
            if theirs.picked:
                other.rounds[ours.id] = theirs.with_answers(missing)
            for case in self._golds.keys() & {other.cases[row] for row in missing}:
                other._new_labels[case] = self._golds[case].label

    def unanswered_copy(self, ours: Round, other: "LabelledRun") -> Round:
        """A round of this run, in the rows of `other`."""
        copy = Round(ours.id, ours.kind, other.rows_of(self.cases[row] for row in ours.picked))
        if ours.kind == "suspects":
            return replace(copy, audit=other.rows_of(self.cases[row] for row in ours.audit))
        chances, strata = (dict(zip(self.cases, column, strict=False)) for column in (ours.chances, ours.strata))
        return replace(
            copy,
            chances=[chances.get(case, 0) for case in other.cases],
            strata=[strata.get(case, 0) for case in other.cases],
        )

    def add_sheet(self, listed: Iterable[Case], filled: Mapping[Case, str]) -> None:
        """A case can be on two sheets. It counts for the round that this sheet is most like, or else for its latest."""
        on_sheet, left = set(self.rows_of(listed)), set(self.rows_of(filled))
        self._new_labels |= {case: label for case, label in filled.items() if case in self.rows}

        def likeness(each: Round) -> float:
            return len(on_sheet.intersection(each.picked)) / len(on_sheet.union(each.picked))

        latest_first = reversed(self.rounds.values())
        for each in sorted(latest_first, key=likeness, reverse=True):
            self.rounds[each.id] = each.with_answers(left.intersection(each.picked))
            left.difference_update(each.picked)

    def save(self) -> None:
        """The rounds go first. If the labels are then lost, the same sheet brings them again."""
        if self.rounds:
            _write_json(self.path / PICKS, list(self.rounds.values()))
        if self._new_labels:
            _write_json(self.path / LABELS, self._added_labels())

    def _added_labels(self) -> list[AddedLabel]:
        """The stored labels with the new ones, and every label whose weight they change."""
        added = {(each.item, each.question): each for each in read_labels(self.path)}
        for case, gold in self._weighted_golds().items():
            old, key = self._golds.get(case), (self._positions[case[0]], case[1])
            replaced = added[key].replaced if key in added else ()
            if old and old.label != gold.label:
                replaced += (old.label,)
            if case in self._new_labels or gold != old:
                added[key] = AddedLabel(*key, gold, replaced)
        return list(added.values())

    def _weighted_golds(self) -> dict[Case, Gold]:
        golds = dict(self._golds)
        for case, label in self._new_labels.items():
            # Every change counts as a recheck, since people look again where a report shows a mistake.
            golds[case] = rechecked(golds[case], label) if case in golds else Gold(label)
        for each in self.rounds.values():
            # The sample ends at its first row without an answer, since people skip the hard ones.
            for case in (self.cases[row] for row in takewhile(set(each.answered).__contains__, each.audit)):
                if gold := golds.get(case):
                    golds[case] = replace(gold, audit=gold.audit or gold.label)
        samples = [each for each in self.rounds.values() if each.kind == "sample" and each.answered]
        # A replay brings its weights along, and they hold until it has a sample of its own.
        if not samples:
            return golds
        weights = sampling_weights(samples, np.array([case in golds for case in self.cases])).tolist()
        return {case: replace(gold, weight=weights[self.rows[case]]) for case, gold in golds.items()}


def _write_json(path: Path, content: object) -> None:
    write_whole(path, [msgspec.json.encode(content).decode(), "\n"])


@contextmanager
def locked_runs(paths: Sequence[FilePath]) -> Iterator[list[LabelledRun]]:
    with ExitStack() as locks:
        for path in map(Path, paths):
            refuse_links(path)
            try:
                locks.enter_context(FileLock(path / ".labels.lock", timeout=30))
            except Timeout:
                raise InputError(f"Another process is labelling {path}. Wait for it, or stop it.") from None
        runs = list(map(LabelledRun, paths))
        if len(runs) == 2:
            _check_pair(*runs)
        yield runs


def _check_pair(a: LabelledRun, b: LabelledRun) -> None:
    from jevoss.commands.compare.alignment import why_unpaired

    states = all(any(item.state for item in run.items) for run in (a, b))
    if why := why_unpaired(str(a.path), a.items, str(b.path), b.items, states):
        raise InputError(why)
    if a.rows.keys().isdisjoint(b.rows):
        raise InputError(f"{a.path} and {b.path} give their questions different ids, so no label fits both.")
    for case in a.cases:
        if case in b.rows and a.options_of(case) != b.options_of(case):
            raise InputError(f'The runs have different options for "{brief(case[1])}", so no label fits both.')
