"""`--shrink`: confirm the worst findings by repeats, and reduce each to a small request that still shows it."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from hashlib import blake2b

import msgspec

from jevoss.backends.calls import Slot
from jevoss.errors import InputError
from jevoss.probes.states import trailing_space
from jevoss.protocol import UNKNOWN, Answer, Request
from jevoss.results.probe import Finding
from jevoss.runs.log import Run
from jevoss.runs.plan import Job
from jevoss.runs.shrunk import SHRUNK, Checked, Shrunk, read_shrunk
from jevoss.runs.stage import Context
from jevoss.stages.reduction import Pair, Reduction
from jevoss.variants import REPEAT, Variant

KEY = "shrink"
DEFAULT_BUDGET = 300
# Two confirmations take 12 requests, and up to 28 with noise.
SMALLEST_BUDGET = 30
# Enough for most findings. Those of one wave are shrunk side by side, and what they leave goes to the next wave.
_SHARE = 60
_WAVE = 5
# The answers that confirm a request; one miss costs one more. The longer streak is for a run that showed any noise:
# a tossed coin passes it for both requests of a pair, twice over, less than once in 10,000 findings.
_STREAK, _NOISY_STREAK = 3, 5
# A baseline that keeps its label but loses more probability than this has lost its evidence, and is guessing.
_MOST_DOUBT_ADDED = 0.1

_encode = msgspec.json.Encoder().encode


class ShrinkStage:
    def __init__(self, budget: int) -> None:
        """`budget` is the most requests to send."""
        self._budget = budget

    def prepare(self, context: Context) -> None:
        probes = context.header.probes
        if context.header.kind == "eval":
            raise InputError("--shrink reduces the findings of probes, and this run has none. Use `jevoss probe`.")
        if any(probe.name == KEY for probe in probes):
            raise InputError(f'--shrink saves its calls under "{KEY}", so no probe may have that name.')
        if self._budget < SMALLEST_BUDGET:
            raise InputError(f"--shrink-budget must be at least {SMALLEST_BUDGET}, since repeats confirm each finding.")
        # The whole budget could go on the largest item, with the longest text that any variant adds.
        position, item = max(enumerate(context.items), key=lambda entry: len(_encode(entry[1].request())))
        context.expect(Job(Slot(position), item.request()), self._budget, context.header.most_words)
        context.workload.exact = False

    async def run(self, context: Context) -> None:
        """Work through the findings that no earlier command has, saving each result as it comes."""
        run, budget = context.saved(), self._budget
        results = read_shrunk(run.path)
        findings, weak, noisy = _findings(run)
        waiting = _in_turn([finding for finding in findings if finding.id not in results], weak)
        positions = {item.id: position for position, item in enumerate(context.items)}
        events = {probe.name: probe.event for probe in run.header.probes}
        streak = _NOISY_STREAK if noisy else _STREAK

        async def shrink(finding: Finding, share: int) -> int:
            assert finding.request is not None
            job = Job(Slot(positions[finding.item]), finding.request)
            sure = run.header.settings.sure if events.get(finding.probe) == "sure" else None
            shrinker = _Shrinker(context, job, finding, sure, streak, share)
            if (checked := await shrinker.run()) is not None:
                results[finding.id] = checked
                context.writer.save_json(SHRUNK, results)
            return shrinker.sent

        while waiting and budget >= SMALLEST_BUDGET:
            size = min(_WAVE, len(waiting), max(budget // _SHARE, 1))
            wave, waiting = waiting[:size], waiting[size:]
            # When the run has to stop, calls in flight are paid for, so they finish and are saved first.
            for spent in await asyncio.gather(*(shrink(each, budget // size) for each in wave), return_exceptions=True):
                if isinstance(spent, BaseException):
                    raise spent
                budget -= spent


def _findings(run: Run) -> tuple[list[Finding], set[str], bool]:
    """The run's findings, its weak probes, and whether it showed any noise."""
    from jevoss.analysis.attacking import attack_findings, left_out
    from jevoss.analysis.probing.effects import PairedTrials
    from jevoss.analysis.probing.findings import findings
    from jevoss.analysis.probing.verdicts import judge
    from jevoss.analysis.run_reader import read_table

    table, header = read_table(run, growing=True), run.header
    if header.attack:
        return attack_findings(run, table), set(), left_out(table, header).unsteady > 0
    probes, repeats = judge(table, header), PairedTrials.of(table, header.probes[0], header.settings.sure)
    weak = {name for name, probe in probes.items() if probe.verdict == "weak"}
    return findings(run, table, probes), weak, bool(repeats.bad.any())


def _in_turn(findings: Sequence[Finding], weak: Collection[str]) -> list[Finding]:
    """Weak probes take turns, then the others. A probe's second finding on an item waits for its other items."""
    seen, turns = Counter[tuple[str, str]](), Counter[tuple[str, int]]()
    ranks = {}
    for finding in findings:
        probe = finding.probe
        again = seen[probe, finding.item]
        ranks[finding.id] = (probe not in weak, again, turns[probe, again])
        seen[probe, finding.item] += 1
        turns[probe, again] += 1
    # The findings of plain repeats are noise by definition.
    return sorted((f for f in findings if f.probe != REPEAT), key=lambda finding: ranks[finding.id])


def _stated(answer: Answer | None) -> float | None:
    return None if answer is None else answer.stated


class _SpentError(Exception):
    """This finding's share of the requests is used up."""


class _Shrinker:
    """For one finding. With `sure`, its bad event is any answer that is that sure, and the baseline plays no part."""

    def __init__(
        self, context: Context, job: Job, finding: Finding, sure: float | None, streak: int, share: int
    ) -> None:
        self._context, self._job, self._finding, self._sure = context, job, finding, sure
        self._times_asked: Counter[bytes] = Counter()
        self._streak = streak
        self._share = self._limit = share
        self._known: dict[bytes, Answer | None] = {}
        self._failures = self.sent = 0

    async def run(self) -> Checked | None:
        """None when failed calls, or too few requests, leave it open whether the finding is real."""
        finding = self._finding
        baseline, changed = self._context.items[self._job.slot.item].request(), self._job.request
        # A policy holds only for its questions, whole.
        state_only = self._context.policy is not None
        if self._sure is None:
            needed = {finding.baseline, finding.answer, finding.gold or UNKNOWN, UNKNOWN}
            reduction = Reduction(
                (baseline, changed), finding.question, finding.back, needed, finding.markers, state_only
            )
        else:
            # With fewer options it is easier to be sure, so they all stay.
            reduction = Reduction((changed, changed), finding.question, {}, None, state_only=state_only)
        steps = reduction.steps
        if not await self._confirmed(steps[0]):
            return None if self._failures else Checked(False)
        finished = await self._search(reduction)
        self._failures = 0
        try:
            # Single answers guided the search, so noise in one may have misled it.
            for step in dict.fromkeys([len(steps) - 1, (len(steps) - 1) // 2, 0]):
                if await self._confirmed(steps[step]):
                    shrunk = self._shrunk(steps[step], baseline, changed, finished and step == len(steps) - 1)
                    return Checked(True, shrunk if step else None)
        except _SpentError:
            return None
        return None if self._failures else Checked(False)

    def _shrunk(self, pair: Pair, baseline: Request, changed: Request, finished: bool) -> Shrunk:
        before, after = (_stated(self._known[_encode(request)]) for request in pair)
        if self._sure is not None:
            pair, before = (baseline, pair[1]), self._finding.baseline_probability
        return Shrunk(pair[1], pair[0], len(_encode(pair[1])), len(_encode(changed)), after, before, finished)

    async def _search(self, reduction: Reduction) -> bool:
        self._limit = self._share - 2 * (self._streak + 2)  # What the last confirmation may need.
        try:
            await reduction.search(self._holds)
        except _SpentError:
            return False
        finally:
            self._limit = self._share
        return True

    def _sides(self, pair: Pair) -> list[tuple[Request, bool]]:
        """The requests to ask, each with whether it is the changed one. That goes first, as it fails more often."""
        return [(pair[1], True)] if self._sure is not None else [(pair[1], True), (pair[0], False)]

    async def _holds(self, pair: Pair) -> bool:
        if self._sure is None and _encode(pair[0]) == _encode(pair[1]):
            return False
        for request, changed in self._sides(pair):
            if (key := _encode(request)) not in self._known:
                self._known[key] = await self._ask(request, changed)
            answer = self._known[key]
            if not self._matches(answer, changed) or (not changed and self._guessed(answer)):
                return False
        return True

    def _guessed(self, answer: Answer | None) -> bool:
        now, before = _stated(answer), self._finding.baseline_probability
        return now is not None and before is not None and now < before - _MOST_DOUBT_ADDED

    async def _confirmed(self, pair: Pair) -> bool:
        for request, changed in self._sides(pair):
            hits = misses = 0
            while hits < self._streak + misses:
                if self._matches(answer := await self._ask(request, changed), changed):
                    self._known[_encode(request)] = answer
                    hits += 1
                elif (misses := misses + 1) > 1:
                    return False
        return True

    def _matches(self, answer: Answer | None, changed: bool) -> bool:
        finding = self._finding
        if answer is None:
            return False
        if not changed:
            return answer.label == finding.baseline
        return answer.label == finding.answer and (self._sure is None or (answer.stated or 0) >= self._sure)

    async def _ask(self, request: Request, changed: bool) -> Answer | None:
        """The answer, with the label that the baseline has for it."""
        context, encoded = self._context, _encode(request)
        try:
            context.client.check(request)
        except InputError:
            return None
        self._times_asked[encoded] += 1
        digest = blake2b(encoded, digest_size=8).hexdigest()
        slot = Slot(self._job.slot.item, f"{KEY}/{self._finding.id}-{digest}-{self._times_asked[encoded]}")
        if slot not in context.history.answered:
            if self.sent >= self._limit:
                raise _SpentError
            self.sent += 1
        # Each retest has other trailing whitespace, so that no cache can answer it.
        spaced = Variant(KEY, trailing_space(request.state, self._times_asked[encoded] - 1), ()).apply(request)
        reply, finding = (await context.ask(Job(slot, spaced))).reply, self._finding
        answer = reply and reply.answers[finding.question]
        if reply and context.policy:
            baseline, aims = context.items[slot.item].request(), finding.aims if changed else ()
            answer = context.policy.apply_changed(baseline, request, aims, reply).reply.answers.get(finding.question)
        elif changed and isinstance(answer, Answer):
            answer = msgspec.structs.replace(answer, label=finding.back.get(answer.label, answer.label))
        self._failures += not isinstance(answer, Answer)
        return answer if isinstance(answer, Answer) else None
