"""A run folder: reading one, and writing one so that a crash at any moment loses only the calls in flight."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import count, islice
from pathlib import Path
from time import strftime
from typing import Any, Self, TypeVar

import msgspec
from msgspec import Raw, Struct

from jevoss.atomic import replacing
from jevoss.errors import InputError, RunError
from jevoss.items import Gold, Item
from jevoss.protocol import Content, Question, check_questions
from jevoss.runs.migrations import migrated
from jevoss.runs.records import FORMAT, Header, Record
from jevoss.variants import REPEAT

HEADER = "run.json"
ITEMS = "items.jsonl"
CALLS = "calls.jsonl"
RUNS_FOLDER = Path("jevoss-runs")
_LOCK = ".lock"
_IGNORE = ".gitignore"
_IGNORE_ALL = b"# A run holds your data, so git ignores it.\n*\n"

T = TypeVar("T")
_encoder = msgspec.json.Encoder()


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
            raise InputError(f"{self.path} is not a saved run: {problem}{hint}")
        try:
            self._stamp = _stamp(self.path)
            data = (self.path / HEADER).read_bytes()
            found = msgspec.json.decode(data, type=_Format).format
            if found <= FORMAT:
                self.header = msgspec.json.decode(migrated(data, found), type=Header)
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"The run in {self.path} cannot be read: {error}") from None
        if found > FORMAT:
            raise InputError(
                f"{self.path} has run format {found}, and this jevoss reads up to format {FORMAT}. Upgrade jevoss."
            )
        if self.header.probes and self.header.probes[0].name != REPEAT:
            raise InputError(f"{self.path / HEADER} is damaged: its probes lack their control, {REPEAT}")

    def changed(self) -> bool:
        """Whether anything was saved since this was opened."""
        with _writing(self.path):
            return _stamp(self.path) != self._stamp

    @cached_property
    def items(self) -> list[Item]:
        questions = lru_cache(4096)(_read_questions)
        targets = lru_cache(4096)(msgspec.json.Decoder(dict[str, Gold]).decode)
        try:
            items = [
                Item(
                    s.id,
                    s.state,
                    questions(bytes(s.questions)),
                    targets(bytes(s.targets)),
                    s.lang,
                    s.tags,
                    s.abstain,
                    s.paraphrases,
                )
                for _, s in islice(self._lines(ITEMS, _StoredItem), self.header.items)
            ]
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path / ITEMS} is damaged: {error}") from None
        if len(items) < (self.header.items or 1):
            raise InputError(f"{self.path / ITEMS} is damaged: it ends after {len(items):,} of the run's items")
        return items

    def records(self) -> Iterator[tuple[int, Record]]:
        """Every whole record in the order written, each after its place in the file."""
        size = len(self.items)
        for number, (place, record) in enumerate(self._lines(CALLS, Record), 1):
            if not 0 <= record.item < size:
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


def check_free(path: Path) -> None:
    """Refuse a place where a new run would overwrite, or mix with, something else, or cannot be written."""
    if is_run(path):
        raise InputError(f"{path} already holds a run. Continue it with `jevoss resume`, or name another folder.")
    try:
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not nearest.is_dir() or (nearest == path and not _is_blank(path)):
            raise InputError(f"{nearest} is in use. A run needs a new or empty folder.")
    except OSError as error:
        raise InputError(f"Cannot save a run in {path}: {error.strerror}.") from None
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot save a run in {path}: {nearest} is read-only.")


def _is_blank(path: Path) -> bool:
    """Whether a folder is empty, but for what a crash may have left of a run that had not yet begun."""
    names = {entry.name for entry in path.iterdir()} - {_LOCK, f"{_IGNORE}.new"}
    ours = {_IGNORE, CALLS, ITEMS} | {f"{name}.new" for name in (CALLS, ITEMS, HEADER)}
    if _IGNORE not in names or not names <= ours:
        return not names
    return (path / _IGNORE).read_bytes() == _IGNORE_ALL and not (CALLS in names and (path / CALLS).stat().st_size)


def new_folder(*names: str) -> Path:
    """Make a folder under `RUNS_FOLDER` whose name tells its run apart."""
    stem = "-".join([strftime("%Y%m%d-%H%M%S"), *(re.sub(r"[^A-Za-z0-9]+", "-", n).strip("-")[:24] for n in names)])
    with _writing(RUNS_FOLDER):
        RUNS_FOLDER.mkdir(exist_ok=True)
        paths = (RUNS_FOLDER / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        while True:
            try:
                (path := next(paths)).mkdir()
            except FileExistsError:
                continue
            return path


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> RunError:
    return RunError(f"Cannot write to {path}: {error.strerror}. What was saved before is safe.")


class RunWriter:
    """The only writer of one run folder, for as long as it is entered."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock

        self.path = path
        self._lock = FileLock(path / _LOCK, blocking=False, thread_local=False)
        self._failed: RunError | None = None

    def __enter__(self) -> Self:
        from filelock import Timeout

        with _writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(f"Another process is writing {self.path}. Wait for it, or stop it.") from None
        return self

    def create(self, header: Header, items: list[Item]) -> None:
        check_free(self.path)
        self._replace(_IGNORE, [_IGNORE_ALL])
        self._replace(CALLS, [])
        self.save_items(items)
        self.save_header(header)

    def save_items(self, items: list[Item]) -> None:
        self._replace(ITEMS, (_encoder.encode_lines(items[i : i + 1000]) for i in range(0, len(items), 1000)))

    def save_header(self, header: Header) -> None:
        self.save_json(HEADER, header)

    def save_json(self, name: str, value: Any) -> None:
        self._replace(name, [msgspec.json.format(_encoder.encode(value)), b"\n"])

    def _replace(self, name: str, chunks: Iterable[bytes]) -> None:
        try:
            with replacing(self.path / name, f"{name}.new") as draft, draft.open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise _unwritable(self.path / name, error) from None

    @cached_property
    def _calls(self) -> Any:
        """The call log, unbuffered, with any torn last line removed."""
        file = (self.path / CALLS).open("r+b", buffering=0)
        if file.seek(0, 2):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole = content.rfind(b"\n") + 1
            file.truncate(whole)
            file.seek(whole)
        return file

    def append(self, record: Record) -> None:
        if self._failed:
            raise self._failed  # A record written after a torn one would be lost with it.
        line = _encoder.encode(record) + b"\n"
        try:
            while line:
                line = line[self._calls.write(line) :]
        except OSError as error:
            self._failed = _unwritable(self.path / CALLS, error)
            raise self._failed from None

    def __exit__(self, *_: object) -> None:
        if "_calls" in self.__dict__:
            self._calls.close()
        self._lock.release()
