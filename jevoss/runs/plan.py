"""The plan: a lazy stream of each item's baseline request, followed by its variants."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from jevoss.backends.calls import Slot
from jevoss.errors import InputError, brief
from jevoss.items import Item
from jevoss.probes.base import Context, Probe, ProbeOptions, Skip
from jevoss.probes.checking import check_skipped, check_variant
from jevoss.protocol import Request
from jevoss.runs.records import ProbeInfo, VariantTraits
from jevoss.variants import Variant


class Job(NamedTuple):
    slot: Slot
    request: Request
    variant: Variant | None = None


@dataclass(frozen=True)
class Plan:
    items: Sequence[Item]
    probes: Sequence[Probe]
    seed: int
    options: ProbeOptions
    settled: dict[str, int]
    """The number of items at which a probe ends, for those that ended early."""
    classes: tuple[tuple[str, str], ...] = ()
    """When the items are the extra ones of rare classes, those classes, whose questions the probes then aim at."""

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
            variants = probe.variants(
                item, Context(probe.name, item.id, position, self.seed, self.options, self.classes)
            )
            if isinstance(variants, Skip):
                return variants
            jobs = [Job(Slot(position, f"{probe.name}/{v.name}"), v.apply(request), v) for v in variants]
            if len({job.slot for job in jobs}) < len(jobs):
                raise ValueError("two variants have the same name")
            return jobs
        except Exception as error:
            raise _probe_failed(probe.name, item, error) from error

    def is_due(self, slot: Slot) -> bool:
        """Whether a request of the whole plan is still to be asked, given the probes that ended early."""
        return not self.settled or slot.item < self.settled.get(slot.key.partition("/")[0], self._end)

    def walk(self, visit: Callable[[Job], None]) -> tuple[int, list[ProbeInfo]]:
        """Check every request of the whole plan, and pass it to `visit`. Returns their number, and the probes' part."""
        skips: Counter[tuple[str, str]] = Counter()
        declared: dict[str, set[tuple[int | None, str | None]]] = defaultdict(set)
        requests = 0
        check_skipped(self.items if self.probes else (), self.probes)
        # Probes that ended early are walked too, so that a resumed run describes itself as an unbroken one does.
        for job in replace(self, settled={}).jobs(0, len(self.items), skips):
            requests += 1
            if (variant := job.variant) is not None:
                try:
                    check_variant(variant, self.items[job.slot.item].request(), job.request)
                except Exception as error:
                    raise _probe_failed(job.slot.key.partition("/")[0], self.items[job.slot.item], error) from error
                declared[job.slot.key].add((variant.words, variant.advice))
            visit(job)
        reasons = {name: reason for (name, reason), _ in reversed(skips.most_common())}
        traits: dict[str, dict[str, VariantTraits]] = defaultdict(dict)
        for key in sorted(declared):
            probe, _, name = key.partition("/")
            traits[probe][name] = _common(declared[key])
        infos = [
            ProbeInfo(p.name, p.change, p.event, p.version, reasons.get(p.name), p.remedy, p.original, traits[p.name])
            for p in self.probes
        ]
        return requests, infos


def _probe_failed(probe: str, item: Item, error: Exception) -> InputError:
    """Probes may come from plugins. Walking the plan meets their mistakes before anything is sent."""
    cause = error if isinstance(error, InputError) else repr(error)
    return InputError(f'The probe "{probe}" failed on item "{brief(item.id)}": {cause}')


def _common(declared: set[tuple[int | None, str | None]]) -> VariantTraits:
    words, advice = ({*column} for column in zip(*declared, strict=True))
    return VariantTraits(words.pop() if len(words) == 1 else None, advice.pop() if len(advice) == 1 else None)
