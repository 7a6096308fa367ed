"""Writing a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, draft_name: str) -> Iterator[Path]:
    """A draft beside `path`, which takes its place if the block succeeds and is removed if not."""
    draft = path.with_name(draft_name)
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
