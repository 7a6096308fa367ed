"""Writing a file whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
