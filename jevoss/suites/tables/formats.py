"""Opening a file as a table, by its name. Parquet files and `datasets` splits are read here, a batch at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import InputError, missing_extra
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.delimited import delimited_table
from jevoss.suites.tables.records import as_json_value, json_table, yaml_table
from jevoss.suites.tables.table import HeaderNames, Notes, Table
from jevoss.text import uncompressed_name, unreadable

DELIMITED = (".csv", ".tsv", ".tab")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
YAML = (".yaml", ".yml")
PARQUET = (".parquet", ".pq")
_BATCH = 2000

Batches = Callable[[list[str]], Iterable[dict[str, list[Any]]]]
"""From the names of some columns to their cells, for a number of rows at a time."""


def open_table(
    path: Path, names: HeaderNames, encoding: str | None, sheet: str | None = None, *, is_log: bool = False
) -> Table:
    """A log may have any name, and is JSON unless the name says otherwise."""
    suffix = uncompressed_name(path).suffix.lower()
    if path.suffix.lower() in WORKBOOKS:
        from jevoss.suites.tables.workbook import workbook_table

        return workbook_table(path, sheet, names)
    if path.suffix.lower() in PARQUET:
        return _parquet_table(path)
    if suffix in (*WORKBOOKS, *PARQUET, ".zip", ".tar", ".tgz", ".7z"):
        raise InputError(f"{path} is an archive. Unpack it first.")
    if suffix in DELIMITED or (suffix == ".txt" and not is_log):
        return delimited_table(path, encoding, names)
    if suffix in YAML:
        return yaml_table(path, encoding, names)
    if suffix in JSON or is_log:
        return json_table(path, encoding, names)
    raise InputError(
        f"cannot tell the format of {path}. Its name must end in .csv, .tsv, .xlsx, .json, .jsonl, .yaml or .parquet."
    )


def _parquet_table(path: Path) -> Table:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise missing_extra("suites", "Reading a Parquet file") from None
    errors = (pyarrow.ArrowException, OSError, ValueError, OverflowError)

    def batches(columns: list[str]) -> Iterator[dict[str, list[Any]]]:
        try:
            with parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(_BATCH, columns=columns):
                    yield batch.to_pydict()
        except errors as error:
            raise unreadable(f"{path} as Parquet", error) from error

    try:
        return columnar_table(str(path), batches, *describe_schema(parquet.read_schema(path)))
    except errors as error:
        raise unreadable(f"{path} as Parquet", error) from error


def dataset_table(name: str, dataset: Any) -> Table:
    """The table of a `datasets.Dataset`."""
    return columnar_table(
        name,
        lambda columns: dataset.select_columns(columns).with_format(None).iter(_BATCH),
        *describe_schema(dataset.features.arrow_schema),
    )


def describe_schema(schema: Any) -> tuple[list[str], dict[str, list[str]], list[str]]:
    """The columns, the class names that `datasets` saves for some, and the columns that hold objects."""
    try:
        features = msgspec.json.decode(schema.metadata[b"huggingface"])["info"]["features"]
        class_names = {name: list(each["names"]) for name, each in features.items() if "names" in each}
    except (LookupError, ValueError, TypeError, AttributeError):
        class_names = {}
    return schema.names, class_names, [column.name for column in schema if str(column.type).startswith("struct")]


def columnar_table(
    name: str, batches: Batches, columns: list[str], class_names: Mapping[str, Sequence[str]], padded: list[str]
) -> Table:
    # `datasets` marks a row without a label with -1.
    numbered = {column: dict(enumerate(names)) | {-1: None} for column, names in class_names.items()}

    def rows(paths: Collection[str]) -> Iterator[Any]:
        used = [column for column in columns if any(column_key(column) in column_key(path) for path in paths)]
        for batch in batches(used or columns):
            for column in numbered.keys() & batch.keys():
                batch[column] = [numbered[column].get(cell, cell) for cell in batch[column]]
            for cells in zip(*batch.values(), strict=True):
                yield as_json_value(dict(zip(batch, cells, strict=True)))

    return Table(
        Notes(name, "index"), lambda paths: enumerate(rows(paths)), columns, class_names=class_names, padded=padded
    )
