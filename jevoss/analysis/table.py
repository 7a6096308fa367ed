"""A run as columns: the decisions that a suite asks for, and the answers that they got."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from jevoss.analysis.groups import Groups
from jevoss.backends.base import Failure
from jevoss.data.items import Item
from jevoss.protocol import MAX_OPTIONS, PLACES, Answer, Flag, Kind, ReviewReason, labels
from jevoss.results.messages import Message
from jevoss.runs.packed import templates_of
from jevoss.stats.arrays import (
    Clusters,
    Distributions,
    Flags,
    Floats,
    Index,
    Ints,
    look_up,
    rows_by_key,
    segment_starts,
    take,
    weights_at,
)
from jevoss.stats.intervals import equal_chance_rows
from jevoss.variants import ADDED_OPTION, CONTROL, EXTRA, REPEAT

K = TypeVar("K")

# Values of `Answers.label` and `Decisions.gold` that are no label.
NONE = -1
NOT_ASKED = -2
ADDED = -3
"""An answer to a variant that is none of the baseline's options."""
REVIEW_CODES = (None, *get_args(ReviewReason))


def new_pool() -> "array[float]":
    """A pool that starts with enough NaN for any row without a distribution to point at."""
    return array("d", [np.nan]) * (MAX_OPTIONS + 1)


class QuestionInfo(NamedTuple):
    """A question's id, type and labels, which many decisions share."""

    name: str
    kind: Kind
    labels: tuple[str, ...]


class Classes:
    """Numbers for question ids, and for classes: a question's id with a label, whatever the order of its options."""

    def __init__(self, questions: Sequence[QuestionInfo]) -> None:
        ids, classes = dict[str, int](), dict[tuple[str, str], int]()
        self.question_id: Ints = np.array([ids.setdefault(info.name, len(ids)) for info in questions], np.int64)
        """For each `QuestionInfo`, an index into `ids`."""
        codes = [classes.setdefault((info.name, label), len(classes)) for info in questions for label in info.labels]
        self.codes: Ints = np.array(codes, np.int64)
        """The class of every label of every `QuestionInfo`, in a row."""
        self.sizes: Ints = np.array([len(info.labels) for info in questions], np.int64)
        self._start = np.cumsum(self.sizes) - self.sizes
        self.ids, self.names = list(ids), list(classes)

    def of(self, question: Ints, label: Ints) -> Ints:
        """Indices into `names`, or `NONE` where `label` is no label."""
        return np.where(label >= 0, self.codes[self._start[question] + np.maximum(label, 0)], NONE)


Layout = dict[str, tuple[int, int, tuple[str, ...]]]
"""Each question's place among an item's rows, its code in `Decisions.questions`, and its labels."""


class Change(NamedTuple):
    """The calls before `start` no longer show how the model does."""

    start: float
    reason: Message


class Mix(NamedTuple):
    """What `--mix` does to the weights. `factor` has an entry for each decision."""

    question: str
    factor: Floats


class Decisions:
    """One row a decision, which is one question about one item. Rows follow the order of `items`."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items, templates = items, templates_of(items)
        self.templates, self.template = templates.items, np.asarray(templates.of_item)
        """An item for each mix of questions, labels, language, tags and segments; and each item's index into those."""
        codes: dict[QuestionInfo, int] = {}
        shared: dict[tuple[int, bool], Layout] = {}
        layouts, pool = list[Layout](), new_pool()
        ints, weights = array("q"), array("d")
        for item in self.templates:
            layout = shared.get((id(item.questions), item.abstain))
            if layout is None:
                layout = shared[id(item.questions), item.abstain] = {}
                for place, (name, asked) in enumerate(item.questions.items()):
                    info = QuestionInfo(name, asked["type"], labels(asked, item.abstain))
                    layout[name] = (place, codes.setdefault(info, len(codes)), info.labels)
            layouts.append(layout)
            for name, (_, code, options) in layout.items():
                if (truth := item.gold.get(name)) is None:
                    ints.extend((code, NONE, NONE, NONE, 0))
                else:
                    label, before = options.index(truth.label), options.index(truth.earlier or truth.label)
                    audit = NONE if truth.audit is None else options.index(truth.audit)
                    ints.extend((code, label, before, audit, 0 if truth.dist is None else len(pool)))
                    if truth.dist is not None:
                        total = sum(truth.dist.values())
                        pool.extend([truth.dist.get(option, 0) / total for option in options])
                weights.append(1 if truth is None else truth.weight)
        self.questions = list(codes)
        self.layouts: list[Layout] = np.array(layouts, object)[self.template].tolist()
        """For each item."""
        sizes = np.fromiter(map(len, layouts), np.int64, len(layouts))
        counts = sizes[self.template]
        first = np.cumsum(counts) - counts
        self.first: Sequence[int] = array("q", first.tobytes())
        """Each item's first row."""
        self.item: Ints = np.asarray(self.first) if (sizes == 1).all() else np.repeat(np.arange(len(items)), counts)
        rows = np.repeat((np.cumsum(sizes) - sizes)[self.template] - first, counts) + np.arange(len(self.item))
        (question, gold, earlier, audited, offset), weight = np.asarray(ints).reshape(-1, 5).T, np.asarray(weights)
        self.question: Ints = look_up(question, rows)
        """An index into `questions`."""
        self.gold: Ints = gold[rows]
        self.classes = Classes(self.questions)
        self.size: Ints = look_up(self.classes.sizes, self.question)
        self.gold_dist = Distributions(np.asarray(pool), look_up(offset, rows), self.size)
        self.groups = Groups(items)
        self.weight: Floats | None = weight[rows] if (weight != 1).any() else None
        self.earlier: Ints | None = earlier[rows] if (earlier != gold).any() else None
        """Each label's sampling weight, and its value before any recheck. None where they would change nothing."""
        self.audit = look_up(audited, rows)
        """The labels of a random sample that was rechecked, and `NONE` elsewhere."""
        # `describe_sample` sets the rest, and adjusts the weights.
        self.time: Floats | None = None
        """When each item's call was made in production, in seconds since 1970, or NaN."""
        self.label_bias: Message | None = None
        """How the labelled cases differ from the others. Their weights are then estimates, which prove nothing."""
        self.skipped: Flags | None = None
        """Rows that were passed over in the middle of a label sheet. They have the weight that a label would have."""
        self.change: Change | None = None
        self.mix: Mix | None = None

    def weight_in_class(self) -> Floats | None:
        """For a figure about the cases of one class, which does not depend on that class's share."""
        if self.mix is None or self.weight is None:
            return self.weight
        is_mixed = self.classes.question_id[self.question] == self.classes.ids.index(self.mix.question)
        weight: Floats = np.where(is_mixed, self.weight / self.mix.factor, self.weight)
        return None if np.allclose(weight, 1) else weight

    @property
    def skipped_share(self) -> float:
        """Of the cases that the labels and the skipped rows stand for."""
        if self.skipped is None or self.weight is None:
            return 0
        return float(self.weight[self.skipped].sum() / self.weight[self.skipped | (self.gold >= 0)].sum())

    def is_current(self) -> Flags:
        """Whether each decision is known to be from after any change."""
        if self.change is None or self.time is None:
            return np.ones(len(self.item), bool)
        return self.time[self.item] >= self.change.start


@dataclass(frozen=True)
class Answers:
    """Answers in the baseline's terms, in rising order of `decision`, so that each item's rows lie together."""

    decisions: Decisions
    decision: Ints
    label: Ints
    """An index into the decision's labels, `NONE` for a failure, or `NOT_ASKED`."""
    dists: Distributions
    stated: Floats
    """The chosen label's probability as the server wrote it, or NaN. Thresholds apply to this."""
    truncated: Flags
    """Whether the server said that it did not read the whole input."""
    review: NDArray[np.int8]
    """A code for why the policy or the server sent the answer to review, or 0."""

    def __len__(self) -> int:
        return len(self.decision)

    def __getitem__(self, rows: Index) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and len(rows) == len(self) and rows.all():
            return self  # A copy would take memory, and work out its cached columns again.
        columns = {name: getattr(self, name)[rows] for name in self.__dataclass_fields__ if name != "decisions"}
        return replace(self, **columns)

    def joined(self, *others: Self) -> Self:
        """With the rows of other answers of the same run."""
        parts = [self, *(other for other in others if len(other))]
        if len(parts) == 1:
            return self
        names = self.__dataclass_fields__.keys() - {"decisions", "dists"}
        columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        offset = np.concatenate([part.dists.offset for part in parts])
        dists = Distributions(self.dists.pool, offset, self.decisions.size[columns["decision"]])
        return replace(self, dists=dists, **columns)[np.argsort(columns["decision"], kind="stable")]

    def at(self, decision: Ints) -> "Answers":
        """The answers to `decision`, row for row, with `NOT_ASKED` where there is none."""
        row = np.full(len(self.decisions.item), len(self))
        row[self.decision] = np.arange(len(self))
        rows = row[decision]
        return Answers(
            self.decisions,
            decision,
            np.append(self.label, NOT_ASKED)[rows],
            Distributions(self.dists.pool, np.append(self.dists.offset, 0)[rows], self.decisions.size[decision]),
            np.append(self.stated, np.nan)[rows],
            np.append(self.truncated, False)[rows],
            np.append(self.review, np.int8(0))[rows],
        )

    @cached_property
    def item(self) -> Ints:
        return take(self.decisions.item, self.decision)

    @cached_property
    def group(self) -> Ints:
        """The cluster id for every interval and test. A group's rows need not lie together."""
        return take(self.decisions.groups.of_item, self.item)

    @cached_property
    def weight(self) -> Floats | None:
        """For every figure that reads labels: how many cases each labelled row stands for. None if all are equal."""
        return None if self.decisions.weight is None else self.decisions.weight[self.decision]

    @cached_property
    def weight_in_class(self) -> Floats | None:
        return weights_at(self.decisions.weight_in_class(), self.decision)

    @cached_property
    def representative(self) -> Flags:
        """Rows that all had the same chance of a label, for exact tests, which cannot take weights."""
        return equal_chance_rows(self.weight, self.decision)

    @cached_property
    def gold(self) -> Ints:
        return take(self.decisions.gold, self.decision)

    @cached_property
    def question(self) -> Ints:
        return take(self.decisions.question, self.decision)

    @cached_property
    def reviewed(self) -> Flags:
        return self.review > 0

    @cached_property
    def labelled(self) -> Flags:
        return self.gold >= 0

    @cached_property
    def right(self) -> Flags:
        """False for a failure, and for an unlabelled decision."""
        right: Flags = (self.label == self.gold) & self.labelled
        return right

    @cached_property
    def probability(self) -> Floats:
        """The chosen label's share of the normalised distribution, or NaN."""
        return self.dists.pick(self.label).round(PLACES)

    def current(self) -> Self:
        """Without the calls from before a change, on which no promise may rest."""
        return self[self.decisions.is_current()[self.decision]] if self.decisions.change else self

    def count_items(self) -> int:
        return len(segment_starts(self.item))

    def count_groups(self) -> int:
        return len(Clusters(self.group))

    def class_of(self, label: Ints) -> Ints:
        """Each row's `label` as an index into `decisions.classes.names`, or `NONE`."""
        return self.decisions.classes.of(self.question, label)

    def split(self, parts: int, seed: int) -> Ints:
        """Each row's part in the one seeded split, for judging a choice on groups that it never saw."""
        return self.decisions.groups.split(self.item, parts, seed)

    def item_at(self, row: int) -> Item:
        return self.decisions.items[int(self.item[row])]

    def question_at(self, row: int) -> QuestionInfo:
        return self.decisions.questions[int(self.question[row])]

    def stated_at(self, row: int) -> float | None:
        return None if np.isnan(value := self.stated[row]) else float(value)

    def objects(self) -> list[Answer | None]:
        """Each row as the reply had it, or None for a failure."""
        shares, questions = self.dists.flat().tolist(), self.decisions.questions
        columns = (self.question, self.label, self.stated, self.dists.starts, self.dists.known, self.review)
        objects: list[Answer | None] = []
        for question, label, stated, start, known, review in zip(*(each.tolist() for each in columns), strict=True):
            options = questions[question].labels
            probs, stated = (tuple(shares[start : start + len(options)]), stated) if known else (None, None)
            objects.append(Answer(options[label], probs, stated, review=REVIEW_CODES[review]) if label >= 0 else None)
        return objects

    def label_text(self, row: int, label: int) -> str | None:
        return self.question_at(row).labels[label] if label >= 0 else ADDED_OPTION if label == ADDED else None

    def label_texts(self, label: Ints) -> NDArray[Any]:
        """Each row's `label` as text, or None."""
        texts = np.empty(len(self), object)
        for code, rows in rows_by_key(self.question):
            texts[rows] = np.array([*self.decisions.questions[code].labels, ADDED_OPTION, None, None], object)[
                label[rows]
            ]
        return texts

    def rows_by(self, key: Callable[[QuestionInfo], K]) -> dict[K, Ints]:
        """The rows whose questions have each value of `key`."""
        codes: dict[K, int] = {}
        asked = Clusters(self.question)
        infos = [self.decisions.questions[at] for at in asked.shared(self.question).tolist()]
        code = np.array([codes.setdefault(key(info), len(codes)) for info in infos], dtype=np.int64)
        keys = list(codes)
        return {keys[number]: rows for number, rows in rows_by_key(code[asked.index])}

    def by_question(self) -> dict[str, Ints]:
        """The rows of each question id."""
        return self.rows_by(lambda info: info.name)


class Column(NamedTuple):
    values: list[str]
    """The commonest first."""
    key: Ints
    """For each answer, an index into `values`."""


def columns(answers: Answers) -> dict[str, Column]:
    """The columns of `Item.segments`. An item that lacks one has the empty value there."""
    templates, template = answers.decisions.templates, answers.decisions.template
    asked, result = Clusters(answers.item), {}
    for name in dict.fromkeys(chain.from_iterable(item.segments or () for item in templates)):
        texts = [(templates[at].segments or {}).get(name, "") for at in template[asked.shared(answers.item)].tolist()]
        place = {text: at for at, (text, _) in enumerate(Counter(texts).most_common())}
        result[name] = Column(list(place), np.array([place[text] for text in texts], np.int64)[asked.index])
    return result


@dataclass(frozen=True)
class Trials(Answers):
    """One probe's answers: a row for each decision that each variant aims at. See `Aim` for the label columns."""

    variant: Ints
    """An index into the probe's list in `Table.variants`."""
    target: Ints
    first: Ints
    last: Ints
    touched: Ints
    log_offset: Ints
    """Where the record lies in the run log."""


class AnswersBuilder:
    """Collects answers in any order."""

    def __init__(self, pool: "array[float] | None" = None) -> None:
        """Answers from builders that share a `pool` of probabilities can be joined."""
        self._ints, self._stated, self._pool = array("q"), array("d"), pool or new_pool()
        self._review = array("b")

    def add(
        self,
        decision: int,
        label: int,
        probs: Sequence[float] | None,
        stated: float | None,
        truncated: bool,
        *more: int,
        review: ReviewReason | None = None,
    ) -> None:
        """`more` is the further columns of `Trials`, in their order."""
        self._ints.extend((decision, label, len(self._pool) if probs else 0, truncated, *more))
        self._stated.append(np.nan if stated is None else stated)
        self._review.append(REVIEW_CODES.index(review))
        if probs:
            self._pool.extend(probs)

    def add_many(self, decision: Ints, label: Ints, probs: Floats, stated: Floats) -> None:
        """Baseline answers to input that was read whole, each with a row of `probs`."""
        offset = len(self._pool) + probs.shape[1] * np.arange(len(probs))
        self._ints.frombytes(np.column_stack([decision, label, offset, np.zeros_like(label)]).tobytes())
        self._stated.frombytes(stated.tobytes())
        self._review.frombytes(bytes(len(stated)))
        self._pool.frombytes(probs.tobytes())

    def answers(self, decisions: Decisions) -> Answers:
        return Answers(*self._columns(decisions, 0))

    def trials(self, decisions: Decisions) -> Trials:
        return Trials(*self._columns(decisions, 6))

    def _columns(self, decisions: Decisions, more: int) -> tuple[Any, ...]:
        ints = np.asarray(self._ints).reshape(-1, 4 + more)
        order = np.argsort(ints[:, 0], kind="stable")
        decision, label, offset, truncated, *rest = (column[order] for column in ints.T)
        dists = Distributions(np.asarray(self._pool), offset, take(decisions.size, decision))
        stated, review = np.asarray(self._stated)[order], np.asarray(self._review)[order]
        return (decisions, decision, label, dists, stated, truncated.astype(bool), review, *rest)


@dataclass
class Traffic:
    """What was sent and what it took. Costs are NaN where unknown."""

    item_seconds: Floats
    """For each item, the time of its baseline request, or NaN."""
    item_cost: Floats
    requests: int = 0
    """Of the plan."""
    later_requests: int = 0
    later_failures: int = 0
    """Those of `later_requests` that got no valid answer."""
    calls: int = 0
    attempts: int = 0
    failures: Counter[Failure] = field(default_factory=Counter)
    """Requests that are still without any answer."""
    refusals: Counter[str] = field(default_factory=Counter)
    """Why single questions of otherwise answered baseline requests got no answer."""
    models: Counter[str] = field(default_factory=Counter)
    flags: Counter[Flag] = field(default_factory=Counter)
    """How many replies had each flag."""
    decided: bool = False
    """Whether any reply had an action."""
    first_models: set[str] = field(default_factory=set)
    """The first model behind each reply, which is the one that a calibration applies to."""
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    """The time of each answered request of ordinary length."""
    loads: "array[int]" = field(default_factory=lambda: array("q"))
    cost: float = 0.0
    tokens: Counter[str] = field(default_factory=Counter)
    lengths: list[tuple[int, int, int]] = field(default_factory=list)
    """For some requests that kept their item's questions: the id of those, the state's words, and the input tokens."""
    label_masses: "array[float]" = field(default_factory=lambda: array("d"))
    item_time: Floats = field(init=False)
    """When each item's baseline request was made, even if it failed, in seconds since 1970, or NaN."""
    item_model: Ints = field(init=False)
    """The first model behind each item's baseline reply, as an index into `model_names`, or `NONE`."""
    model_names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.item_time, self.item_model = np.full(len(self.item_cost), np.nan), np.full(len(self.item_cost), NONE)


class VariantInfo(NamedTuple):
    name: str
    placebo: bool


class StageAnswers(NamedTuple):
    """What a later stage of a run asked. None of it is in the run's figures."""

    baseline: Answers
    trials: dict[str, Trials]


@dataclass(frozen=True)
class Table:
    decisions: Decisions
    baseline: Answers
    """A row for every decision of every item whose baseline request was sent."""
    traffic: Traffic
    trials: dict[str, Trials] = field(default_factory=dict)
    """By probe."""
    variants: dict[str, list[VariantInfo]] = field(default_factory=dict)
    stages: dict[str, StageAnswers] = field(default_factory=dict)
    """By the name before the colon in their records' keys, as in "retest:injection/plain"."""
    acted: Flags | None = None
    """Where a policy or the server decides, whether each decision is acted on. Answers are then the policy's."""

    def baseline_with_extra(self) -> Answers:
        """With the answers to the extra items of rare classes."""
        return self.baseline.joined(self.stages[EXTRA].baseline) if EXTRA in self.stages else self.baseline

    def shown_trials(self, probe: str) -> Trials:
        """The planned trials. Repeats with trailing whitespace are shown beside the plain ones, as a placebo."""
        planned = self.trials[probe]
        if probe != REPEAT or CONTROL not in self.stages:
            return planned
        spaced = self.stages[CONTROL].trials[REPEAT]
        return planned.joined(spaced[np.isin(spaced.decision, planned.decision)])
