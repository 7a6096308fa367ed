"""Writing a run folder, so that a crash at any moment loses only the calls in flight."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from time import strftime
from typing import Any, Self

import msgspec

from jevoss.atomic import replacing
from jevoss.data.items import Suite
from jevoss.errors import InputError, RunError
from jevoss.runs.command import shell_line
from jevoss.runs.log import CALLS, EXTRA, HEADER, ITEMS, RUNS_FOLDER, Run, is_run
from jevoss.runs.records import Header, Record

_LOCK = ".lock"
_IGNORE = ".gitignore"
_IGNORE_ALL = b"# A run holds your data, so git ignores it.\n*\n"
_encoder = msgspec.json.Encoder()


def check_free(path: Path) -> None:
    """Refuse a place where a new run would overwrite, or mix with, something else, or cannot be written."""
    if is_run(path):
        if _is_log(path):
            raise InputError(f"{path} already holds a run of logged calls. Name another folder.")
        resume = shell_line("jevoss", "resume", path)
        raise InputError(f"{path} already holds a run. Name another folder, or continue it: {resume}")
    try:
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not nearest.is_dir() or (nearest == path and not _is_blank(path)):
            raise InputError(f"{nearest} is in use. A run needs a new or empty folder.")
    except OSError as error:
        raise InputError(f"Cannot save a run in {path}: {error.strerror}.") from None
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot save a run in {path}: {nearest} is read-only.")


def _is_log(path: Path) -> bool:
    try:
        return Run(path).header.log is not None
    except InputError:
        return False


def _is_blank(path: Path) -> bool:
    """Whether a folder is empty, but for what a crash may have left of a run that had not yet begun."""
    names = {entry.name for entry in path.iterdir()} - {_LOCK, f"{_IGNORE}.new"}
    ours = {_IGNORE, CALLS, ITEMS, EXTRA} | {f"{name}.new" for name in (CALLS, ITEMS, EXTRA, HEADER)}
    if _IGNORE not in names or not names <= ours:
        return not names
    return (path / _IGNORE).read_bytes() == _IGNORE_ALL and not (CALLS in names and (path / CALLS).stat().st_size)


def remove_if_unused(path: Path) -> None:
    """Remove a folder that was made for a run which then did not begin."""
    with suppress(OSError):
        if {entry.name for entry in path.iterdir()} <= {_LOCK}:
            (path / _LOCK).unlink(missing_ok=True)
            path.rmdir()


def new_folder(*names: str) -> Path:
    """Make a folder under `RUNS_FOLDER` whose name tells its run apart."""
    stem = "-".join([strftime("%Y%m%d-%H%M%S"), *(re.sub(r"[^A-Za-z0-9]+", "-", n).strip("-")[:24] for n in names)])
    with writing(RUNS_FOLDER):
        RUNS_FOLDER.mkdir(exist_ok=True)
        paths = (RUNS_FOLDER / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        while True:
            try:
                (path := next(paths)).mkdir()
            except FileExistsError:
                continue
            return path


@contextmanager
def writing(path: Path) -> Iterator[None]:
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
        self._calls: Any = None
        self._failed: RunError | None = None

    def __enter__(self) -> Self:
        from filelock import Timeout

        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(f"Another process is writing {self.path}. Wait for it, or stop it.") from None
            self._lock_file = (self.path / _LOCK).stat()
        return self

    def check_in_place(self) -> None:
        """Once the folder has been moved or deleted, its name may be another run's."""
        lock = self.path / _LOCK
        with writing(self.path):
            if not lock.exists() or not os.path.samestat(lock.stat(), self._lock_file):
                raise RunError(f"Cannot write to {self.path}: the folder has been moved or deleted.")

    def create(self, header: Header, suite: Suite) -> None:
        check_free(self.path)
        self._replace(_IGNORE, [_IGNORE_ALL])
        self._replace(CALLS, [])
        self.save_items(suite)
        self.save_header(header)

    def create_from(self, header: Header, items: Iterable[bytes], calls: Iterable[bytes]) -> None:
        """A run whose files are ready. It is whole or absent, since the header comes last."""
        check_free(self.path)
        try:
            for name, chunks in ((_IGNORE, [_IGNORE_ALL]), (ITEMS, items), (CALLS, calls)):
                self._replace(name, chunks)
            self.save_header(header)
        except BaseException:
            for name in (HEADER, CALLS, ITEMS, _IGNORE):
                with suppress(OSError):
                    (self.path / name).unlink()
            raise

    def save_items(self, suite: Suite) -> None:
        for name, items in ((ITEMS, suite.items), (EXTRA, suite.extra_items)):
            if items:
                self._replace(name, (_encoder.encode_lines(items[i : i + 1000]) for i in range(0, len(items), 1000)))

    def save_header(self, header: Header) -> None:
        self.save_json(HEADER, header)

    def save_json(self, name: str, value: Any) -> None:
        self._replace(name, [msgspec.json.format(_encoder.encode(value)), b"\n"])

    def _replace(self, name: str, chunks: Iterable[bytes]) -> None:
        self.check_in_place()
        path = self.path / name
        with writing(path), replacing(path, f"{name}.new") as draft, draft.open("wb") as file:
            file.writelines(chunks)

    def open_calls(self) -> None:
        """Open the call log, and remove any torn last line. No call may be sent until this has succeeded."""
        with writing(self.path / CALLS):
            self._calls = file = (self.path / CALLS).open("r+b", buffering=0)
            if file.seek(0, 2):
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    whole = content.rfind(b"\n") + 1
                file.truncate(whole)
                file.seek(whole)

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
        if self._calls is not None:
            self._calls.close()
        self._lock.release()
