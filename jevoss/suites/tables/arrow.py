"""Parquet files and `datasets` splits, read a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from jevoss.errors import missing_extra
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.notes import Notes
from jevoss.suites.tables.records import as_json
from jevoss.suites.tables.table import Key, Needed, Rows, Table
from jevoss.text import unreadable

BATCH = 2000


def parquet_table(path: Path) -> Table:
    """A Parquet file's table, with the label names that `datasets` saves in it."""
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise missing_extra("suites", "Reading a Parquet file") from None
    errors = (pyarrow.ArrowException, OSError, ValueError, OverflowError)
    try:
        schema = parquet.read_schema(path)
    except errors as error:
        raise unreadable(f"{path} as Parquet", error) from error

    def batches(columns: list[str]) -> Iterator[dict[str, list[Any]]]:
        try:
            with parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(BATCH, columns=columns):
                    yield batch.to_pydict()
        except errors as error:
            raise unreadable(f"{path} as Parquet", error) from error

    structs = [column.name for column in schema if pyarrow.types.is_struct(column.type)]
    return batched_table(str(path), schema.names, batches, _saved_names(schema.metadata or {}), structs)


def _saved_names(metadata: dict[bytes, bytes]) -> dict[str, Sequence[str]]:
    try:
        features = msgspec.json.decode(metadata[b"huggingface"])["info"]["features"].items()
        return {name: msgspec.convert(f["names"], list[str]) for name, f in features if "names" in f}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def is_dataset(rows: object) -> bool:
    """Whether this is a split from `datasets`, asked without importing it."""
    return hasattr(rows, "select_columns") and bool(getattr(rows, "features", None))


def dataset_table(name: str, dataset: Any) -> Table:
    """The table of a `datasets.Dataset`."""
    return batched_table(
        name, list(dataset.features), partial(dataset_batches, dataset), *feature_details(dataset.features)
    )


def dataset_batches(dataset: Any, columns: list[str]) -> Iterator[dict[str, list[Any]]]:
    yield from dataset.select_columns(columns).with_format(None).iter(BATCH)


def feature_details(features: Any) -> tuple[dict[str, list[str]], list[str]]:
    """The label names of each column of class numbers, and the columns that hold objects."""
    return (
        {column: feature.names for column, feature in features.items() if hasattr(feature, "int2str")},
        [column for column, feature in features.items() if isinstance(feature, dict)],
    )


def batched_table(
    name: str,
    columns: list[str],
    batches: Callable[[list[str]], Iterable[dict[str, list[Any]]]],
    class_names: Mapping[str, Sequence[str]],
    structs: list[str],
) -> Table:
    def rows(needed: Needed) -> Rows:
        index = 0
        for batch in batches([column for column in columns if column_key(column) in needed]):
            keys = list(map(column_key, batch))
            for cells in zip(*batch.values(), strict=True):
                yield index, dict(zip(keys, cells, strict=True))
                index += 1

    by_key: dict[Key, Sequence[str]] = {column_key(column): known for column, known in class_names.items()}
    return as_json(Table(Notes(name, "index"), columns, rows, by_key, set(map(column_key, structs))))
