"""A copy of each hub split that was read before, which opens without importing `datasets` or `pyarrow`."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct
from platformdirs import user_cache_path

from jevoss.atomic import replacing
from jevoss.suites.manifest import Origin
from jevoss.suites.remote import hub_folder, hub_split
from jevoss.suites.tables.arrow import batched_table, dataset_batches, dataset_table, feature_details
from jevoss.suites.tables.table import Table

# A copy is read whole. Beyond this, reading a batch at a time matters more than starting quickly.
_MOST_BYTES = 2**25
_MEDIA = re.compile(r"(Image|Audio|Video|Pdf)\(")


class _Copy(Struct):
    version: str
    """Of the data that it was made from."""
    columns: dict[str, list[Any]]
    class_names: dict[str, list[str]]
    structs: list[str]


def hub_table(origin: Origin, data_dir: str | None) -> Table:
    name, folder = origin.hub or "", hub_folder(origin, data_dir)
    key = ascii((str(folder.resolve()) if folder else name, origin.config, origin.split))
    path = user_cache_path("jevoss") / "hub" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.msgpack"
    version = _version(origin, folder)
    with suppress(OSError, ValueError):
        if version and (copy := msgspec.msgpack.decode(path.read_bytes(), type=_Copy)).version == version:
            columns = copy.columns
            return batched_table(
                name, list(columns), lambda wanted: [{c: columns[c] for c in wanted}], copy.class_names, copy.structs
            )
    dataset = hub_split(origin, data_dir)
    # Without a copy the suite only starts more slowly, and a column that nothing needs may fail to decode.
    with suppress(Exception):
        if version and dataset.data.nbytes <= _MOST_BYTES and not _MEDIA.search(repr(dataset.features)):
            _save(path, version, dataset)
    return dataset_table(name, dataset)


def _version(origin: Origin, folder: Path | None) -> str | None:
    """What changes when the data does. None for a branch or a tag, which may have moved."""
    if folder is None:
        return origin.revision if re.fullmatch(r"[0-9a-f]{40}", origin.revision or "") else None
    files = [(str(file), file.stat()) for file in sorted(folder.rglob("*")) if file.is_file()]
    return ascii([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files])


def _save(path: Path, version: str, dataset: Any) -> None:
    columns: dict[str, list[Any]] = {column: [] for column in dataset.features}
    for batch in dataset_batches(dataset, list(columns)):
        for column, cells in batch.items():
            columns[column] += cells
    copy = _Copy(version, columns, *feature_details(dataset.features))
    data = msgspec.msgpack.encode(copy)
    # Some values, such as dates, would come back as another type.
    if msgspec.msgpack.decode(data, type=_Copy) == copy:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, f".{path.name}.{uuid4().hex}") as draft:
            draft.write_bytes(data)
