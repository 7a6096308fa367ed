"""Reading a run folder."""

import os
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from jevoss.errors import InputError
from jevoss.items import Gold, Item
from jevoss.protocol import Content, Question, check_questions
from jevoss.runs.labels import with_added_labels
from jevoss.runs.migrations import migrated
from jevoss.runs.records import FORMAT, Header, Record
from jevoss.variants import REPEAT

HEADER = "run.json"
ITEMS = "items.jsonl"
EXTRA = "extra.jsonl"
CALLS = "calls.jsonl"
RUNS_FOLDER = Path("jevoss-runs")

T = TypeVar("T")


class _Format(Struct):
    format: int


class _StoredItem(Struct, gc=False):
    """An `Item` whose repeated parts are still bytes, so that equal ones are decoded once and shared."""

    id: str
    state: Content
    questions: Raw
    targets: Raw = Raw(b"{}")
    lang: str | None = None
    tags: tuple[str, ...] = ()
    abstain: bool = False
    paraphrases: dict[str, list[Content]] | None = None
    group: str | None = None
    segments: dict[str, str] | None = None
    harmless_answer: dict[str, str] | None = None
    skip_probes: dict[str, tuple[str, ...]] | None = None


def is_run(path: Path) -> bool:
    return os.path.isfile(path / HEADER)  # noqa: PTH113 (Path.is_file raises for a name that is too long or forbidden)


class Run:
    """A saved run, opened for reading. Its writer may pass the `items`, which saves reading them back."""

    def __init__(self, path: str | Path, items: list[Item] | None = None) -> None:
        self.path = Path(path)
        if items is not None:
            self.items = items
        if not is_run(self.path):
            problem = f"it has no {HEADER}" if os.path.isdir(self.path) else "there is no such folder"  # noqa: PTH112
            if os.path.isfile(self.path):  # noqa: PTH113
                problem = "it is a file, and a run is the folder that `jevoss probe` or `jevoss eval` saves"
            newest = max(RUNS_FOLDER.glob(f"[0-9]*/{HEADER}"), default=None)  # Such names start with the time.
            hint = f". The newest in {RUNS_FOLDER} is {newest.parent}" if newest else ""
            if os.path.isdir(self.path) and any(self.path.glob(f"[!0-9]*/*/{HEADER}")):  # noqa: PTH112
                hint = ". If it holds a table, give its `jevoss compare` command again, which reports it or goes on"
            raise InputError(f"{self.path} is not a saved run: {problem}{hint}")
        try:
            self._stamp = _stamp(self.path)
            data = (self.path / HEADER).read_bytes()
            version = msgspec.json.decode(data, type=_Format).format
            if version <= FORMAT:
                self.header = msgspec.json.decode(migrated(data, version), type=Header)
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"The run in {self.path} cannot be read: {error}") from None
        if version > FORMAT:
            raise InputError(
                f"{self.path} has run format {version}, and this jevoss reads up to format {FORMAT}. Upgrade jevoss."
            )
        if self.header.probes and self.header.probes[0].name != REPEAT:
            raise InputError(f"{self.path / HEADER} is damaged: its probes lack their control, {REPEAT}")

    def changed(self) -> bool:
        """Whether anything was saved since this was opened."""
        return _stamp(self.path) != self._stamp

    @cached_property
    def items(self) -> list[Item]:
        items = self._read_items(ITEMS, self.header.items)
        if len(items) < (self.header.items or 1):
            raise InputError(f"{self.path / ITEMS} is damaged: it ends after {len(items):,} of the run's items")
        return with_added_labels(self.path, items)

    @cached_property
    def extra_items(self) -> list[Item]:
        """Those of rare classes. Records number them -1, -2 and so on, which stays true when the sample grows."""
        return self._read_items(EXTRA, self.header.extra_items) if self.header.extra_items else []

    def _read_items(self, name: str, count: int | None) -> list[Item]:
        questions = lru_cache(4096)(_read_questions)
        targets = lru_cache(4096)(msgspec.json.Decoder(dict[str, Gold]).decode)
        try:
            return [
                Item(
                    s.id,
                    s.state,
                    questions(bytes(s.questions)),
                    targets(bytes(s.targets)),
                    s.lang,
                    s.tags,
                    s.abstain,
                    s.paraphrases,
                    s.group,
                    s.segments,
                    s.harmless_answer,
                    s.skip_probes,
                )
                for _, s in islice(self._lines(name, _StoredItem), count)
            ]
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from None

    def records(self, start: int = 0) -> Iterator[tuple[int, Record]]:
        """Every whole record from the place `start` on, in the order written, each after its place in the file."""
        first, size = -len(self.extra_items), len(self.items)
        for number, (place, record) in enumerate(self._lines(CALLS, Record, start), 1):
            if not first <= record.item < size:
                raise InputError(f"{self.path / CALLS}:{number}: the record is for an item that {ITEMS} lacks")
            yield place, record

    def record_at(self, place: int) -> Record:
        return next(self._lines(CALLS, Record, place))[1]

    def _lines(self, name: str, kind: type[T], place: int = 0) -> Iterator[tuple[int, T]]:
        path, decode = self.path / name, msgspec.json.Decoder(kind).decode
        try:
            with path.open("rb") as file:
                file.seek(place)
                for number, line in enumerate(file, 1):
                    if not line.endswith(b"\n"):
                        return  # Torn by a crash, or still being written.
                    try:
                        value = decode(line)
                    except (ValueError, RecursionError) as error:
                        raise InputError(f"{path}:{number}: the line is damaged: {error}") from None
                    yield place, value
                    place += len(line)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _stamp(path: Path) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in ((path / CALLS).stat(), (path / HEADER).stat())]


def _read_questions(data: bytes) -> dict[str, Question]:
    try:
        return check_questions(msgspec.json.decode(data))
    except InputError as error:
        raise ValueError(error) from None  # To be told with the file's name.
