"""Lining several targets' answers up: decisions by item and question id, labels by text, trials by variant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from jevoss.analysis.arrays import Flags, Ints, Json, groups
from jevoss.analysis.effects import Pairs
from jevoss.analysis.intervals import Level
from jevoss.analysis.summary import scores, summarise
from jevoss.analysis.table import Answers, Table
from jevoss.analysis.verdicts import without_placebos
from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.protocol import Question, labels
from jevoss.runs.log import Run
from jevoss.runs.records import Header, ProbeInfo

Origin = Literal["run", "decisions", "live"]


@dataclass(frozen=True, eq=False)
class Side:
    """One target of a comparison. A decisions file has no `run`, and its items hold no text."""

    name: str
    origin: Origin
    table: Table
    header: Header
    run: Run | None = None

    @cached_property
    def report(self) -> Json:
        report: Json = scores(self.table, self.header, "") if self.run is None else summarise(self.run, self.table)
        report["run"] = report["run"] or None
        return report | {"target": report["target"] | {"name": self.name}, "taken_as": self.origin}

    @cached_property
    def probes(self) -> dict[str, ProbeInfo]:
        return {probe.name: probe for probe in self.header.probes}

    @cached_property
    def rows(self) -> dict[tuple[str, str], int]:
        """The baseline's row for each item id and question id."""
        baseline, cases = self.table.baseline, self.table.cases
        places = zip(baseline.item.tolist(), baseline.shape.tolist(), strict=True)
        return {(cases.items[item].id, cases.shapes[shape].name): row for row, (item, shape) in enumerate(places)}

    @cached_property
    def edits(self) -> dict[int, int]:
        """A fingerprint of the change that each record made, by its place in the run log."""
        records = self.run.records() if self.run else ()
        return {place: hash(msgspec.json.encode(r.variant.edits)) for place, r in records if r.variant}


def texts(answers: Answers, label: Ints) -> NDArray[Any]:
    """Each row's `label` as text, or None."""
    result = np.empty(len(answers), object)
    for shape, rows in groups(answers.shape):
        result[rows] = np.array([*answers.cases.shapes[shape].labels, None, None], object)[label[rows]]
    return result


def check_items(a: str, ours: Sequence[Item], b: str, theirs: Sequence[Item], *, states: bool) -> None:
    """Refuse two sets of items that share no decision, or that use one id for different `states`."""
    known = {item.id: item for item in ours}
    both = [(known[item.id], item) for item in theirs if item.id in known]
    if not both:
        raise InputError(
            f'{a} and {b} have no item in common: their ids look like "{brief(ours[0].id, 40)}" and '
            f'"{brief(theirs[0].id, 40)}". Run both on the same suite, with the same --seed.'
        )
    if states and (changed := [x.id for x, y in both if x.state != y.state]):
        more = f" (and so do {len(changed) - 1:,} more)" if len(changed) > 1 else ""
        raise InputError(
            f'The item "{brief(changed[0])}" has one state in {a} and another in {b}{more}, so their answers '
            "cannot be paired. Run both on the same data, or give changed items new ids."
        )
    if not any(x.questions.keys() & y.questions.keys() for x, y in both):
        x, y = (brief(next(iter(item.questions)), 40) for item in both[0])
        raise InputError(f'{a} and {b} have no question in common: one asks "{x}", the other "{y}". Ids must match.')


class Shared:
    """The decisions that all of `sides` were asked, row for row, in the first one's order."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self.sides = sides
        keys = list(sides[0].rows)
        for side in sides[1:]:
            keys = [key for key in keys if key in side.rows]
        self.answers = [side.table.baseline[np.array([side.rows[key] for key in keys], np.int64)] for side in sides]
        self.item = self.answers[0].item
        self.items = len(np.unique(self.item))
        self.level = Level(sequential=any(side.header.stop_early for side in sides))

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def relabelled(self) -> Flags:
        """Where the sides disagree on the right answer. An option that was merely renamed is no disagreement."""
        first, result = self.answers[0], np.zeros(len(self), bool)
        ours = texts(first, first.gold)
        for other in self.answers[1:]:
            theirs = texts(other, other.gold)
            for row in np.flatnonzero(ours != theirs).tolist():
                offered = other.cases.shapes[other.shape[row]].labels
                result[row] |= ours[row] is None or theirs[row] is None or ours[row] in offered
        return result

    @cached_property
    def labelled(self) -> Flags:
        return (self.answers[0].gold >= 0) & ~self.relabelled

    @cached_property
    def probes(self) -> list[str]:
        """Those that at least two sides ran."""
        return [name for name, n in Counter(name for side in self.sides for name in side.probes).items() if n > 1]

    def trials(self, probe: str) -> "SharedTrials":
        """A probe's trials in which every side that ran it met the same change to the same decision."""
        probed = {side: own for side, own in zip(self.sides, self.answers, strict=True) if probe in side.probes}
        codes: dict[str, int] = {}
        for side in probed:
            for info in side.table.variants[probe]:
                codes.setdefault(info.name, len(codes))
        everyone, keys = [], []
        for side, answers in probed.items():
            pairs = without_placebos(Pairs.of(side.table, side.probes[probe], side.header.sure), side.table)
            row = np.full(len(side.table.cases.item), -1)
            row[answers.case] = np.arange(len(self))
            pairs = pairs[row[pairs.trial.case] >= 0]
            code = np.array([codes[info.name] for info in side.table.variants[probe]], np.int64)
            everyone.append(pairs)
            keys.append(row[pairs.trial.case] * len(codes) + code[pairs.trial.variant])
        common = reduce(np.intersect1d, keys)
        lined = [p[np.intersect1d(k, common, return_indices=True)[1]] for p, k in zip(everyone, keys, strict=True)]
        rows = common // max(len(codes), 1)
        same = _same_change(probe, list(probed), lined)
        return SharedTrials([pairs[same] for pairs in lined], ~self.relabelled[rows[same]], max(map(len, everyone)))


def _same_change(probe: str, sides: list[Side], lined: list[Pairs]) -> Flags:
    # One recipe makes one change, though its text may quote a question that was reworded.
    recipes = [(s.header.seed, s.header.probe_options, s.probes[probe].version) for s in sides]
    if all(recipe == recipes[0] for recipe in recipes):
        marks = [texts(pairs.trial, pairs.trial.target) for pairs in lined]
    else:
        places = zip(sides, (pairs.trial.place.tolist() for pairs in lined), strict=True)
        marks = [np.array([side.edits.get(place) for place in own], object) for side, own in places]
    same: Flags = np.all([mark == marks[0] for mark in marks], axis=0)
    return same


@dataclass(frozen=True)
class SharedTrials:
    pairs: list[Pairs]
    """One for each side that ran the probe, row for row."""
    same_gold: Flags
    most: int
    """The most trials that any side had on the shared decisions."""


def question_changes(shared: Shared) -> list[Json]:
    """How the second side's questions differ from the first's, commonest first, each with one example."""
    a, b = shared.answers
    worded = all(side.run for side in shared.sides)
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], tuple[str, str]] = {}
    seen: dict[tuple[int, int, int, int], tuple[str, str, str] | None] = {}
    for i, j, x, y in zip(a.item.tolist(), b.item.tolist(), a.shape.tolist(), b.shape.tolist(), strict=True):
        name = a.cases.shapes[x].name
        old, new = a.cases.items[i].questions[name], b.cases.items[j].questions[name]
        if (key := (id(old), id(new), x, y)) not in seen:
            seen[key] = _change(old, new, a.cases.shapes[x].labels, b.cases.shapes[y].labels, worded)
        if change := seen[key]:
            counts[name, change[0]] += 1
            examples.setdefault((name, change[0]), change[1:])
    return [
        {"question": name, "what": what, "items": n} | dict(zip(("before", "after"), examples[name, what], strict=True))
        for (name, what), n in counts.most_common()
    ]


def _change(
    old: Question, new: Question, before: Sequence[str], after: Sequence[str], worded: bool
) -> tuple[str, str, str] | None:
    """What changed, and how it read before and after. Without the wording, only the options can be told apart."""
    if set(before) != set(after):
        return "options", brief(", ".join(before)), brief(", ".join(after))
    if not worded:
        return None
    for what, key in (("type", "type"), ("wording", "instructions"), ("descriptions", "criteria")):
        x: Any = old.get(key)
        y: Any = new.get(key)
        if x != y:
            if isinstance(x, dict) and isinstance(y, dict):
                option = next((k for k in x | y if x.get(k) != y.get(k)), None)
                x, y = x.get(option), y.get(option)
            return what, brief(x or ""), brief(y or "")
    if labels(old) != labels(new):
        return "option order", brief(", ".join(before)), brief(", ".join(after))
    return None
