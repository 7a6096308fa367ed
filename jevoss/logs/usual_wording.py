"""The calls of a log that ask its questions in their usual words. A fit holds for one wording."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.json import encode
from msgspec.structs import replace

from jevoss.items import Item
from jevoss.logs.questions import is_inferred
from jevoss.runs.log import Run
from jevoss.runs.records import Record


def usual_calls(items: Sequence[Item]) -> tuple[Sequence[int], tuple[str, ...]]:
    """Their places, and a warning if some are left out. A wording is usual when over half of its calls have it."""
    keys = [(id(item.questions), item.abstain) for item in items]
    asked, counts = dict(zip(keys, items, strict=True)), Counter(keys)
    wordings = {
        key: {name: (is_inferred(each), item.abstain, encode(each)) for name, each in item.questions.items()}
        for key, item in asked.items()
    }
    totals = defaultdict[str, Counter[tuple[bool, bool, bytes]]](Counter)
    for key, its in wordings.items():
        for name, wording in its.items():
            totals[name][wording] += counts[key]
    usual = {
        name: wording
        for name, its in totals.items()
        for wording, count in its.most_common(1)
        if 2 * count > its.total() and not wording[0]
    }
    fitting = {key for key, its in wordings.items() if all(usual.get(name, its[name]) == its[name] for name in its)}
    if len(fitting) in (0, len(asked)):
        return range(len(items)), ()
    kept = [at for at, key in enumerate(keys) if key in fitting]
    return kept, (
        f"{len(items) - len(kept):,} of {len(items):,} logged calls are left out, as they lack their questions or have "
        "another wording than most. The fit holds only for the usual wording. If that is no longer in use, import "
        "only the newer calls.",
    )


def with_usual_wording(run: Run) -> Run:
    """A run that is no log stays as it is."""
    if run.header.log is None:
        return run
    kept, warnings = usual_calls(run.items)
    return _Part(run, kept, warnings) if warnings else run


class _Part(Run):
    """Some of a log's calls, read as if there were no others."""

    def __init__(self, whole: Run, kept: Sequence[int], warnings: Sequence[str]) -> None:
        super().__init__(whole.path, [whole.items[at] for at in kept])
        self.header = replace(whole.header, items=len(kept), planned=len(kept), notes=[*whole.header.notes, *warnings])
        self._size, self._new_place = len(whole.items), {old: new for new, old in enumerate(kept)}

    def record_batches(self, size: int, start: int = 0) -> Iterator[tuple[list[int], list[Record]]]:
        for places, records in super().record_batches(self._size, start):
            rows = [row for row, record in enumerate(records) if record.item in self._new_place]
            for row in rows:
                records[row].item = self._new_place[records[row].item]
            yield [places[row] for row in rows], [records[row] for row in rows]
