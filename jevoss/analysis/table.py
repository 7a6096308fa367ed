"""A run as columns: the decisions that a suite asks for, and the answers that they got."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jevoss.analysis.arrays import Dists, Flags, Floats, Index, Ints
from jevoss.backends.calls import Failure
from jevoss.items import Item
from jevoss.protocol import MAX_OPTIONS, PLACES, Kind, labels

# Values of `Answers.label` and `Cases.gold` that are no label.
NONE = -1
NOT_ASKED = -2


def _new_pool() -> "array[float]":
    """A pool that starts with enough NaN for any row without a distribution to point at."""
    return array("d", [np.nan]) * (MAX_OPTIONS + 1)


class Shape(NamedTuple):
    """A question's id, type and labels, which many decisions share."""

    name: str
    kind: Kind
    labels: tuple[str, ...]


class Cases:
    """One row a decision, which is one question about one item. Rows follow the order of `items`."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        codes: dict[Shape, int] = {}
        layouts: dict[tuple[int, bool], dict[str, tuple[int, int, tuple[str, ...]]]] = {}
        self.layouts = []
        """For each item, each question's place among the item's rows, its code in `shapes`, and its labels."""
        shape, gold, offset, pool = array("q"), array("q"), array("q"), _new_pool()
        for item in items:
            layout = layouts.get((id(item.questions), item.abstain))
            if layout is None:
                layout = layouts[id(item.questions), item.abstain] = {}
                for place, (name, question) in enumerate(item.questions.items()):
                    own = Shape(name, question["type"], labels(question, item.abstain))
                    layout[name] = (place, codes.setdefault(own, len(codes)), own.labels)
            self.layouts.append(layout)
            for name, (_, code, options) in layout.items():
                target = item.gold.get(name)
                shape.append(code)
                gold.append(NONE if target is None else options.index(target.label))
                if target is None or target.dist is None:
                    offset.append(0)
                else:
                    offset.append(len(pool))
                    total = sum(target.dist.values())
                    pool.extend([target.dist.get(option, 0) / total for option in options])
        self.shapes = list(codes)
        counts = np.fromiter(map(len, self.layouts), np.int64, len(items))
        self.first: list[int] = (np.cumsum(counts) - counts).tolist()
        """Each item's first row."""
        self.item: Ints = np.repeat(np.arange(len(items)), counts)
        self.shape: Ints = np.asarray(shape)
        self.gold: Ints = np.asarray(gold)
        self.size: Ints = np.array([len(s.labels) for s in self.shapes], dtype=np.int64)[self.shape]
        self.gold_dist = Dists(np.asarray(pool), np.asarray(offset), self.size)


@dataclass(frozen=True)
class Answers:
    """Answers in the baseline's terms, in rising order of `case`, so that each item's rows lie together."""

    cases: Cases
    case: Ints
    label: Ints
    """An index into the case's labels, `NONE` for a failure, or `NOT_ASKED`."""
    dists: Dists
    stated: Floats
    """The chosen label's probability as the server wrote it, or NaN. Thresholds apply to this."""
    cut: Flags
    """Whether the server said that it did not read the whole input."""

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, rows: Index) -> Self:
        columns = {name: getattr(self, name)[rows] for name in self.__dataclass_fields__ if name != "cases"}
        return replace(self, **columns)

    def at(self, case: Ints) -> "Answers":
        """The answers to `case`, row for row, with `NOT_ASKED` where there is none."""
        row = np.full(len(self.cases.item), len(self))
        row[self.case] = np.arange(len(self))
        rows = row[case]
        return Answers(
            self.cases,
            case,
            np.append(self.label, NOT_ASKED)[rows],
            Dists(self.dists.pool, np.append(self.dists.offset, 0)[rows], self.cases.size[case]),
            np.append(self.stated, np.nan)[rows],
            np.append(self.cut, False)[rows],
        )

    @cached_property
    def item(self) -> Ints:
        return self.cases.item[self.case]

    @cached_property
    def gold(self) -> Ints:
        return self.cases.gold[self.case]

    @cached_property
    def shape(self) -> Ints:
        return self.cases.shape[self.case]

    @cached_property
    def right(self) -> Flags:
        """False for a failure, and for an unlabelled case."""
        right: Flags = (self.label == self.gold) & (self.gold >= 0)
        return right

    @cached_property
    def probability(self) -> Floats:
        """The chosen label's share of the normalised distribution, or NaN."""
        return self.dists.pick(self.label).round(PLACES)

    def name(self, row: int, label: int) -> str | None:
        """The text of one of a row's labels."""
        return self.cases.shapes[self.shape[row]].labels[label] if label >= 0 else None


@dataclass(frozen=True)
class Trials(Answers):
    """One probe's answers: a row for each decision that each variant aims at. See `Aim` for the label columns."""

    variant: Ints
    """An index into the probe's list in `Table.variants`."""
    target: Ints
    first: Ints
    last: Ints
    place: Ints
    """Where the record lies in the run log."""


class Rows:
    """Collects answers in any order."""

    def __init__(self) -> None:
        self._ints, self._stated, self._pool = array("q"), array("d"), _new_pool()

    def add(
        self, case: int, label: int, probs: Sequence[float] | None, stated: float | None, cut: bool, *more: int
    ) -> None:
        """`more` is the further columns of `Trials`, in their order."""
        self._ints.extend((case, label, len(self._pool) if probs else 0, cut, *more))
        self._stated.append(np.nan if stated is None else stated)
        if probs:
            self._pool.extend(probs)

    def answers(self, cases: Cases) -> Answers:
        return Answers(*self._columns(cases, 0))

    def trials(self, cases: Cases) -> Trials:
        return Trials(*self._columns(cases, 5))

    def _columns(self, cases: Cases, more: int) -> tuple[Any, ...]:
        ints = np.asarray(self._ints).reshape(-1, 4 + more)
        order = np.argsort(ints[:, 0], kind="stable")
        case, label, offset, cut, *rest = (column[order] for column in ints.T)
        dists = Dists(np.asarray(self._pool), offset, cases.size[case])
        return (cases, case, label, dists, np.asarray(self._stated)[order], cut.astype(bool), *rest)


@dataclass
class Traffic:
    """What was sent and what it took. Costs are NaN where unknown."""

    item_seconds: Floats
    """For each item, the time of its baseline request, or NaN."""
    item_cost: Floats
    requests: int = 0
    calls: int = 0
    attempts: int = 0
    failures: Counter[Failure] = field(default_factory=Counter)
    """Requests that are still without any answer."""
    refusals: Counter[str] = field(default_factory=Counter)
    """Why single questions of otherwise answered baseline requests got no answer."""
    models: Counter[str] = field(default_factory=Counter)
    first_models: set[str] = field(default_factory=set)
    """The first model behind each reply, which is the one that a calibration applies to."""
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """The time of each answered request of ordinary length."""
    loads: "array[int]" = field(default_factory=lambda: array("q"))
    cost: float = 0.0
    tokens: Counter[str] = field(default_factory=Counter)
    label_masses: "array[float]" = field(default_factory=lambda: array("d"))


class VariantInfo(NamedTuple):
    name: str
    placebo: bool


@dataclass(frozen=True)
class Table:
    cases: Cases
    baseline: Answers
    """A row for every decision of every item whose baseline request was sent."""
    traffic: Traffic
    trials: dict[str, Trials] = field(default_factory=dict)
    """By probe."""
    variants: dict[str, list[VariantInfo]] = field(default_factory=dict)
