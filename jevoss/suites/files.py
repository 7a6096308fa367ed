"""The local files that a suite is built from, listed without reading its data."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jevoss.errors import InputError
from jevoss.items import Source
from jevoss.suites.catalog import builtin_manifests
from jevoss.suites.request import is_json
from jevoss.text import read_toml

_ANY_FAULT = (InputError, OSError, ValueError, TypeError, AttributeError, RuntimeError)


def source_files(source: Source) -> tuple[str, ...]:
    """Absolute paths, with links resolved. It never raises: what a missing or faulty manifest names is left out."""
    paths: list[str] = []
    with suppress(*_ANY_FAULT):
        for path in _suite_files(source):
            paths.append(os.path.realpath(path))
    return tuple(dict.fromkeys([*paths, *option_files(source)]))


def option_files(source: Source) -> tuple[str, ...]:
    """The files that `--questions` and `--rows` name."""
    questions = source.questions if source.questions != "-" and not is_json(source.questions or "") else None
    return tuple(os.path.realpath(name) for name in (questions, source.rows) if name and "\0" not in name)


def data_dir_of(source: Source) -> str | None:
    """The folder of copies that stands in for downloads."""
    folder = source.data_dir or os.environ.get("JEVOSS_DATA_DIR")
    return os.path.realpath(folder) if folder else None


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("jevoss")


def github_cache(repository: str, revision: str, path: str) -> Path:
    """Where a downloaded file is kept."""
    return cache_folder() / "github" / repository / revision / path


def _suite_files(source: Source) -> Iterator[Path]:
    path = builtin_manifests().get(source.name) or Path(source.name)
    yield path
    if path.suffix.lower() != ".toml":
        return
    # The manifest is not checked, so that one with a fault elsewhere still protects its data.
    origin, copies = read_toml(path).get("source", {}), data_dir_of(source)
    if file := origin.get("file"):
        yield path.parent / file
    elif repository := origin.get("github"):
        file = origin.get("path")
        yield Path(copies, repository, file) if copies else github_cache(repository, origin.get("revision"), file)
    elif (name := origin.get("hub")) and not (Path(name).is_absolute() or ".." in name):
        # With no copies, `datasets` still prefers a local folder of that name to the hub.
        for folder, inner, names in os.walk(Path(copies or "", name)):
            inner[:] = sorted(part for part in inner if not part.startswith("."))
            yield from (Path(folder, file) for file in sorted(names))
