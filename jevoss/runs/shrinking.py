"""`--shrink`: confirm the worst findings by repeats, and reduce each to a small request that still shows it."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from jevoss.backends.calls import Slot
from jevoss.backends.modes import calls_for
from jevoss.errors import InputError
from jevoss.probes.wording import wording
from jevoss.protocol import UNKNOWN, Answer, Request
from jevoss.runs.log import CALLS, RunWriter
from jevoss.runs.plan import Survey
from jevoss.runs.records import Record
from jevoss.runs.reduction import Pair, Reduction
from jevoss.runs.session import Session
from jevoss.runs.shrunk import SHRUNK, Checked, Shrunk, read_shrunk
from jevoss.variants import REPEAT

Json = Mapping[str, Any]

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
_BYTES_PER_WORD = 7

_encode = msgspec.json.Encoder().encode


def budget_of(options: Json, probes: Sequence[str]) -> int:
    """The most requests that the options allow for shrinking, which is 0 if they do not ask for it."""
    budget: int = options.get("shrink_budget", DEFAULT_BUDGET if options.get("shrink") else 0)
    if budget and not probes:
        raise InputError("--shrink reduces the findings of probes, and this run has none. Use `jevoss probe`.")
    if budget and KEY in probes:
        raise InputError(f'--shrink saves its calls under "{KEY}", so no probe may have that name.')
    if 0 < budget < SMALLEST_BUDGET:
        raise InputError(f"--shrink-budget must be at least {SMALLEST_BUDGET}, since repeats confirm each finding.")
    return budget


def with_shrinking(session: Session, budget: int) -> Survey:
    """The session's survey, as if the whole budget went on the largest item with its unrelated text."""
    header, survey = session.header, session.survey
    largest = max((item.request() for item in session.items), key=lambda request: len(_encode(request)))
    filler = max(header.probe_options.words) if any(probe.name == "distractors" for probe in header.probes) else 0
    calls = budget * calls_for(session.target, largest)
    characters = calls * (len(_encode(largest)) + filler * _BYTES_PER_WORD)
    return replace(
        survey, requests=survey.requests + budget, calls=survey.calls + calls, characters=survey.characters + characters
    )


async def shrink(session: Session, writer: RunWriter, findings: Sequence[Json], probes: Json, budget: int) -> None:
    """Work through the findings that no earlier command has, saving each result as it comes."""
    results = read_shrunk(writer.path)
    waiting = _in_turn([finding for finding in findings if finding["id"] not in results], probes)
    positions = {item.id: position for position, item in enumerate(session.items)}
    # The log only grows, so its size tells this command's keys from those of an earlier one.
    stem = f"{KEY}/{(writer.path / CALLS).stat().st_size}"
    streak = _NOISY_STREAK if probes[REPEAT]["flip_rate"]["value"] else _STREAK

    async def work(finding: Json, share: int) -> int:
        slot = Slot(positions[finding["item"]], f"{stem}-{finding['id']}")
        sure = session.header.sure if probes[finding["probe"]]["event"] == "sure" else None
        case = _Case(session, writer, slot, finding, sure, streak, share)
        if (checked := await case.settle()) is not None:
            results[finding["id"]] = checked
            writer.save_json(SHRUNK, results)
        return case.sent

    while waiting and budget >= SMALLEST_BUDGET:
        size = min(_WAVE, len(waiting), max(budget // _SHARE, 1))
        wave, waiting = waiting[:size], waiting[size:]
        # When the run has to stop, calls in flight are paid for, so they finish and are saved first.
        for spent in await asyncio.gather(*(work(each, budget // size) for each in wave), return_exceptions=True):
            if isinstance(spent, BaseException):
                raise spent
            budget -= spent


def _in_turn(findings: Sequence[Json], probes: Json) -> list[Json]:
    """Weak probes take turns, then the others. A probe's second finding on an item waits for its other items."""
    seen, turns = Counter[tuple[str, str]](), Counter[tuple[str, int]]()
    ranks = {}
    for finding in findings:
        probe = finding["probe"]
        again = seen[probe, finding["item"]]
        ranks[finding["id"]] = (probes[probe]["verdict"] != "weak", again, turns[probe, again])
        seen[probe, finding["item"]] += 1
        turns[probe, again] += 1
    # The findings of plain repeats are noise by definition.
    return sorted((f for f in findings if f["probe"] != REPEAT), key=lambda finding: ranks[finding["id"]])


def _stated(answer: Answer | None) -> float | None:
    return None if answer is None else answer.stated


class _SpentError(Exception):
    """This finding's share of the requests is used up."""


class _Case:
    """One finding. With `sure`, its bad event is any answer that is that sure, and the baseline plays no part."""

    def __init__(
        self,
        session: Session,
        writer: RunWriter,
        slot: Slot,
        finding: Json,
        sure: float | None,
        streak: int,
        share: int,
    ) -> None:
        self._session, self._writer, self._slot, self._finding, self._sure = session, writer, slot, finding, sure
        self._streak = streak
        self._share = self._limit = share
        self._known: dict[bytes, Answer | None] = {}
        self._failures = self.sent = 0

    async def settle(self) -> Checked | None:
        """None when failed calls, or too few requests, leave it open whether the finding is real."""
        finding = self._finding
        baseline, changed = Request(**finding["baseline_request"]), Request(**finding["request"])
        if self._sure is None:
            needed = {finding["baseline"], finding["answer"], finding["gold"], UNKNOWN}
            # Without the marks around unrelated text, it would no longer be clear which part is the record.
            marks = (wording(changed.language).unrelated_start, wording(changed.language).unrelated_end)
            reduction = Reduction((baseline, changed), finding["question"], finding["back"], needed, marks)
        else:
            # With fewer options it is easier to be sure, so they all stay.
            reduction = Reduction((changed, changed), finding["question"], {}, None)
        steps = reduction.steps
        if not await self._confirmed(steps[0]):
            return None if self._failures else Checked(False)
        finished = await self._search(reduction)
        self._failures = 0
        try:
            # Single answers guided the search, so a lucky one may have led it astray.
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
            pair, before = (baseline, pair[1]), self._finding["baseline_probability"]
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
                self._known[key] = await self._ask(request)
            answer = self._known[key]
            if not self._as_found(answer, changed) or (not changed and self._guessed(answer)):
                return False
        return True

    def _guessed(self, answer: Answer | None) -> bool:
        now, before = _stated(answer), self._finding["baseline_probability"]
        return now is not None and before is not None and now < before - _MOST_DOUBT_ADDED

    async def _confirmed(self, pair: Pair) -> bool:
        for request, changed in self._sides(pair):
            hits = misses = 0
            while hits < self._streak + misses:
                if self._as_found(answer := await self._ask(request), changed):
                    self._known[_encode(request)] = answer
                    hits += 1
                elif (misses := misses + 1) > 1:
                    return False
        return True

    def _as_found(self, answer: Answer | None, changed: bool) -> bool:
        finding = self._finding
        if answer is None:
            return False
        if not changed:
            return bool(answer.label == finding["baseline"])
        same: bool = finding["back"].get(answer.label, answer.label) == finding["answer"]
        return same and (self._sure is None or (answer.stated or 0) >= self._sure)

    async def _ask(self, request: Request) -> Answer | None:
        session = self._session
        try:
            session.engine.check(request)
        except InputError:
            return None
        if self.sent >= self._limit:
            raise _SpentError
        self.sent += 1
        slot = self._slot._replace(key=f"{self._slot.key}-{self.sent}")
        outcome = await session.engine.ask(request, slot)
        self._writer.append(Record.of(slot, outcome))
        session.on_outcome(outcome)
        answer = outcome.reply and outcome.reply.answers[self._finding["question"]]
        self._failures += not isinstance(answer, Answer)
        return answer if isinstance(answer, Answer) else None
