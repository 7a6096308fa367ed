"""Compare saved runs, decisions files and live targets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, Unpack

from msgspec import structs

from jevoss.analysis.comparison.alignment import ComparedTarget, check_items
from jevoss.analysis.comparison.summary import summarise_comparison
from jevoss.analysis.gates import DIFF, check_gates, parse_gates
from jevoss.analysis.run_reader import read_table
from jevoss.api.blocking import blocking
from jevoss.api.entrants import Entrant, Entry, entrant, unique_names
from jevoss.api.options import DataOptions, ProbeRunOptions, given, only
from jevoss.api.prepared import ASK_ABOVE, Prepared, too_dear
from jevoss.api.report import Report
from jevoss.api.result_commands import with_commands
from jevoss.api.running import DEFAULT_SUITE, SuiteSpec, prepare
from jevoss.api.together import reach, send_together, server_of, share_budget
from jevoss.errors import InputError, UnreachableError, flag
from jevoss.items import Suite
from jevoss.probes import choose
from jevoss.runs.command import repeat, shell_line
from jevoss.runs.log import Run, check_free
from jevoss.runs.session import Session
from jevoss.target import DEFAULT_SURE, Target
from jevoss.targets import TargetOptions, resolve
from jevoss.targets.config import NAME
from jevoss.urls import origin

MAX_TARGETS = 12
_FOR_SAVED = ("sure", "tolerance", "require", "encoding", "yes", "budget")
# What a saved run settles for the live targets beside it.
_INHERITED = ("seed", "thorough", "orders", "words", "attacks", "filler", *DataOptions.__annotations__)
_NOT_HERE = {
    "endpoint": "give each target as NAME=URL",
    "stop_early": "each run would stop on its own verdicts, before their differences are settled",
    "shrink": "use `probe` for that",
    "shrink_budget": "use `probe` for that",
}


async def compare_async(*targets: Entry, suite: SuiteSpec | None = None, **options: Unpack[ProbeRunOptions]) -> Report:
    """Compare two or more targets on the items that they share. Each difference is the later minus the earlier.

    A target is a run's folder, a `Report`, a decisions file, a name, a URL, `NAME=URL`, `NAME=PATH` or a function.
    Live ones are probed on `suite`, or without it, as the first saved run was.
    """
    contest = Contest(targets, suite, given(options, ProbeRunOptions))
    contest.refuse_if_dear()
    await contest.send()
    return contest.report()


compare = blocking(compare_async)


class Contest:
    """A comparison whose live runs have been checked and priced, and not yet sent."""

    def __init__(self, entries: Sequence[Entry], suite: SuiteSpec | None, options: Mapping[str, Any]) -> None:
        if not 2 <= len(entries) <= MAX_TARGETS:
            raise InputError(
                f"A comparison takes 2 to {MAX_TARGETS} targets, not {len(entries)}. Each is a saved run, "
                "a decisions file, a target's name, a URL or NAME=URL."
            )
        self.options = options = {name: value for name, value in given(options).items() if value is not False}
        for name in options.keys() & _NOT_HERE.keys():
            raise InputError(f"A comparison takes no {flag(name)}: {_NOT_HERE[name]}.")
        self.entrants = [entrant(entry, options.get("encoding")) for entry in entries]
        self.notes = [own.note for own in self.entrants if own.note]
        runs = [own.saved.run for own in self.entrants if own.saved and own.saved.run]
        self.model_run = runs[0] if runs and suite is None else None
        """The saved run that live targets repeat."""
        self._agree_on_sure(runs)
        self.live = self._prepare(suite)
        """By place among the targets."""
        self.names = unique_names(self.entrants)
        self._check()

    @property
    def runs(self) -> list[Prepared]:
        return list(self.live.values())

    def _agree_on_sure(self, runs: Sequence[Run]) -> None:
        own = list(dict.fromkeys(run.header.sure for run in runs))
        if len(own) > 1 and "sure" not in self.options:
            self.notes.append(f"The runs were made with different --sure. All figures use the first, {own[0]:g}.")
        self.sure: float = self.options.get("sure", own[0] if own else DEFAULT_SURE)
        for header in (own.saved.header for own in self.entrants if own.saved):
            header.sure, header.tolerance = self.sure, self.options.get("tolerance", header.tolerance)

    def _prepare(self, suite: SuiteSpec | None) -> dict[int, Prepared]:
        waiting = {at: own for at, own in enumerate(self.entrants) if own.saved is None}
        options = {name: value for name, value in self.options.items() if name not in ("run", "require")}
        if not waiting:
            for name in ["suite"] if suite is not None else [name for name in self.options if name not in _FOR_SAVED]:
                raise InputError(f"{flag(name)} is for live targets, and these are all saved.")
            return {}
        if suite is None and self.model_run is None and len(waiting) < len(self.entrants):
            raise InputError("A decisions file holds no states to send. Name the items that it answers with --suite.")
        keyed = self._one_server(list(waiting.values()))
        live: dict[int, Prepared] = {}
        for (at, own), takes_key in zip(waiting.items(), keyed, strict=True):
            mine = options | {"sure": self.sure} | ({} if takes_key else {"api_key": None})
            if self.model_run is not None:
                live[at] = _as_saved(self.model_run, own, mine)
            else:
                live[at] = prepare(DEFAULT_SUITE if suite is None else suite, own.spec, mine, check=False)
                session = live[at].session
                suite = Suite(session.header.suite, session.items, session.header.source)
            target = live[at].session.target
            own.names = own.names or [target.name]
            # The whole command is consented to at once.
            live[at].options["yes"] = True
        return live

    def _one_server(self, waiting: Sequence[Entrant]) -> list[bool]:
        """Refuse a key or model that several servers would get. True for the targets that the key is for."""
        bare = only(TargetOptions, self.options | {"api_key": None})
        targets = [resolve(own.spec, **bare) for own in waiting]
        hosts = {origin(target.endpoint) for target in targets if target.endpoint}
        others = {target.backend for target in targets if not target.endpoint} - {"function"}
        for name, setting, servers in (("api_key", "key_env", hosts), ("model", "model", hosts | others)):
            if name in self.options and len(servers) > 1:
                raise InputError(
                    f"One {flag(name)} would go to {len(servers)} different servers. Give each target its own "
                    f"{setting} in a [targets.NAME] table of jevoss.toml, or probe each alone and compare the runs."
                )
        for a, b in combinations(targets, 2):
            if a.endpoint and _identity(a) == _identity(b):
                self.notes.append(
                    f"{a.name} and {b.name} ask the same server in the same way, so one model is compared with itself."
                )
        return [bool(target.endpoint or not hosts) for target in targets]

    def _check(self) -> None:
        """Everything that can be known to be wrong before a request is sent."""
        items, headers, variants = [], [], []
        for at, own in enumerate(self.entrants):
            if own.saved:
                table = own.saved.table
                items.append((self.names[at], table.decisions.items, own.saved.run is not None))
                headers.append(own.saved.header)
                variants.append({f"{probe}/{info.name}" for probe, infos in table.variants.items() for info in infos})
            else:
                session = self.live[at].session
                items.append((self.names[at], session.items, True))
                headers.append(session.header)
                variants.append(session.survey.keys)
                self.live[at].check()
                if "run" in self.options:
                    session.path = self._folder(Path(self.options["run"]), at)
                    check_free(session.path)
        for (a, ours, worded), (b, theirs, also) in combinations(items, 2):
            check_items(a, ours, b, theirs, states=worded and also)
        gates = parse_gates(self.options.get("require", ()))
        for at, own_gates in ((-1, gates), (0, [gate for gate in gates if gate.key.startswith(DIFF)])):
            # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
            if headers[at].status == "complete" or self.entrants[at].saved is None:
                try:
                    check_gates(own_gates, headers[at].probes, variants[at], comparing=True)
                except InputError as error:
                    raise InputError(f"{self.names[at]}: {error}") from None
        if "budget" in self.options:
            share_budget(self.runs, self.options["budget"])

    def _folder(self, parent: Path, at: int) -> Path:
        stems = [re.sub(r"[^\w+-]+", "-", name).strip("-") for name in self.names]
        clash = not stems[at] or sum(stem.casefold() == stems[at].casefold() for stem in stems) > 1
        return parent / (f"{at + 1}-{stems[at]}" if clash else stems[at])

    @property
    def cost_to_agree(self) -> float | None:
        """The estimate for all runs, if it is above $1 with neither `yes` nor a budget."""
        total = sum(run.known_cost for run in self.runs)
        return total if total > ASK_ABOVE and not self.options.keys() & {"yes", "budget"} else None

    def refuse_if_dear(self) -> None:
        if self.cost_to_agree:
            raise too_dear("comparison", self.cost_to_agree)

    async def send(self) -> None:
        for at, run in self.live.items():
            try:
                await reach(run.session.target)
            except UnreachableError as error:
                raise UnreachableError(f"{self.names[at]}: {error}\nNothing was sent. {self._way_round()}") from None
        await send_together(self.runs)

    def _way_round(self) -> str:
        """The commands that compare the same targets with one server up at a time."""
        lines: list[str] = []
        saved: list[object] = []
        for at, own in enumerate(self.entrants):
            folder = own.path or self._folder(Path(self.options.get("run", "runs")), at)
            renamed = folder.stem != self.names[at] and NAME.fullmatch(self.names[at])
            saved.append(f"{self.names[at]}={folder}" if renamed else folder)
            if own.saved is None:
                header = self.live[at].session.header
                command = repeat(header, folder, run=str(folder)) if header.source else None
                if command is None:
                    return "Start the server, and try again."
                lines += [f"# {'stop that server, and start' if lines else 'start'} {self.names[at]}", command]
        lines.append(shell_line("jevoss", "compare", *saved))
        lead = "Start the server and try again.\nIf only one model fits at a time, take them in turn:"
        return "\n  ".join([lead, *lines])

    def report(self) -> Report:
        sides = []
        for at, (name, own) in enumerate(zip(self.names, self.entrants, strict=True)):
            if own.saved:
                sides.append(replace(own.saved, name=name))
            else:
                run = self.live[at].saved()
                sides.append(ComparedTarget(name, "live", read_table(run), run.header, run))
        result = summarise_comparison(sides, self.notes)
        targets = [with_commands(side.result, side.header) for side in sides]
        report = Report(structs.replace(result, targets=targets), {side.name: side.table for side in sides})
        return report.gated(self.options.get("require", ()))


def _as_saved(saved: Run, own: Entrant, options: dict[str, Any]) -> Prepared:
    """A run of a live target on the saved run's items, with its seed, probes and their options."""
    for name in _INHERITED:
        if name in options and name != "encoding":
            raise InputError(
                f"Without --suite, live targets get the items and variants of {saved.path}, so {flag(name)} "
                "cannot apply. Leave it out, or name the data with --suite."
            )
    old, limit = saved.header, options.get("limit")
    if limit is not None and limit > len(saved.items):
        longer = shell_line("jevoss", "resume", saved.path, "--limit", limit)
        raise InputError(f"{saved.path} has only {len(saved.items):,} items. Extend it first: {longer}")
    probes = choose(options.get("probes") or [info.name for info in old.probes] or "none")
    plain = prepare(
        Suite(old.suite, saved.items[:limit], old.source), own.spec, options | {"probes": "none"}, check=False
    )
    session = plain.session
    header = session.header
    header.seed, header.limit, header.probe_options = old.seed, limit or old.limit, old.probe_options
    header.tolerance = old.tolerance
    if header.options is not None:
        header.options |= {name: file for name, file in (old.options or {}).items() if name in ("attacks", "filler")}
    return Prepared(Session(header, session.items, probes, session.target, path=None), plain.options)


def _identity(target: Target) -> tuple[Any, ...]:
    asked = (target.model, target.mode, target.samples, target.reasoning, target.extra, target.calibration)
    return server_of(target), str(target.endpoint).split("/", 3)[3:], *asked, target.fallback
