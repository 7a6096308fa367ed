"""Data that is fetched: hub data sets and files on GitHub, or local copies of them."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import msgspec

from jevoss.atomic import replacing
from jevoss.data.formats import columnar_table, dataset_table, describe_schema
from jevoss.data.manifest import Origin, cache_folder, github_cache
from jevoss.data.table import Table
from jevoss.errors import InputError, brief, missing_extra

GITHUB = "https://raw.githubusercontent.com"
MAX_DOWNLOAD = 1_000_000_000
# A cached split is read whole. Beyond this, reading a batch at a time matters more than starting quickly.
_MAX_CACHED = 2**25
_PATIENCE = timedelta(seconds=30)
_MEDIA = re.compile(r"(Image|Audio|Video|Pdf)\(")


def hub_table(origin: Origin, data_dir: str | None) -> Table:
    """A split that was read before comes from a cache, which opens without importing `datasets` or `pyarrow`."""
    name = _safe(origin.hub or "", "hub")
    # `datasets` also prefers a local folder of that name to the hub.
    folder = _copy(data_dir, name) if data_dir else Path(name)
    key = ascii((str(folder.resolve()) if folder.exists() else name, origin.config, origin.split))
    path = cache_folder() / "hub" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.msgpack"
    version = _version(origin, folder)
    with suppress(OSError, ValueError, TypeError):
        cached_version, cells, schema = msgspec.msgpack.decode(path.read_bytes())
        if cached_version == version:
            return columnar_table(name, lambda columns: [{column: cells[column] for column in columns}], *schema)
    dataset = _hub_split(origin, name, folder if data_dir else None)
    # Without the cache the suite only starts more slowly, and a column that nothing needs may fail to decode.
    with suppress(Exception):
        if version and dataset.data.nbytes <= _MAX_CACHED and not _MEDIA.search(repr(dataset.features)):
            content = [version, dataset[:], list(describe_schema(dataset.features.arrow_schema))]
            data = msgspec.msgpack.encode(content)
            if msgspec.msgpack.decode(data) == content:  # Some values, such as dates, would come back as another type.
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with replacing(path, f".{path.name}.{uuid4().hex}") as draft:
                    draft.write_bytes(data)
    return dataset_table(name, dataset)


def _version(origin: Origin, folder: Path) -> str | None:
    """What changes when the data does. None for a branch or a tag, which may have moved."""
    if not folder.exists():
        return origin.revision if re.fullmatch(r"[0-9a-f]{40}", origin.revision or "") else None
    files = [(str(file), file.stat()) for file in sorted(folder.rglob("*")) if file.is_file()]
    return ascii([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files])


def _hub_split(origin: Origin, name: str, copy: Path | None) -> Any:
    """`datasets` keeps the download, and uses it again when offline."""
    try:
        import datasets
    except ImportError:
        raise missing_extra("suites", f"The data set {name}") from None
    # Indexing a local copy takes a moment and needs no progress bar; a download shows one.
    quiet = copy is not None and not datasets.are_progress_bars_disabled()
    if quiet:
        datasets.disable_progress_bars()
    try:
        if copy:
            return datasets.load_dataset(str(copy), origin.config, split=origin.split)
        return datasets.load_dataset(name, origin.config, split=origin.split, revision=origin.revision)
    except Exception as error:  # datasets passes on the errors of every library under it
        wanted = f'the split "{origin.split}" of {name}' + (f' (config "{origin.config}")' if origin.config else "")
        if copy:
            raise InputError(f"cannot read {wanted} from {copy}: {brief(error, 300)}") from error
        raise _not_fetched(f"{wanted} from the Hugging Face hub", name, error) from error
    finally:
        if quiet:
            datasets.enable_progress_bars()


def github_file(origin: Origin, data_dir: str | None) -> Path:
    """A file of a GitHub repository at one revision, downloaded once into the user's cache."""
    repository, path = _safe(origin.github or "", "github"), _safe(origin.path or "", "path")
    if data_dir:
        return _copy(data_dir, f"{repository}/{path}")
    revision = _safe(origin.revision or "", "revision")
    address, cached = f"{repository}/{revision}/{path}", github_cache(repository, revision, path)
    if not cached.is_file():
        try:
            _download(f"{GITHUB}/{quote(address)}", cached, origin.sha256)
        except (OSError, InputError) as error:
            raise _not_fetched(f"{path} from {repository} on GitHub", f"{repository}/{path}", error) from error
    return cached


def _download(url: str, target: Path, sha256: str | None) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    # The file takes its name only when whole, so an interrupted download is never mistaken for the data.
    with replacing(target, f".{target.name}.{uuid4().hex}") as partial:
        with partial.open("wb") as file:
            for chunk in _chunks(url):
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_DOWNLOAD:
                    raise InputError(f"it is larger than {MAX_DOWNLOAD:,} bytes")
        if sha256 and digest.hexdigest() != sha256.lower():
            raise InputError("its SHA-256 is not the one in the manifest")


def _chunks(url: str) -> Iterator[bytes]:
    from pyreqwest.client import SyncClientBuilder
    from pyreqwest.exceptions import PyreqwestError

    try:
        builder = SyncClientBuilder().connect_timeout(_PATIENCE).read_timeout(_PATIENCE)
        with builder.build() as client, client.get(url).build_streamed() as response:
            if response.status != 200:
                raise InputError(f"the server answered {response.status}")
            yield from map(bytes, iter(response.body_reader.read, None))
    except PyreqwestError as error:
        raise InputError(str(error)) from error


def _safe(value: str, key: str) -> str:
    """A name from a manifest that stays inside the folder or address that it is joined to."""
    if not all(re.fullmatch(r"[\w .@+=-]+", part) and part.strip(". ") for part in value.split("/")):
        raise InputError(f'"{key}" in [source] must be plain names joined by "/", not "{brief(value)}"')
    return value


def _copy(data_dir: str, name: str) -> Path:
    copy = Path(data_dir) / name
    if not copy.exists():
        raise InputError(
            f"{data_dir} has no copy of {name}. Put one there, or leave out --data-dir and JEVOSS_DATA_DIR."
        )
    return copy


def _not_fetched(wanted: str, copy: str, error: Exception) -> InputError:
    return InputError(
        f"cannot download {wanted}: {brief(error, 200) or type(error).__name__}\n"
        f'The suite "starter" needs no download. Without a network, put a copy at DIR/{copy} and add: --data-dir DIR'
    )
