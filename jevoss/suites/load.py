"""From a suite as the user names it to a checked sample of its items."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jevoss.errors import InputError, brief, suggest
from jevoss.items import About, Item, Source, Suite
from jevoss.suites.catalog import builtin_manifests
from jevoss.suites.ids import Ids
from jevoss.suites.itemfile import ItemReader
from jevoss.suites.manifest import Columns, Manifest, Origin, read_manifest, with_options
from jevoss.suites.remote import github_file, hub_split
from jevoss.suites.request import is_json
from jevoss.suites.rows import table_items, wanted_columns
from jevoss.suites.sampling import sample
from jevoss.suites.selection import Chosen
from jevoss.suites.tables.arrow import dataset_table, is_dataset, parquet_table
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.delimited import delimited_table
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.records import first_line, json_table, memory_table
from jevoss.suites.tables.table import Table
from jevoss.text import read_lines

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")

_Reading = tuple[Notes, Callable[[], Iterable[tuple[int, Item]]]]


def load_suite(source: Source, *, limit: int | None = None, seed: int = 0) -> Suite:
    """Check the whole of a built-in suite, manifest or data file, and return a seeded sample of its items."""
    _check_limit(limit)
    builtin = builtin_manifests().get(source.name)
    path = builtin or _existing(source.name)
    if path.suffix.lower() == ".toml":
        manifest = read_manifest(path)
    else:
        manifest = Manifest(Origin(file=str(path)), name=path.stem)
    manifest = with_options(manifest, source)
    origin = manifest.source
    data_dir = None if origin.file else _absolute(source.data_dir or os.environ.get("JEVOSS_DATA_DIR"))
    if origin.hub:
        reading = _read_table(dataset_table(origin.hub, hub_split(origin, data_dir)), manifest)
    else:
        reading = _read_file(Path(origin.file) if origin.file else github_file(origin, data_dir), manifest)
    about, items = _draw(reading, manifest, source, limit, seed)
    saved = replace(
        source,
        name=source.name if builtin else str(path.resolve()),
        questions=source.questions if is_json(source.questions or "") else _absolute(source.questions),
        rows=_absolute(source.rows),
        data_dir=data_dir,
    )
    return Suite(about, items, saved)


def suite_from(rows: Any, source: Source, *, limit: int | None = None, seed: int = 0) -> Suite:
    """The same for data in memory: items, rows or texts in any iterable, a DataFrame or a `datasets.Dataset`."""
    _check_limit(limit)
    manifest = with_options(Manifest(name=source.name), source)
    table = dataset_table(source.name, rows) if is_dataset(rows) else memory_table(source.name, rows)
    return Suite(*_draw(_read_table(table, manifest), manifest, source, limit, seed))


def _check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}")


def _absolute(path: str | None) -> str | None:
    return str(Path(path).resolve()) if path else None


def _existing(name: str) -> Path:
    path = Path(name)
    # Unlike the methods of Path, these never raise, whatever the name.
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{path} is a folder; name a data file, a manifest or a built-in suite")
    if os.path.exists(path):  # noqa: PTH110
        return path
    if "://" in name:
        raise InputError(f"{brief(name, 300)} is an address, not a suite. Name a server with --endpoint URL.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no file {brief(name, 300)}")
    hint = suggest(name, builtin_manifests()) or ' "jevoss suites" lists them.'
    raise InputError(f'"{brief(name)}" is neither a file nor a built-in suite.{hint}')


def _read_file(path: Path, manifest: Manifest) -> _Reading:
    origin, suffix = manifest.source, path.suffix.lower()
    if suffix in JSON:
        plain = not manifest.questions and manifest.columns == Columns() and not origin.skip_empty
        if plain and {"state", "questions"} <= set(map(column_key, first_line(path, origin.encoding) or ())):
            notes, reader = Notes(str(path)), ItemReader(manifest.language, manifest.abstain)
            return notes, lambda: reader.lines(read_lines(path, origin.encoding), notes)
        table = json_table(path, origin.encoding)
    elif suffix in DELIMITED:
        table = delimited_table(path, origin.encoding, wanted_columns(manifest))
    elif suffix in WORKBOOKS:
        from jevoss.suites.tables.workbook import workbook_table

        table = workbook_table(path, origin.sheet, wanted_columns(manifest))
    elif suffix in PARQUET:
        table = parquet_table(path)
    else:
        raise InputError(
            f"cannot tell the format of {path}. Its name must end in .csv, .tsv, .xlsx, .json, .jsonl or .parquet, "
            "or in .toml for a manifest."
        )
    return _read_table(table, manifest)


def _read_table(table: Table, manifest: Manifest) -> _Reading:
    return table.notes, table_items(table, manifest).__iter__


def _draw(
    reading: _Reading, manifest: Manifest, source: Source, limit: int | None, seed: int
) -> tuple[About, list[Item]]:
    notes, read = reading
    chosen = Chosen(source.rows) if source.rows else None
    ids = Ids(notes)
    while True:
        stream = ids.assign(read())
        items = sample(chosen.pick(stream, notes) if chosen else stream, limit, seed)
        if not ids.unsettled:
            break
    if not ids.count:
        raise InputError(f"{notes.name} has no rows")
    name = manifest.name or source.name
    if manifest.size not in (None, ids.count):
        notes.warn("size", f"This copy of {name} has {ids.count:,} of the suite's {manifest.size:,} items.")
    warnings = tuple(notes.warnings.values())
    return About(name, ids.count, manifest.labels_by, manifest.licence, manifest.credit, warnings), items
