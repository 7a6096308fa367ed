"""A comparison on one suite, whose live runs have been checked and priced, and not yet sent."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

from msgspec import structs

from jevoss.analysis.comparison.alignment import ComparedTarget, check_items
from jevoss.analysis.comparison.summary import has_states, summarise_comparison
from jevoss.analysis.gates import DIFF, check_gates, parse_gates
from jevoss.analysis.run_reader import read_table
from jevoss.api.batch import Batch
from jevoss.api.candidates import Candidate, unique_names
from jevoss.api.comparing.live import LiveTargets, folder_names, prepare_like
from jevoss.api.outputs import files_read
from jevoss.api.preparing import prepare
from jevoss.api.project import DEFAULT_SUITE
from jevoss.api.report import Report
from jevoss.api.result_commands import with_commands
from jevoss.errors import InputError, UnreachableError
from jevoss.runs.command import following, shell_line
from jevoss.runs.runner import Runner
from jevoss.runs.writer import check_free
from jevoss.scheduler.client import Client
from jevoss.settings import Settings
from jevoss.targets.config import NAME

MAX_TARGETS = 12


class PlannedComparison:
    def __init__(self, candidates: Sequence[Candidate], settings: Settings, *, new_policy: bool = False) -> None:
        """With `new_policy`, the second candidate is the first one's run under another policy."""
        if not 2 <= len(candidates) <= MAX_TARGETS:
            raise InputError(
                f"A comparison takes 2 to {MAX_TARGETS} targets, not {len(candidates)}. Each is a saved run, "
                "a decisions file, a target's name, a URL or NAME=URL."
            )
        self.settings, self.candidates, self.new_policy = settings, candidates, new_policy
        runs = [each.saved.run for each in candidates if each.saved and each.saved.run]
        self.template = runs[0] if runs and settings.suite is None else None
        """The saved run that live targets repeat."""
        live = LiveTargets(candidates, settings)
        self.notes, self.runners = live.notes, self._prepare(live)
        """The runners go by place among the targets."""
        self.names = unique_names(candidates)
        self._check()
        self.batch = Batch(list(self.runners.values()), settings)

    def _prepare(self, live: LiveTargets) -> dict[int, Runner]:
        suite, runners = self.settings.suite, {}
        if suite is None and self.template is None and 0 < len(live.targets) < len(self.candidates):
            raise InputError("A decisions file holds no states to send. Name the items that it answers with --suite.")
        for at in live.targets:
            if self.template is not None:
                runners[at] = prepare_like(self.template, live.settings_for(at), live.sure)
            else:
                runners[at] = prepare(DEFAULT_SUITE if suite is None else suite, live.settings_for(at), sure=live.sure)
                suite = runners[at].suite
        return runners

    def _check(self) -> None:
        """Everything that can be known to be wrong before a request is sent."""
        items, headers, variants = [], [], []
        for at, candidate in enumerate(self.candidates):
            if saved := candidate.saved:
                items.append((self.names[at], saved.table.decisions.items, has_states(saved)))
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
        for first, second in combinations(range(len(items)), 2):
            (a, ours, a_has_states), (b, theirs, b_has_states) = items[first], items[second]
            try:
                check_items(a, ours, b, theirs, states=a_has_states and b_has_states)
            except InputError:
                if not (headers[first].log and headers[second].log):
                    raise
                drift = shell_line("jevoss", "drift", self.candidates[first].path, self.candidates[second].path)
                raise InputError(
                    f"{a} and {b} are logs of different calls, so their answers cannot be paired. "
                    f"To see whether the traffic or the model has changed: {drift}"
                ) from None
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
        return Path(self.settings.run or "runs", folder_names(self.names)[at])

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
                command = following(header, folder, header.command, run=str(folder)) if header.source else None
                if command is None:
                    return "Start the server, and try again."
                lines += [f"# {'stop that server, and start' if lines else 'start'} {self.names[at]}", command]
        lines.append(shell_line("jevoss", "compare", *saved))
        lead = "Start the server and try again.\nIf only one model fits at a time, run them one after the other:"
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
        if self.new_policy:
            settings = structs.replace(result.settings, policy=compared[-1].header.settings.policy)
            result = structs.replace(result, settings=settings)
        return Report(result, {each.name: each.table for each in compared}, self.inputs)

    @property
    def inputs(self) -> list[str]:
        """The files that the comparison, and each of its runs, is made from."""
        headers = [each.saved.header for each in self.candidates if each.saved]
        headers += [runner.header for runner in self.runners.values()]
        return [*(str(each.path.resolve()) for each in self.candidates if each.path), *chain(*map(files_read, headers))]
