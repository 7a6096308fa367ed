"""Compare saved runs, decisions files and live targets."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from msgspec import structs

from jevoss.analysis.comparison.alignment import ComparedTarget, check_items
from jevoss.analysis.comparison.summary import summarise_comparison
from jevoss.analysis.gates import DIFF, check_gates, parse_gates
from jevoss.analysis.run_reader import read_table
from jevoss.api.batch import Batch, server_of
from jevoss.api.blocking import blocking
from jevoss.api.candidates import Candidate, CandidateSpec, candidate_for, unique_names
from jevoss.api.outputs import files_read
from jevoss.api.preparing import DEFAULT_SUITE, prepare
from jevoss.api.report import Report
from jevoss.api.result_commands import with_commands
from jevoss.api.targeting import resolve_target
from jevoss.errors import InputError, UnreachableError, flag
from jevoss.items import Suite
from jevoss.runs.command import repeat, shell_line
from jevoss.runs.log import Run
from jevoss.runs.runner import Runner
from jevoss.runs.writer import check_free
from jevoss.scheduler.client import Client
from jevoss.settings import OPTIONS, Settings, keywords, parse_settings
from jevoss.settings.definitions import DataSettings
from jevoss.target import DEFAULT_SURE, Target
from jevoss.targets.config import NAME
from jevoss.urls import origin

MAX_TARGETS = 12
_ALSO_FOR_SAVED = ("encoding", "yes", "budget", "dry_run")
# What a saved run decides for the live targets beside it.
_INHERITED = (
    "seed",
    "thorough",
    "orders",
    "words",
    "attacks",
    "filler",
    "tries",
    "goal",
    "field",
    "added_words",
    *DataSettings.__struct_fields__,
)


@keywords("compare")
async def compare_async(*targets: CandidateSpec, **options: Any) -> Report:
    """Compare two or more targets on the items that they share. Each difference is the later minus the earlier.

    A target is a run's folder, a `Report`, a decisions file, a name, a URL, `NAME=URL`, `NAME=PATH` or a function.
    Live ones are probed on `suite`, or without it, as the first saved run was.
    """
    planned = PlannedComparison(targets, parse_settings("compare", options))
    await planned.send()
    return planned.report()


compare = blocking(compare_async)


class PlannedComparison:
    """A comparison whose live runs have been checked and priced, and not yet sent."""

    def __init__(self, specs: Sequence[CandidateSpec], settings: Settings) -> None:
        if not 2 <= len(specs) <= MAX_TARGETS:
            raise InputError(
                f"A comparison takes 2 to {MAX_TARGETS} targets, not {len(specs)}. Each is a saved run, "
                "a decisions file, a target's name, a URL or NAME=URL."
            )
        self.settings = settings
        self.candidates = [candidate_for(spec, settings.encoding) for spec in specs]
        self.notes = [each.note for each in self.candidates if each.note]
        runs = [each.saved.run for each in self.candidates if each.saved and each.saved.run]
        self.template = runs[0] if runs and settings.suite is None else None
        """The saved run that live targets repeat."""
        live = {at: each for at, each in enumerate(self.candidates) if each.saved is None}
        targets = [resolve_target(settings.updated(target=each.spec, api_key=None)) for each in live.values()]
        configured = [target.fallback_below for target in targets if target.fallback_below != DEFAULT_SURE]
        sure = self._common_sure([*(run.header.settings.sure for run in runs), *configured])
        for each in self.candidates:
            each.use_settings(sure=sure, **settings.explicit("tolerance"))
        self.runners = self._prepare(live, targets, sure)
        """By place among the targets."""
        self.names = unique_names(self.candidates)
        self._check()
        self.batch = Batch(list(self.runners.values()), settings)

    def _common_sure(self, values: Sequence[float]) -> float:
        if "sure" in self.settings.given or not values:
            return self.settings.sure
        if len(set(values)) > 1:
            self.notes.append(f"The runs were made with different --sure. All figures use the first, {values[0]:g}.")
        return values[0]

    def _prepare(self, live: dict[int, Candidate], targets: list[Target], sure: float) -> dict[int, Runner]:
        suite = self.settings.suite
        if not live:
            for name in self.settings.given:
                if not OPTIONS[name].is_for("report") and name not in _ALSO_FOR_SAVED:
                    raise InputError(f"{flag(name)} is for live targets, and these are all saved.")
            return {}
        if suite is None and self.template is None and len(live) < len(self.candidates):
            raise InputError("A decisions file holds no states to send. Name the items that it answers with --suite.")
        self._check_servers(targets)
        runners = {}
        for (at, candidate), target in zip(live.items(), targets, strict=True):
            takes_key = target.endpoint or not any(other.endpoint for other in targets)
            settings = self.settings.updated(target=candidate.spec, run=None, **{} if takes_key else {"api_key": None})
            if self.template is not None:
                runner = _prepare_like(self.template, settings, sure)
            else:
                runner = prepare(DEFAULT_SUITE if suite is None else suite, settings, sure=sure)
                suite = runner.suite
            candidate.names = candidate.names or [runner.target.name]
            runners[at] = runner
        return runners

    def _check_servers(self, targets: Sequence[Target]) -> None:
        """Refuse a key or model that several servers would get."""
        hosts = {origin(target.endpoint) for target in targets if target.endpoint}
        others = {target.backend for target in targets if not target.endpoint and not target.function}
        for name, setting, servers in (("api_key", "key_env", hosts), ("model", "model", hosts | others)):
            if name in self.settings.given and len(servers) > 1:
                raise InputError(
                    f"One {flag(name)} would go to {len(servers)} different servers. Give each target its own "
                    f"{setting} in a [targets.NAME] table of jevoss.toml, or probe each alone and compare the runs."
                )
        for a, b in combinations(targets, 2):
            if a.endpoint and _identity(a) == _identity(b):
                self.notes.append(
                    f"{a.name} and {b.name} ask the same server in the same way, so one model is compared with itself."
                )

    def _check(self) -> None:
        """Everything that can be known to be wrong before a request is sent."""
        items, headers, variants = [], [], []
        for at, candidate in enumerate(self.candidates):
            if saved := candidate.saved:
                items.append((self.names[at], saved.table.decisions.items, saved.run is not None))
                headers.append(saved.header)
                variants.append({f"{probe}/{v.name}" for probe, infos in saved.table.variants.items() for v in infos})
            else:
                runner = self.runners[at]
                items.append((self.names[at], runner.context.items, True))
                headers.append(runner.header)
                variants.append(runner.header.variant_keys)
                if self.settings.run is not None:
                    runner.path = self._folder(at)
                    check_free(runner.path)
        for (a, ours, a_has_states), (b, theirs, b_has_states) in combinations(items, 2):
            check_items(a, ours, b, theirs, states=a_has_states and b_has_states)
        gates = parse_gates(self.settings.require)
        for at, its_gates in (
            (-1, gates),
            (0, [gate for gate in gates if gate.key.startswith(DIFF) and gate.within is None]),
        ):
            # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
            if headers[at].status == "complete" or self.candidates[at].saved is None:
                try:
                    check_gates(its_gates, items[at][1], headers[at], variants[at], comparing=True)
                except InputError as error:
                    raise InputError(f"{self.names[at]}: {error}") from None

    def _folder(self, at: int) -> Path:
        stems = [re.sub(r"[^\w+-]+", "-", name).strip("-") for name in self.names]
        clash = not stems[at] or sum(stem.casefold() == stems[at].casefold() for stem in stems) > 1
        return Path(self.settings.run or "runs", f"{at + 1}-{stems[at]}" if clash else stems[at])

    async def send(self) -> None:
        self.batch.check_consent()
        for at, runner in self.runners.items():
            try:
                # No decision is asked, and no folder made.
                if runner.target.endpoint:
                    async with Client(runner.target).connected():
                        pass
            except UnreachableError as error:
                raise UnreachableError(
                    f"{self.names[at]}: {error}\nNothing was sent. {self._one_at_a_time()}"
                ) from None
        await self.batch.send()

    def _one_at_a_time(self) -> str:
        """The commands that compare the same targets with one server up at a time."""
        lines: list[str] = []
        saved: list[object] = []
        for at, candidate in enumerate(self.candidates):
            folder = candidate.path or self._folder(at)
            renamed = folder.stem != self.names[at] and NAME.fullmatch(self.names[at])
            saved.append(f"{self.names[at]}={folder}" if renamed else folder)
            if candidate.saved is None:
                header = self.runners[at].header
                command = repeat(header, folder, run=str(folder)) if header.source else None
                if command is None:
                    return "Start the server, and try again."
                lines += [f"# {'stop that server, and start' if lines else 'start'} {self.names[at]}", command]
        lines.append(shell_line("jevoss", "compare", *saved))
        lead = "Start the server and try again.\nIf only one model fits at a time, take them in turn:"
        return "\n  ".join([lead, *lines])

    def report(self) -> Report:
        compared = []
        for at, (name, candidate) in enumerate(zip(self.names, self.candidates, strict=True)):
            if candidate.saved:
                compared.append(replace(candidate.saved, name=name))
            else:
                run = self.runners[at].context.saved()
                compared.append(ComparedTarget(name, "live", read_table(run), run.header, run))
        result = summarise_comparison(compared, self.notes)
        result = structs.replace(result, targets=[with_commands(each.result, each.header) for each in compared])
        return Report(result, {each.name: each.table for each in compared}, self.inputs).gated(self.settings.require)

    @property
    def inputs(self) -> list[str]:
        """The files that the comparison, and each of its runs, is made from."""
        headers = [each.saved.header for each in self.candidates if each.saved]
        headers += [runner.header for runner in self.runners.values()]
        return [*(str(each.path.resolve()) for each in self.candidates if each.path), *chain(*map(files_read, headers))]


def _prepare_like(template: Run, settings: Settings, sure: float) -> Runner:
    """A run of a live target on a saved run's items, with its seed, probes and their options."""
    for name in settings.explicit(*_INHERITED).keys() - {"encoding"}:
        raise InputError(
            f"Without --suite, live targets get the items and variants of {template.path}, so {flag(name)} "
            "cannot apply. Leave it out, or name the data with --suite."
        )
    header, limit = template.header, settings.limit
    if limit and limit > len(template.items):
        longer = shell_line("jevoss", "resume", template.path, "--limit", limit)
        raise InputError(f"{template.path} has only {len(template.items):,} items. Extend it first: {longer}")
    attack = header.attack is not None and settings.probes is None
    probes = settings.probes or tuple(info.name for info in header.probes) or ("none",)
    inherited = header.settings.explicit(*_INHERITED, "tolerance", "limit") | {"probes": probes}
    if limit or bool(header.probes) != (probes != ("none",)):
        inherited["limit"] = limit or header.settings.limit
    suite = Suite(header.suite, template.items[: limit or None], header.source, files=tuple(files_read(header)))
    suite = structs.replace(suite, extra_items=template.extra_items)
    return prepare(suite, settings.updated(**inherited), sure=sure, options=header.probe_options, attack=attack)


def _identity(target: Target) -> tuple[Any, ...]:
    asked = (target.model, target.mode, target.samples, target.reasoning, target.extra, target.calibration)
    return server_of(target), str(target.endpoint).split("/", 3)[3:], *asked, target.fallback
