"""A saved run used again: as a suite whose requests are sent, or as the calls that a fit may rest on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.json import encode
from msgspec.structs import replace

from jevoss.data.cells import read_time
from jevoss.data.items import Item, Source, Suite
from jevoss.data.log_questions import is_inferred
from jevoss.data.sampling import Sampling, sample
from jevoss.errors import InputError, brief, flag
from jevoss.runs.log import Run
from jevoss.runs.records import Record
from jevoss.settings import DataSettings

_FOR_RUNS = ("skip", "encoding", "data_dir", "since", "before")


def replayed_suite(run: Run, source: Source, how: Sampling, *, only_labelled: bool = False) -> Suite:
    """A seeded sample of the run's items, with their labels, and with the questions that a policy had replaced.

    `only_labelled` is for tuning, which also needs one wording.
    """
    header = run.header
    for name in DataSettings.__struct_fields__:
        if getattr(source, name) and name not in _FOR_RUNS:
            raise InputError(
                f"{run.path} is a saved run, whose items are sent as they are, so {flag(name)} cannot apply."
            )
    items, warnings = _with_requests(run)
    if source.since or source.before:
        items = _in_time(run, items, source)
    if only_labelled and header.log:
        kept, left_out = usual_calls(items)
        items, warnings = [items[at] for at in kept], (*warnings, *left_out)
    if only_labelled and not (items := [item for item in items if item.gold]):
        raise InputError(f"The items of {run.path} have no labels. Add some with `jevoss label`.")
    drawn = sample(items, how, source.skip)
    about = replace(
        header.suite,
        size=len(items),
        warnings=warnings,
        inferred_options={},
        rare_classes=drawn.rare_classes,
        skipped=drawn.skipped,
    )
    source = Source(str(run.path.resolve()), skip=source.skip, since=source.since, before=source.before)
    suite = Suite(about, drawn.items, source, files=header.inputs, extra_items=drawn.extra_items)
    return policy.reworded_suite(suite, undo=True) if (policy := header.load_policy()) else suite


def _in_time(run: Run, items: list[Item], source: Source) -> list[Item]:
    since, before = _moment("since", source.since, -math.inf), _moment("before", source.before, math.inf)
    records = (record for _, record in run.records() if record.time is not None and since <= record.time < before)
    wanted = {run.items[record.item].id for record in records if record.item < len(run.items)}
    if not (items := [item for item in items if item.id in wanted]):
        raise InputError(f"No call of {run.path} is in the time that --since and --before give.")
    return items


def _moment(option: str, text: str | None, default: float) -> float:
    if text is None:
        return default
    try:
        return read_time(text)
    except ValueError:
        raise InputError(f'{flag(option)} needs a time such as 2026-01-31T14:05, not "{brief(text)}".') from None


def _with_requests(run: Run) -> tuple[list[Item], tuple[str, ...]]:
    """The items whose whole request is known, and a warning if some are not."""
    log = run.header.log
    if log is None or not (log.without_state or log.without_questions):
        return run.items, ()
    with_state = [item for item in run.items if item.state != "" or not log.without_state]
    if not with_state:
        raise InputError(
            f"{run.path} holds no states, so there is nothing to send. Import the log again, and say where the text is "
            "with --request or --text, or join it by id with --labels. A request with media is never sent."
        )
    if not (items := [item for item in with_state if not any(map(is_inferred, item.questions.values()))]):
        raise InputError(
            f"{run.path} lacks the wording of its questions, so they cannot be sent. Import the log again, and give "
            "them with --questions."
        )
    lacking = len(run.items) - len(items)
    return items, (f"{lacking:,} of {len(run.items):,} logged calls are left out, as they cannot be sent again.",)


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
