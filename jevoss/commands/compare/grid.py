"""The plan of a comparison: its models by its suites. A comparison on one suite has one column."""

import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from jevoss.commands.compare import live
from jevoss.commands.compare.alignment import ComparedTarget, why_unpaired
from jevoss.commands.compare.analysis import summarise_comparison
from jevoss.commands.compare.arguments import (
    MAX_MODELS,
    MAX_SUITES,
    Candidate,
    CandidateSpec,
    analysed_with,
    listed_suites,
    possible_names,
    read_arguments,
    runs_in,
    under_policy,
    unique_names,
)
from jevoss.commands.compare.result import CellReason
from jevoss.commands.compare.table import summarise_leaderboard
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare, probes_of, read_sample
from jevoss.commands.evaluate.reporting import with_commands
from jevoss.data.items import Item, Suite
from jevoss.errors import InputError, UnsupportedError, brief
from jevoss.project import DEFAULT_SUITE
from jevoss.report.outputs import files_read
from jevoss.report.report import Report
from jevoss.results.messages import Message
from jevoss.runs.command import command_line
from jevoss.runs.log import Run
from jevoss.runs.runner import Runner
from jevoss.runs.writer import check_free
from jevoss.settings import Settings
from jevoss.target import DEFAULT_SURE, Target
from jevoss.targets import resolve_target
from jevoss.targets.config import NAME

MAX_TARGETS = 12

Cell = ComparedTarget | Runner | Message
"""A saved run, one that is still to be sent, or why there is neither."""


class Place(NamedTuple):
    model: str
    suite: str


@dataclass
class Grid:
    is_table: bool
    sure: float
    tolerance: float | None
    notes: list[str]
    first: str | None
    last: str | None
    """The models that gates are about. None where the first or last argument stands for several."""
    cells: dict[Place, Cell] = field(default_factory=dict)
    """Every place has one."""
    folders: dict[Place, Path] = field(default_factory=dict)
    """Where each live target's run goes, inside the comparison's folder."""
    new_policy: bool = False
    """Whether the second model is the first one's run under another policy."""

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(place.model for place in self.cells))

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(place.suite for place in self.cells))

    @property
    def runs(self) -> dict[Place, ComparedTarget | Runner]:
        return {place: cell for place, cell in self.cells.items() if not isinstance(cell, Message)}

    @property
    def runners(self) -> dict[Place, Runner]:
        return {place: cell for place, cell in self.cells.items() if isinstance(cell, Runner)}

    @property
    def inputs(self) -> list[str]:
        """The files that the comparison, and each of its runs, is made from."""
        runs = self.runs.values()
        saved = [str(run.path.resolve()) for run in runs if run.path and isinstance(run, ComparedTarget)]
        return saved + [file for run in runs for file in files_read(run.header)]

    def report(self) -> Report:
        """Of a grid that has nothing left to send."""
        outcomes = {place: cell for place, cell in self.cells.items() if not isinstance(cell, Runner)}
        for place, cell in outcomes.items():
            if isinstance(cell, ComparedTarget):
                outcomes[place] = replace(
                    cell, name=place.model, origin="live" if place in self.folders else cell.origin
                )
        targets = [each for each in outcomes.values() if isinstance(each, ComparedTarget)]
        command = self._offline_command(targets)
        if self.is_table:
            runs = {suite: {model: outcomes[Place(model, suite)] for model in self.models} for suite in self.suites}
            table = summarise_leaderboard(runs, self.sure, self.notes, self.first, self.last)
            table = structs.replace(table, settings=structs.replace(table.settings, command=command))
            return Report(table, inputs=self.inputs)
        result = summarise_comparison(targets, self.notes)
        result = structs.replace(result, targets=[with_commands(each.result, each.header) for each in targets])
        settings = structs.replace(result.settings, command=command)
        if self.new_policy:
            policy = targets[-1].header.settings.policy
            command = policy and self._offline_command(targets[:1], policy)
            settings = structs.replace(settings, policy=policy, command=command)
        return Report(
            structs.replace(result, settings=settings), {each.name: each.table for each in targets}, self.inputs
        )

    def _offline_command(self, targets: Sequence[ComparedTarget], policy: str | None = None) -> str | None:
        words = []
        for model in self.models:
            paths = sorted(each.path for each in targets if each.name == model and each.path)
            if self.is_table and paths and runs_in(paths[0].parent) == paths:
                paths = [paths[0].parent]
            # A name such as host:port cannot stand before the =, and is what the run calls itself anyway.
            words += [f"{model}={path}" if NAME.fullmatch(model) else path for path in paths]
        sure = None if self.sure == DEFAULT_SURE else self.sure
        options = {"policy": policy, "sure": sure, "tolerance": self.tolerance, "mix": targets[0].header.settings.mix}
        return command_line("compare", *words, **options) if words else None


class _Column(NamedTuple):
    suite: Suite
    template: Run | None = None
    """The saved run that live targets repeat, unless the command names the suite."""
    rows_file: str | None = None

    @classmethod
    def named(cls, spec: SuiteSpec, settings: Settings) -> "_Column":
        rows = _rows_file(settings.rows, spec)
        return cls(read_sample(spec, settings.updated(rows=rows), bool(probes_of(settings))), rows_file=rows)

    @property
    def names(self) -> list[str]:
        """Files of the same name go by their folders."""
        name, source = self.suite.about.name, self.suite.source
        folder = Path(source.name).parent.name if source else ""
        return [name, f"{folder}/{name}"] if folder else [name]


def arrange(specs: Sequence[CandidateSpec], settings: Settings) -> Grid:
    """Everything that can be known to be wrong is refused here, before a request is sent."""
    notes: list[str] = []
    candidates, suites = read_arguments(specs, settings.encoding, notes), listed_suites(settings)
    new_policy = False
    if len(candidates) == 1 and settings.policy and not suites and candidates[0].saved and candidates[0].saved.run:
        with_policy = under_policy(candidates[0].saved.run, settings.policy)
        candidates.append(Candidate(1, with_policy.name, with_policy))
        new_policy, settings = True, settings.updated(policy=None)
    targets = {
        each: resolve_target(settings.updated(target=each.spec, api_key=None)) for each in candidates if not each.saved
    }
    live.check_options(targets.values(), settings)
    sure = _common_sure(candidates, targets.values(), settings, notes)
    is_table = len(suites) > 1 or _span_suites(candidates)
    if not (is_table or settings.mix):
        settings = settings.updated(mix=_common_mix(candidates))
    for each in candidates:
        each.saved = each.saved and analysed_with(each.saved, sure=sure, **settings.explicit("tolerance", "mix"))
    _check_size(is_table, len(targets) if is_table else len(candidates), len(suites))
    columns = [_Column.named(spec, settings) for spec in suites]
    live_names = unique_names([[each.given_name or target.name] for each, target in targets.items()])
    if is_table:
        own_folders = [Path(settings.run, name) for name in live.folder_names(live_names).values() if settings.run]
        rows = _table_rows(candidates, columns, own_folders, notes)
        _check_size(is_table, len(rows), len(columns))
    else:
        rows = [{0: each} for each in candidates]
        columns = columns or [_default_column(candidates, settings)]
    models = unique_names([_row_names(row, targets, is_table) for row in rows])
    suite_names = unique_names([column.names for column in columns])
    tolerance = settings.explicit().get("tolerance")
    grid = Grid(is_table, sure, tolerance, notes, *_first_and_last(models, rows), new_policy=new_policy)
    model_folders, suite_folders = live.folder_names(models), live.folder_names(suite_names)
    for model, row in zip(models, rows, strict=True):
        for at, suite in enumerate(suite_names):
            place, candidate = Place(model, suite), row.get(at)
            if candidate is None or candidate.saved:
                grid.cells[place] = (candidate and candidate.saved) or Message(CellReason.NO_RUN)
                continue
            grid.folders[place] = Path(model_folders[model], suite_folders[suite] if is_table else "")
            own = settings.updated(target=candidate.spec, run=None)
            if not targets[candidate].endpoint and any(other.endpoint for other in targets.values()):
                own = own.updated(api_key=None)
            path = Path(settings.run, grid.folders[place]) if settings.run else None
            grid.cells[place] = _live_cell(grid, columns[at], own, path)
    check_pairing(grid)
    return grid


def _common_sure(
    candidates: Sequence[Candidate], targets: Collection[Target], settings: Settings, notes: list[str]
) -> float:
    values = [run.header.settings.sure for run in _saved_runs(candidates)]
    values += [target.fallback_below for target in targets if target.fallback_below != DEFAULT_SURE]
    if "sure" in settings.given or not values:
        return settings.sure
    if len(set(values)) > 1:
        notes.append(f"The runs were made with different --sure. All figures use the first, {values[0]:g}.")
    return values[0]


def _common_mix(candidates: Sequence[Candidate]) -> tuple[str, ...] | None:
    """A mix describes production, so that of one run holds for the others."""
    mixes = {run.header.settings.mix for run in _saved_runs(candidates)} - {()}
    if len(mixes) > 1:
        raise InputError("The runs were made with different --mix. Give the one to compare them on.")
    return next(iter(mixes), None)


def _check_size(is_table: bool, models: int, suites: int) -> None:
    if not is_table and not 2 <= models <= MAX_TARGETS:
        raise InputError(
            f"A comparison takes 2 to {MAX_TARGETS} targets, not {models}. Each is a saved run, "
            "a decisions file, a target's name, a URL or NAME=URL."
        )
    if models > MAX_MODELS or suites > MAX_SUITES:
        raise InputError(f"A table takes at most {MAX_MODELS} models and at most {MAX_SUITES} suites.")


def _saved_runs(candidates: Sequence[Candidate]) -> list[Run]:
    return [each.saved.run for each in candidates if each.saved and each.saved.run]


def _suite_of(run: Run) -> Suite:
    return Suite(run.header.suite, run.items, run.header.source)


def _holds_all_of_the_other(a: Suite, b: Suite) -> bool:
    few, many = sorted((a.items, b.items), key=len)
    by_id = {item.id: item for item in many}
    return all(by_id.get(item.id) == item for item in few)


def _same_suite(a: Suite, b: Suite) -> bool:
    """Two files may have the same name, and one file may have been copied under another."""
    if a.about.name != b.about.name:
        return _holds_all_of_the_other(a, b)
    same_file = a.source and b.source and (a.source.name, a.source.sheet) == (b.source.name, b.source.sheet)
    return bool(same_file) or not why_unpaired("", a.items, "", b.items)


def _span_suites(candidates: Sequence[Candidate]) -> bool:
    """Whether saved runs make a table. Those that are named one by one are paired if they can be, and two always."""
    suites = [_suite_of(run) for run in _saved_runs(candidates)]
    others = [suite for suite in suites[1:] if not _same_suite(suites[0], suite)]
    if any(each.in_folder for each in candidates):
        return bool(others)
    return len(candidates) > 2 and any(why_unpaired("", suites[0].items, "", suite.items) for suite in others)


def _default_column(candidates: Sequence[Candidate], settings: Settings) -> _Column:
    if runs := _saved_runs(candidates):
        return _Column(_suite_of(runs[0]), runs[0])
    files = [each.saved for each in candidates if each.saved]
    if not files:
        return _Column.named(DEFAULT_SUITE, settings)
    if len(files) < len(candidates):
        raise InputError("A decisions file holds no states to send. Name the items that it answers with --suite.")
    return _Column(Suite(files[0].header.suite, []))


def _rows_file(rows: str | None, suite: SuiteSpec) -> str | None:
    """A folder holds a file of rows for each suite, under the suite's name."""
    if rows is None or not os.path.isdir(rows):  # noqa: PTH112 (never raises)
        return rows
    name = Path(suite).stem if isinstance(suite, str | os.PathLike) else "items"
    files = [path for path in Path(rows).iterdir() if path.stem == name]
    if len(files) != 1:
        raise InputError(f'{rows} must hold one file of rows for "{name}", such as {name}.txt, and has {len(files)}.')
    return str(files[0])


_Row = dict[int, Candidate]
"""One model's candidates, by the number of their column."""


def _table_rows(
    candidates: Sequence[Candidate], columns: list[_Column], own_folders: Sequence[Path], notes: list[str]
) -> list[_Row]:
    """Saved runs add their suites to `columns`, unless the command names its suites."""
    for a, b in combinations(columns, 2):
        if _holds_all_of_the_other(a.suite, b.suite):
            raise InputError(f'The suite "{brief(b.suite.about.name)}" is given twice, so it would count twice.')
    named, taken_up = bool(columns), {folder.resolve() for folder in own_folders}
    rows: dict[Hashable, _Row] = defaultdict(dict)
    for identity, each in _identities(candidates):
        if each.saved is None:
            rows[each] = {}
            continue
        run = each.saved.run
        if run is None:
            raise InputError(f"{each.saved.path} is a decisions file, which names no suite. A table takes saved runs.")
        if run.path.resolve().parent in taken_up:
            continue
        suite = _suite_of(run)
        at = next((at for at, column in enumerate(columns) if _same_suite(column.suite, suite)), len(columns))
        if at == len(columns):
            if named:
                notes.append(
                    f'The saved runs of "{brief(suite.about.name)}" are left out, as --suite does not name it.'
                )
                continue
            columns.append(_Column(suite, run))
        kept = rows[identity].setdefault(at, each).saved
        if kept and kept.path and not kept.path.samefile(run.path):
            raise InputError(
                f'{kept.path} and {run.path} are runs of the same model on "{brief(suite.about.name)}", and a cell '
                "takes one. Leave one out. If they are of two models, write NAME= before each model's runs."
            )
    return [dict.fromkeys(range(len(columns)), key) if isinstance(key, Candidate) else row for key, row in rows.items()]


def _identities(candidates: Sequence[Candidate]) -> Iterator[tuple[Hashable, Candidate]]:
    """A given name decides. Otherwise the target does, and the model that replied, unless no reply names one."""
    saved = {each: each.saved for each in candidates if each.saved}
    asked = {
        each: msgspec.json.encode([_name_in_table(run), *map(live.asked_as, run.header.target.chain())])
        for each, run in saved.items()
    }
    replied = {each: frozenset(run.table.traffic.first_models) for each, run in saved.items()}
    usual = {asked[each]: names for each, names in replied.items() if names}
    for each in candidates:
        target = asked.get(each, b"")
        yield each.given_name or (target, replied.get(each) or usual.get(target)), each


def _name_in_table(saved: ComparedTarget) -> str:
    """A table's own runs keep the names of their rows."""
    comparison = saved.header.invocation.comparison
    return comparison.cells[comparison.place].model if comparison and comparison.is_table else saved.name


def _row_names(row: _Row, targets: dict[Candidate, Target], is_table: bool) -> list[str]:
    first = next(iter(row.values()))
    if first.given_name or first.saved is None:
        return [first.given_name or targets[first].name]
    if not is_table:
        return possible_names(first.saved)
    return [_name_in_table(first.saved), *sorted(first.saved.table.traffic.first_models)]


def _first_and_last(models: Sequence[str], rows: Sequence[_Row]) -> tuple[str | None, str | None]:
    by_argument: dict[int, set[str]] = defaultdict(set)
    for model, row in zip(models, rows, strict=True):
        for each in row.values():
            by_argument[each.argument].add(model)
    if not by_argument:
        raise InputError("A table needs a model. Name a target, a URL or saved runs.")
    first, last = by_argument[min(by_argument)], by_argument[max(by_argument)]
    return min(first) if len(first) == 1 else None, min(last) if len(last) == 1 else None


def _live_cell(grid: Grid, column: _Column, settings: Settings, path: Path | None) -> Cell:
    try:
        if column.template:
            # A table shows no attack, so none is paid for.
            runner = live.prepare_like(column.template, settings, grid.sure, may_attack=not grid.is_table)
        else:
            runner = prepare(column.suite, settings.updated(rows=column.rows_file), sure=grid.sure)
    except UnsupportedError as error:
        if not grid.is_table:
            raise
        return Message(CellReason.UNSUPPORTED, cause=str(error).rstrip("."))
    if path and grid.is_table:
        return live.remainder(runner, path)
    if path:
        check_free(path)
    return runner


def items_of(run: ComparedTarget | Runner) -> Sequence[Item]:
    return run.context.items if isinstance(run, Runner) else run.table.decisions.items


def check_pairing(grid: Grid) -> None:
    if not grid.runs:
        raise InputError(f"No model can be asked any of these suites: {next(iter(grid.cells.values()))}.")
    for (ours, a), (theirs, b) in combinations(grid.runs.items(), 2):
        if ours.suite != theirs.suite:
            continue
        if grid.is_table:
            # What two samples share by chance says too little.
            few, many = sorted(({item.id for item in items_of(run)} for run in (a, b)), key=len)
            if 2 * len(few & many) < len(few):
                raise InputError(
                    f'On "{brief(ours.suite)}", {ours.model} and {theirs.model} share only {len(few & many):,} of '
                    f"{len(few):,} items. Run both with the same --limit and --seed, or leave one out."
                )
        states = all(isinstance(run, Runner) or (run.run and run.header.has_states) for run in (a, b))
        if why := why_unpaired(ours.model, items_of(a), theirs.model, items_of(b), states=states):
            if a.header.log and b.header.log:
                why = (
                    f"{ours.model} and {theirs.model} are logs of different calls, so their answers cannot be paired. "
                    f"To see whether the traffic or the model has changed: {command_line('drift', a.path, b.path)}"
                )
            raise InputError(why)
