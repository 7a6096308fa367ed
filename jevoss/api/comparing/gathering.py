"""Sorting saved runs into models and suites, by what they say of themselves."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from jevoss.analysis.comparison.alignment import ComparedTarget, check_items
from jevoss.analysis.evaluation.warnings import is_complete
from jevoss.api.candidates import Candidate, CandidateSpec, candidate_for, has_name, split_name
from jevoss.api.comparing.live import asked_as, folder_names
from jevoss.errors import InputError, brief
from jevoss.items import Suite
from jevoss.runs.command import shell_line
from jevoss.runs.log import HEADER, is_run
from jevoss.suites.tables.records import first_line

MAX_MODELS = 20
MAX_SUITES = 30
_MAX_RUNS = MAX_MODELS * MAX_SUITES
_DEEPEST = 3


class Sample(NamedTuple):
    """The items of a saved run, or those that live targets will get."""

    place: str
    suite: Suite
    seed: int

    def pairs_with(self, other: "Sample") -> bool:
        with suppress(InputError):
            check_items(self.place, self.suite.items, other.place, other.suite.items, states=True)
            return True
        return False

    def same_suite(self, other: "Sample") -> bool:
        """Two files may have the same name, and one file may have been copied under another."""
        if self.suite.about.name != other.suite.about.name:
            return self.repeats(other)
        ours, theirs = ((s.name, s.sheet) if (s := each.suite.source) else None for each in (self, other))
        return (ours is not None and ours == theirs) or self.pairs_with(other)

    def repeats(self, other: "Sample") -> bool:
        """Whether one holds every item of the other."""
        few, many = sorted((self.suite.items, other.suite.items), key=len)
        by_id = {item.id: item for item in many}
        return all(by_id.get(item.id) == item for item in few)


class SavedRun(NamedTuple):
    candidate: Candidate
    path: Path
    target: ComparedTarget

    @property
    def sample(self) -> Sample:
        header, items = self.target.header, self.target.table.decisions.items
        return Sample(str(self.path), Suite(header.suite, list(items), header.source), header.settings.seed)


def gather_candidates(specs: Sequence[CandidateSpec], encoding: str | None) -> list[Candidate]:
    """A folder that holds runs stands for them."""
    candidates: list[Candidate] = []
    for at, spec in enumerate(specs):
        name, text = split_name(spec) if isinstance(spec, str) else (None, spec)
        folder = Path(text) if isinstance(text, str | os.PathLike) and os.path.isdir(text) else None  # noqa: PTH112
        paths = runs_in(folder) if folder else []
        if len(candidates) + max(len(paths), 1) > _MAX_RUNS:
            raise InputError(f"A table takes at most {_MAX_RUNS} runs: {MAX_MODELS} models by {MAX_SUITES} suites.")
        for each in [candidate_for(path, encoding) for path in paths] or [_not_a_log(spec, text, encoding)]:
            names = [name] if name else each.names
            candidates.append(
                replace(each, names=names, given_name=name, argument=at, within=folder if paths else None)
            )
    return candidates


def _not_a_log(spec: CandidateSpec, text: object, encoding: str | None) -> Candidate:
    try:
        return candidate_for(spec, encoding)
    except InputError:
        from jevoss.logs.layout import looks_like_call

        is_file = isinstance(text, str | os.PathLike) and os.path.isfile(text)  # noqa: PTH113 (never raises)
        if not (is_file and looks_like_call(first_line(Path(str(text)), encoding) or {})):
            raise
    raise InputError(f"{text} is a log of calls. Make it a run first: {shell_line('jevoss', 'import', text)}")


def runs_in(folder: Path) -> list[Path]:
    if is_run(folder):
        return []
    headers = (path for depth in range(1, _DEEPEST + 1) for path in folder.glob("*/" * depth + HEADER))
    return sorted(path.parent for path in islice(headers, _MAX_RUNS + 1))


def saved_runs(candidates: Iterable[Candidate]) -> list[SavedRun]:
    return [SavedRun(each, each.path, each.saved) for each in candidates if each.path and each.saved and each.saved.run]


def span_suites(candidates: Sequence[Candidate]) -> bool:
    """Whether saved runs make a table. Runs that can all be paired do not, and two alone are meant to be paired."""
    runs = saved_runs(candidates)
    samples = [run.sample for run in runs]
    if len(candidates) <= 2 and not any(each.within for each in candidates):
        return False
    if _saved_as_table([run for run in runs if run.candidate.within]):
        return True
    return not all(samples[0].same_suite(each) or samples[0].pairs_with(each) for each in samples[1:])


def _saved_as_table(runs: Sequence[SavedRun]) -> bool:
    """Whether several models each have a folder of different suites. Those may share items, and so pair by chance."""
    by_folder: dict[Path, list[Sample]] = defaultdict(list)
    for run in runs:
        by_folder[run.path.parent].append(run.sample)
    return len(by_folder) > 1 and any(not its[0].same_suite(each) for its in by_folder.values() for each in its[1:])


def suite_names(samples: Sequence[Sample]) -> list[Candidate]:
    """What each suite could be called. Files of the same name go by their folders."""
    choices = []
    for sample in samples:
        name, source = sample.suite.about.name, sample.suite.source
        folder = Path(source.name).parent.name if source else ""
        choices.append(Candidate([name, f"{folder}/{name}"] if folder else [name]))
    return choices


def check_samples(samples: Sequence[Sample]) -> None:
    """Refuse runs of one suite whose samples have little in common. What they share by chance says too little."""
    by_size = sorted(samples, key=lambda sample: len(sample.suite.items))
    smallest, largest = by_size[0], by_size[-1]
    ids = {item.id for item in smallest.suite.items}
    for other in by_size[1:]:
        if 2 * (shared := sum(item.id in ids for item in other.suite.items)) < len(ids):
            seeds = f", as their seeds are {smallest.seed} and {other.seed}" * (smallest.seed != other.seed)
            raise InputError(
                f'{smallest.place} and {other.place} are both of "{brief(other.suite.about.name)}", but share only '
                f"{shared:,} of {len(ids):,} items{seeds}. Run both on the same sample, or leave one out."
            )
    for other in by_size[:-1]:
        check_items(other.place, other.suite.items, largest.place, largest.suite.items, states=True)


@dataclass
class SavedModel:
    names: list[str]
    """What it could be called, best first."""
    runs: dict[int, SavedRun] = field(default_factory=dict)
    """By the number of their suite."""


def gather_models(runs: Sequence[tuple[int, SavedRun]], notes: list[str]) -> list[SavedModel]:
    """`runs` have the numbers of their suites. A run that another replaces is left out, with a note."""
    models = []
    for same in _by_identity(runs):
        by_folder: dict[Path, list[tuple[int, SavedRun]]] = defaultdict(list)
        for suite, run in same:
            by_folder[run.path.parent].append((suite, run))
        # Two models behind one address may say the same of themselves, and differ only in where they were saved.
        apart = _has_repeats(same) and all(len(its) > 1 and not _has_repeats(its) for its in by_folder.values())
        for its in by_folder.values() if apart and not same[0][1].candidate.given_name else [same]:
            model = SavedModel(_names([run for _, run in its], [run for _, run in runs]))
            for suite, run in sorted(its, key=lambda entry: _extent(entry[1]), reverse=True):
                if (kept := model.runs.setdefault(suite, run)) is not run:
                    _check_replaces(kept, run)
                    notes.append(
                        f"{run.path} is left out, as {kept.path} is a more complete run of that model and suite."
                    )
            models.append(model)
    return models


def _by_identity(runs: Sequence[tuple[int, SavedRun]]) -> Iterable[list[tuple[int, SavedRun]]]:
    """A name that the user gave decides. Otherwise the target does, and the model that its replies name."""
    models: dict[Hashable, list[tuple[int, SavedRun]]] = defaultdict(list)
    replied: dict[bytes, frozenset[str]] = {}
    in_folder: dict[tuple[str, Path], Hashable] = {}
    # A run with no reply comes last, and joins another of the same target.
    for suite, run in sorted(runs, key=lambda entry: not entry[1].target.table.traffic.first_models):
        target, name, folder = run.target.header.target, run.candidate.given_name, run.candidate.within
        asked = msgspec.json.encode([target.name, *map(asked_as, target.chain())])
        names = frozenset(run.target.table.traffic.first_models)
        identity = asked, names or replied.get(asked)
        replied.setdefault(asked, names)
        if name and folder and in_folder.setdefault((name, folder), asked) != asked:
            raise InputError(f'{folder} holds the runs of several models, so they cannot all be called "{name}".')
        models[name or identity].append((suite, run))
    return models.values()


def _has_repeats(runs: Sequence[tuple[int, SavedRun]]) -> bool:
    return len({suite for suite, _ in runs}) < len(runs)


def _names(runs: Sequence[SavedRun], everyone: Sequence[SavedRun]) -> list[str]:
    first = runs[0]
    if first.candidate.given_name:
        return [first.candidate.given_name]
    target, replied, parent = first.target.header.target, first.target.table.traffic.first_models, first.path.parent
    names = [target.name, *(replied if len(replied) == 1 else ())]
    if {run.path for run in runs} != {run.path for run in everyone if run.path.parent == parent}:
        return names
    # A table saves each model's runs in a folder of its name, which may be one that the user chose.
    folder = parent.resolve().name
    chosen = first.candidate.within not in (None, parent) and folder != folder_names([target.name])[0]
    return [folder, *names] if chosen or not has_name(target) else [names[0], folder, *names[1:]]


def _extent(run: SavedRun) -> tuple[bool, int, int]:
    target = run.target
    return is_complete(target.table, target.header), target.table.baseline.count_items(), len(target.probes)


def _check_replaces(kept: SavedRun, other: SavedRun) -> None:
    """Only what was asked may decide between two runs, never how well they did."""
    covers = other.target.probes.keys() <= kept.target.probes.keys() and _extent(kept)[1] >= _extent(other)[1]
    if not covers or _extent(kept) == _extent(other):
        raise InputError(
            f'{kept.path} and {other.path} are runs of the same model on "{brief(kept.target.header.suite.name)}", '
            "and a cell takes one. Leave one out. If they are of two models, write NAME= before each model's runs."
        )
