"""Writing a file whole or not at all, and where a file lies."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jevoss.errors import RunError


@contextmanager
def replacing(path: Path, draft_name: str) -> Iterator[Path]:
    """A draft that takes the place of `path` if the block succeeds. A file keeps its mode, its owner and its links."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device has no content to lose.
        return
    draft, old = path.with_name(draft_name), path.stat() if path.exists() else None
    try:
        if old is not None:
            # Before any content, which must never be readable by more people than the file was.
            draft.touch(0o600)
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(draft, old.st_uid, old.st_gid)
        yield draft
        if old is not None and old.st_nlink > 1:
            shutil.copyfile(draft, path)
            draft.unlink()
            return
        if old is not None:
            shutil.copymode(path, draft)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write_text(path: Path, chunks: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(chunks)


def write_whole(path: Path, chunks: Iterable[str]) -> None:
    """For a file that jevoss keeps up to date itself. It survives a failure."""
    try:
        with replacing(path, f".{path.name}.{os.getpid()}") as draft:
            write_text(draft, chunks)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


def is_inside(path: str | Path) -> bool:
    """Whether a file is in the working folder, wherever links lead."""
    return Path(os.path.realpath(path)).is_relative_to(Path.cwd().resolve())


def is_hidden(path: str | Path) -> bool:
    """For a file in the working folder. Such files hold keys, and the settings of other programs."""
    return any(part.startswith(".") for part in Path(path).resolve().relative_to(Path.cwd().resolve()).parts)
