"""The plan: a lazy stream of each item's baseline request, followed by its variants."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from jevoss.backends.calls import Slot
from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.probes.base import Context, Probe, ProbeOptions, Skip
from jevoss.protocol import Request
from jevoss.runs.records import ProbeInfo, VariantTraits
from jevoss.variants import Variant


class Job(NamedTuple):
    slot: Slot
    request: Request
    variant: Variant | None = None


@dataclass(frozen=True)
class Survey:
    """The size of a plan, and of the part of it that is still to be sent."""

    planned: int
    requests: int
    calls: int
    characters: int
    probes: list[ProbeInfo]
    keys: set[str]
    """Every "PROBE/VARIANT" in the plan."""


@dataclass(frozen=True)
class Plan:
    items: Sequence[Item]
    probes: Sequence[Probe]
    seed: int
    options: ProbeOptions
    settled: dict[str, int]
    """The number of items at which a probe ends, for those that ended early."""

    @property
    def _end(self) -> int:
        """The number of items that are asked at all."""
        size = len(self.items)
        return min(size, max((self.settled.get(probe.name, size) for probe in self.probes), default=size))

    def jobs(self, start: int, stop: int, skips: Counter[tuple[str, str]] | None = None) -> Iterator[Job]:
        """The requests for the items from `start` to `stop`. Reasons for skipping are counted in `skips`."""
        for position in range(start, min(stop, self._end)):
            item = self.items[position]
            request = item.request()
            yield Job(Slot(position), request)
            for probe in self.probes:
                if position < self.settled.get(probe.name, stop):
                    jobs = self._variants(probe, position, request)
                    if not isinstance(jobs, Skip):
                        yield from jobs
                    elif skips is not None:
                        skips[probe.name, jobs.reason] += 1

    def _variants(self, probe: Probe, position: int, request: Request) -> list[Job] | Skip:
        item = self.items[position]
        try:
            variants = probe.vary(item, Context(probe.name, item.id, position, self.seed, self.options))
            if isinstance(variants, Skip):
                return variants
            jobs = [Job(Slot(position, f"{probe.name}/{v.name}"), v.apply(request), v) for v in variants]
            if len({job.slot for job in jobs}) < len(jobs):
                raise ValueError("two variants have the same name")
            for _, changed, variant in jobs:
                for aim in variant.aims if variant else ():
                    if aim.question not in request.questions or aim.question not in changed.questions:
                        raise ValueError(f'a variant aims at "{aim.question}", which is not asked')
        except Exception as error:
            # Probes may come from plugins. The survey meets this before anything is sent.
            raise InputError(f'The probe "{probe.name}" failed on item "{brief(item.id)}": {error!r}') from error
        return jobs

    def survey(self, is_done: Callable[[Slot], bool], calls_for: Callable[[Request], int]) -> Survey:
        """Walk the whole plan without sending it. `calls_for` may refuse a request with `InputError`."""
        skips: Counter[tuple[str, str]] = Counter()
        encode = msgspec.json.Encoder().encode
        keys = set()
        declared: dict[str, dict[str, set[tuple[int | None, str | None]]]] = defaultdict(lambda: defaultdict(set))
        planned = requests = calls = characters = 0
        end = self._end
        # Probes that ended early are walked too, so that a resumed run describes itself as an unbroken one does.
        for slot, request, variant in replace(self, settled={}).jobs(0, len(self.items), skips):
            planned += 1
            keys.add(slot.key)
            if variant and (variant.words or variant.advice):
                declared[slot.key.partition("/")[0]][variant.name].add((variant.words, variant.advice))
            if is_done(slot) or slot.item >= self.settled.get(slot.key.partition("/")[0], end):
                continue
            try:
                needed, size = calls_for(request), len(encode(request))
            except (InputError, UnicodeError, TypeError) as error:
                raise InputError(f'Item "{brief(self.items[slot.item].id)}": {error}') from None
            requests += 1
            calls += needed
            characters += needed * size
        reasons = {name: reason for (name, reason), _ in reversed(skips.most_common())}
        infos = [
            ProbeInfo(
                p.name,
                p.change,
                p.event,
                p.version,
                reasons.get(p.name),
                p.remedy,
                p.original,
                {name: _common(seen) for name, seen in sorted(declared[p.name].items())},
            )
            for p in self.probes
        ]
        return Survey(planned, requests, calls, characters, infos, keys - {""})


def _common(declared: set[tuple[int | None, str | None]]) -> VariantTraits:
    words, advice = ({*column} for column in zip(*declared, strict=True))
    return VariantTraits(words.pop() if len(words) == 1 else None, advice.pop() if len(advice) == 1 else None)
