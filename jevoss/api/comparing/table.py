"""A table of models by suites, whose live runs have been checked and priced, and not yet sent."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import structs

from jevoss.analysis.comparison.alignment import ComparedTarget
from jevoss.analysis.gates import DIFF, parse_gates
from jevoss.analysis.leaderboard.cells import probe_key
from jevoss.analysis.leaderboard.gates import check_table_gates
from jevoss.analysis.leaderboard.summary import summarise_leaderboard
from jevoss.analysis.run_reader import read_table
from jevoss.api.batch import TableBatch
from jevoss.api.candidates import Candidate, unique_names
from jevoss.api.comparing.gathering import (
    MAX_MODELS,
    MAX_SUITES,
    Sample,
    SavedModel,
    SavedRun,
    check_samples,
    gather_models,
    runs_in,
    saved_runs,
    suite_names,
)
from jevoss.api.comparing.live import LiveTargets, folder_names, prepare_like
from jevoss.api.comparing.resuming import remainder
from jevoss.api.outputs import files_read
from jevoss.api.preparing import SuiteSpec, prepare, read_sample
from jevoss.api.report import Report
from jevoss.errors import InputError, UnreachableError, UnsupportedError, brief
from jevoss.probes import choose
from jevoss.results.leaderboard import CellReason
from jevoss.results.messages import Message
from jevoss.runs.command import shell_line
from jevoss.runs.log import Run, is_run
from jevoss.runs.runner import Runner, models_differ
from jevoss.runs.writer import new_folder
from jevoss.scheduler.client import Client
from jevoss.settings import Settings
from jevoss.target import DEFAULT_SURE
from jevoss.targets.config import NAME

_Cell = ComparedTarget | Runner | Message
"""A saved run, one that is still to be sent, or why there is neither."""


@dataclass
class _Suite:
    samples: list[Sample]
    prepare: Callable[[Settings], Runner]
    """A live target's run of it."""


@dataclass
class _Model:
    candidate: Candidate
    cells: dict[int, _Cell]
    """By the number of their suite."""
    arguments: set[int]
    """The places of the arguments that stand for it."""
    folder: str = ""
    """Where a live model's runs go, inside the table's folder."""

    @classmethod
    def of_runs(cls, saved: SavedModel) -> "_Model":
        cells: dict[int, _Cell] = {at: run.target for at, run in saved.runs.items()}
        return cls(Candidate(saved.names), cells, {run.candidate.argument for run in saved.runs.values()})

    @property
    def probe_keys(self) -> list[str]:
        headers = (cell.header for cell in self.cells.values() if not isinstance(cell, Message))
        return list(dict.fromkeys(probe_key(probe.name, probe.event) for header in headers for probe in header.probes))

    @property
    def runners(self) -> list[Runner]:
        return [cell for cell in self.cells.values() if isinstance(cell, Runner)]


class PlannedTable:
    def __init__(self, candidates: Sequence[Candidate], suites: Sequence[SuiteSpec], settings: Settings) -> None:
        for each in candidates:
            if each.saved and not each.saved.run:
                raise InputError(f"{each.path} is a decisions file, which names no suite. A table takes saved runs.")
        _check_size(sum(each.saved is None for each in candidates), len(suites))
        self.settings, self._live = settings, LiveTargets(candidates, settings)
        self.notes = self._live.notes
        self.folder = None if settings.run is None else Path(settings.run)
        live = [_Model(candidates[at], {}, {candidates[at].argument}) for at in self._live.targets]
        for model, folder in zip(live, folder_names(unique_names([m.candidate for m in live])), strict=True):
            model.folder = folder
        self._suites = [self._read(suite) for suite in suites]
        saved = gather_models([*self._numbered(saved_runs(candidates), live)], self.notes)
        self._models = sorted([*map(_Model.of_runs, saved), *live], key=lambda model: min(model.arguments))
        _check_size(len(self._models), len(self._suites))
        for number, run in chain(*(each.runs.items() for each in saved)):
            self._suites[number].samples.append(run.sample)
        self.models = unique_names([model.candidate for model in self._models])
        self.suites = unique_names(suite_names([suite.samples[0] for suite in self._suites]))
        self._check_suites(len(suites))
        for at, model in zip(self._live.targets, live, strict=True):
            model.cells = {number: self._plan(at, model, number) for number in range(len(self._suites))}
        cells = [cell for model in self._models for cell in model.cells.values()]
        if all(isinstance(cell, Message) for cell in cells):
            raise InputError(f"No model can be asked any of these suites. {next(iter(self.unsupported))}")
        self._first, self._last = self._named_at(min), self._named_at(max)
        self._check_gates()
        self.batch = TableBatch([model.runners for model in live if model.runners], settings)

    def _named_at(self, end: Callable[[Iterable[int]], int]) -> str | None:
        """The model of the first or last argument, unless that stands for several."""
        place = end(chain(*(model.arguments for model in self._models)))
        names = [name for name, model in self._named_models if place in model.arguments]
        return names[0] if len(names) == 1 else None

    def _check_gates(self) -> None:
        keys = {name: model.probe_keys for name, model in self._named_models}
        for gate in parse_gates(self.settings.require):
            for name in (self._last, self._first)[: 1 + gate.key.startswith(DIFF)]:
                known = keys[name] if name else dict.fromkeys(chain(*keys.values()))
                check_table_gates([gate], known, self.suites, self._first, self._last)

    def _read(self, spec: SuiteSpec) -> _Suite:
        rows = _rows_file(self.settings.rows, spec)
        suite = read_sample(spec, self.settings.updated(rows=rows), bool(choose(self.settings.probes)))
        sample = Sample("the live targets' sample", suite, self.settings.seed)
        return _Suite([sample], lambda settings: prepare(suite, settings.updated(rows=rows), sure=self._live.sure))

    def _numbered(self, runs: Sequence[SavedRun], live: Sequence[_Model]) -> Iterator[tuple[int, SavedRun]]:
        """Each saved run with the number of its suite, which is added unless the command names its suites."""
        named, left_out = bool(self._suites), dict[str, None]()
        resumed = {(self.folder / model.folder).resolve() for model in live} if self.folder else set()
        for run in {(run.candidate.given_name, run.path.resolve()): run for run in runs}.values():
            if run.path.resolve().parent in resumed or not run.target.run:
                continue
            sample = run.sample
            number = next((at for at, suite in enumerate(self._suites) if suite.samples[0].same_suite(sample)), None)
            if number is not None:
                yield number, run
            elif named:
                left_out[sample.suite.about.name] = None
            else:
                self._suites.append(_Suite([sample], partial(self._prepare_like, run.target.run)))
                _check_size(0, len(self._suites))
                yield len(self._suites) - 1, run
        if left_out:
            self.notes.append(f"The saved runs of other suites are left out: {brief(', '.join(left_out), 200)}.")

    def _prepare_like(self, template: Run, settings: Settings) -> Runner:
        """A table shows no attack, so none is paid for."""
        unprobed = template.header.attack is not None and settings.probes is None
        return prepare_like(template, settings.updated(probes=("none",)) if unprobed else settings, self._live.sure)

    def _check_suites(self, named: int) -> None:
        for at, suite in enumerate(self._suites):
            # The first sample of a suite that saved runs brought in is that of a run, which may have been left out.
            check_samples(suite.samples if named else suite.samples[1:])
            if any(suite.samples[0].repeats(other.samples[0]) for other in self._suites[:at]):
                raise InputError(f'The suite "{brief(self.suites[at])}" is given twice, so it would count twice.')

    def _path(self, folder: Path, model: _Model, suite: int) -> Path:
        return folder / model.folder / folder_names(self.suites)[suite]

    def _plan(self, at: int, model: _Model, suite: int) -> _Cell:
        try:
            runner = self._suites[suite].prepare(self._live.settings_for(at))
        except UnsupportedError as error:
            return Message(CellReason.UNSUPPORTED, cause=str(error).rstrip("."))
        return runner if self.folder is None else remainder(runner, self._path(self.folder, model, suite))

    @property
    def unsupported(self) -> Iterator[str]:
        """A sentence for each live cell that cannot be asked."""
        for name, model in self._named_models:
            for at, cell in model.cells.items():
                yield from [f"{name} on {self.suites[at]}: {cell}."] if isinstance(cell, Message) else ()

    @property
    def saved_runs(self) -> int:
        return sum(isinstance(cell, ComparedTarget) for model in self._models for cell in model.cells.values())

    async def send(self) -> None:
        self.batch.check_consent()
        for name, model in self._named_models:
            if model.runners:
                await _reach(name, model)
        if self.batch.runners:
            self.folder = folder = self.folder or new_folder("table")
            for model in self._models:
                for suite, cell in model.cells.items():
                    if isinstance(cell, Runner):
                        cell.path = self._path(folder, model, suite)
        await self.batch.send()

    def report(self) -> Report:
        runs = {
            suite: {name: self._outcome(name, model.cells.get(at)) for name, model in self._named_models}
            for at, suite in enumerate(self.suites)
        }
        result = summarise_leaderboard(runs, self._live.sure, self.notes, self._first, self._last)
        paths = {name: [Path(run.run) for run in result.runs if run.model == name and run.run] for name in self.models}
        settings = structs.replace(result.settings, command=_command(paths, self._live.sure, self.settings))
        return Report(structs.replace(result, settings=settings), inputs=self.inputs)

    @property
    def _named_models(self) -> list[tuple[str, _Model]]:
        return list(zip(self.models, self._models, strict=True))

    def _outcome(self, name: str, cell: _Cell | None) -> ComparedTarget | Message:
        if not isinstance(cell, Runner):
            return replace(cell, name=name) if isinstance(cell, ComparedTarget) else cell or Message(CellReason.NO_RUN)
        if cell.path and is_run(cell.path):
            run = cell.context.saved() if cell in self.batch.begun else Run(cell.path)
            return ComparedTarget(name, "live", read_table(run), run.header, run)
        if error := self.batch.errors.get(cell):
            return Message(CellReason.COULD_NOT_BEGIN, cause=str(error).rstrip("."))
        return Message(CellReason.NOT_BEGUN)

    @property
    def inputs(self) -> list[str]:
        """The files that the table's runs are made from."""
        cells = (cell for model in self._models for cell in model.cells.values() if not isinstance(cell, Message))
        return list(dict.fromkeys(chain(*(files_read(cell.header) for cell in cells))))


def _check_size(models: int, suites: int) -> None:
    for noun, number, most in (("models", models, MAX_MODELS), ("suites", suites, MAX_SUITES)):
        if number > most:
            raise InputError(f"A table takes at most {most} {noun}, and this one has {number} or more.")


def _rows_file(rows: str | None, suite: SuiteSpec) -> str | None:
    """A folder holds a file of rows for each suite, under the suite's name."""
    if rows is None or not os.path.isdir(rows):  # noqa: PTH112 (never raises)
        return rows
    name = Path(suite).stem if isinstance(suite, str | os.PathLike) else "items"
    files = [path for path in Path(rows).iterdir() if path.stem == name]
    if len(files) != 1:
        raise InputError(f'{rows} must hold one file of rows for "{name}", such as {name}.txt, and has {len(files)}.')
    return str(files[0])


async def _reach(name: str, model: _Model) -> None:
    """No decision is asked, and no folder made. A model in this process is let go before the next is loaded."""
    try:
        async with Client(model.runners[0].target).connected() as client:
            listed = client.models
    except UnreachableError as error:
        raise UnreachableError(f"{name}: {error}\nNothing was sent. Start the server, and try again.") from None
    for cell in model.cells.values():
        if not isinstance(cell, Message) and models_differ(cell.header.models, listed):
            raise InputError(
                f"{name} is not the same model as when the table began, so its old and new answers cannot be mixed. "
                "Start the original model again, or name another folder with --run."
            )


def _command(paths: dict[str, list[Path]], sure: float, settings: Settings) -> str | None:
    """The command that makes the table from its saved runs."""
    words = []
    for name, runs in paths.items():
        places = [runs[0].parent] if runs and runs_in(runs[0].parent) == sorted(runs) else runs
        words += [f"{name}={place}" if NAME.fullmatch(name) else str(place) for place in places]
    options = [*(("--sure", sure) if sure != DEFAULT_SURE else ())]
    options += ("--tolerance", settings.tolerance) if "tolerance" in settings.given else ()
    return shell_line("jevoss", "compare", *words, *options) if words else None
