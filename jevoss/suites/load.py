"""From a suite as the user names it to a checked sample of its items."""

import dataclasses
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jevoss.errors import InputError, brief, suggest
from jevoss.items import About, Source, Suite, is_finding
from jevoss.suites.advice import MAX_CANDIDATES, command_words, explain
from jevoss.suites.catalog import builtin_manifests
from jevoss.suites.files import data_dir_of, option_files, source_files
from jevoss.suites.ids import Ids
from jevoss.suites.itemfile import NotPlainError, PlainItems
from jevoss.suites.manifest import Columns, Manifest, Origin, read_manifest, with_options
from jevoss.suites.questions import row_reader
from jevoss.suites.reader import Reader
from jevoss.suites.remote import github_file
from jevoss.suites.request import YAML, is_json, questions_text, read_questions
from jevoss.suites.rows import RowReader, header_names
from jevoss.suites.sampling import Sample, Sampling, sample
from jevoss.suites.selection import RowSelection
from jevoss.suites.spelling import Spellings, check_segments
from jevoss.suites.tables.arrow import dataset_table, is_dataset, parquet_table
from jevoss.suites.tables.delimited import delimited_table
from jevoss.suites.tables.notes import Fix, FixableError
from jevoss.suites.tables.owners import repeated_owners
from jevoss.suites.tables.records import first_line, json_table, memory_table, yaml_table
from jevoss.suites.tables.table import Table, root
from jevoss.text import uncompressed_name

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")


def load_suite(source: Source, *, limit: int | None = None, seed: int = 0, extra: bool = False) -> Suite:
    """Check the whole of a built-in suite, manifest or data file, and return a seeded sample of its items.

    With `extra`, the suite also has further items of the rare classes.
    """
    how = _sampling(source, limit, seed, extra)
    builtin = builtin_manifests().get(source.name)
    path = builtin or _existing(source.name)
    if path.suffix.lower() == ".toml":
        manifest = read_manifest(path)
    else:
        manifest = Manifest(Origin(file=str(path)), name=uncompressed_name(path).stem)
    request, fields = read_questions(source.questions) if source.questions is not None else (None, {})
    manifest = with_options(manifest, source, request)
    origin = manifest.source
    data_dir = None if origin.file else data_dir_of(source)
    if origin.hub:
        from jevoss.suites.hub_cache import hub_table

        data: Table | Path = hub_table(origin, data_dir)
    else:
        data = Path(origin.file) if origin.file else github_file(origin, data_dir)
    suite = _Loader(data, manifest, source).load(how)
    inline = source.questions == "-" or is_json(source.questions or "")
    saved = replace(
        source,
        name=source.name if builtin else str(path.resolve()),
        questions=questions_text(request) if request and inline else _absolute(source.questions),
        rows=_absolute(source.rows),
        data_dir=data_dir,
    )
    if saved.questions == _absolute(origin.file):
        # One file holds both the questions and the labelled rows, which are no part of a request.
        fields = {name: value for name, value in fields.items() if not isinstance(value, list)}
    return replace(suite, source=saved, request_fields=fields, files=source_files(saved))


def suite_from(rows: Any, source: Source, *, limit: int | None = None, seed: int = 0, extra: bool = False) -> Suite:
    """The same for data in memory: items, rows or texts in any iterable, a DataFrame or a `datasets.Dataset`."""
    how = _sampling(source, limit, seed, extra)
    request, fields = read_questions(source.questions) if source.questions is not None else (None, {})
    manifest = with_options(Manifest(name=source.name), source, request)
    table = dataset_table(source.name, rows) if is_dataset(rows) else memory_table(source.name, rows)
    return replace(_Loader(table, manifest, source).load(how), request_fields=fields, files=option_files(source))


def _sampling(source: Source, limit: int | None, seed: int, extra: bool) -> Sampling:
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}")
    if source.since or source.before:
        raise InputError(f"--since and --before choose among the calls of a saved run, and {source.name} is not one.")
    return Sampling(limit, seed, extra and not source.rows, source.skip or 0)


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
        command = shlex.join(["jevoss", "eval", "starter", "--endpoint", brief(name, 300)])
        raise InputError(f"{brief(name, 300)} is an address, not a suite. Name a server with --endpoint: {command}")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no file {brief(name, 300)}")
    hint = suggest(name, builtin_manifests()) or " To list those, run: jevoss suites"
    raise InputError(f'"{brief(name)}" is neither a file nor a built-in suite.{hint}')


class _Loader:
    """Reads one file or table. Any flags that it advises, it has tried."""

    def __init__(self, data: Table | Path, manifest: Manifest, source: Source) -> None:
        self.data, self.source = data, source
        self._tables: dict[object, Table] = {}
        self._first_line = None
        if isinstance(data, Path) and uncompressed_name(data).suffix.lower() in JSON:
            self._first_line = first_line(data, manifest.source.encoding)
        if self._made_by_jevoss():
            origin = manifest.source if manifest.questions else replace(manifest.source, skip_empty=False)
            manifest = replace(manifest, source=origin, score_labels=manifest.score_labels or "index")
        self.manifest = manifest

    def _made_by_jevoss(self) -> bool:
        """Whether these are `Item` objects, a run's items or saved findings, whose score labels are all indexes."""
        if isinstance(self.data, Table):
            return self.data.holds_items
        first = self._first_line or {}
        in_run = self.data.name == "items.jsonl" and self.data.with_name("run.json").is_file()
        return in_run or is_finding(first.get("id"), first.get("tags"))

    def load(self, how: Sampling) -> Suite:
        selection = RowSelection(self.source.rows) if self.source.rows else None
        try:
            reader, count, drawn = self._read(self.manifest, selection, how)
        except FixableError as error:
            raise InputError(explain(error, self._attempt)) from None
        manifest, notes = self.manifest, reader.notes
        name, warnings = manifest.name or self.source.name, list(notes.warnings.values())
        for lacking, number in notes.left_out.items():
            first = f"{notes.unit} {notes.first_left_out[lacking]}"
            warnings.append(f"Rows with no {lacking} are left out: {number:,}. The first is at {first}.")
        if manifest.size not in (None, count, count + notes.left_out.total()):
            warnings.append(f"This copy of {name} has {count:,} of the suite's {manifest.size:,} items.")
        for question in sorted(reader.unused_harmless):
            warnings.append(f'"harmless_answer" names the question "{brief(question)}", which no item asks.')
        if unread := reader.unread_labels():
            column = next(filter(self._holds_labels, unread[1][:MAX_CANDIDATES]), None)
            advice = f" If this holds them, add: {command_words({'label': column})}" if column else ""
            warnings.append(unread[0] + advice)
        if column := self._ungrouped_owners(reader):
            warnings.append(
                f'Values of "{brief(column)}" repeat. If such rows are alike, the intervals are too narrow. '
                f"To allow for that, add: {command_words({'group': column})}"
            )
        credits = manifest.labels_by, manifest.licence, manifest.credit
        about = About(
            name, count, *credits, tuple(warnings), reader.inferred_options, drawn.rare_classes, drawn.skipped
        )
        return Suite(about, drawn.items, extra_items=drawn.extra_items)

    def _ungrouped_owners(self, reader: Reader) -> str | None:
        if not isinstance(reader, RowReader) or reader.group or self.source.name in builtin_manifests():
            return None
        used = (*reader.text.values(), *reader.label_keys)
        return repeated_owners(reader.table, set(map(root, used)))

    def _holds_labels(self, column: str) -> bool:
        with suppress(InputError):
            self._attempt({"label": column})
            return True
        return False

    def _attempt(self, fix: Fix) -> None:
        """Read everything with more flags, and raise `InputError` if they do not help."""
        text: Fix = {"text": (fix["text"],)} if "text" in fix else {}
        manifest = with_options(self.manifest, Source(self.source.name, **(fix | text)), None)
        if not self._read(manifest, None, Sampling(1))[0].labelled and "label" in fix:
            raise InputError(f'"{brief(fix["label"])}" holds no labels')

    def _read(self, manifest: Manifest, selection: RowSelection | None, how: Sampling) -> tuple[Reader, int, Sample]:
        reader: Reader
        plain = not manifest.questions and manifest.columns == Columns()
        if plain and isinstance(self.data, Path) and {"state", "questions"} <= set(self._first_line or ()):
            with suppress(NotPlainError):
                reader = PlainItems(self.data, manifest)
                return reader, *_draw(reader, selection, how)
        key = manifest.source.sheet, manifest.columns.text
        if key not in self._tables:
            table = self.data if isinstance(self.data, Table) else open_table(self.data, manifest)
            self._tables[key] = dataclasses.replace(table, holds_items=self._made_by_jevoss())
        self._tables[key].notes.clear()
        reader = row_reader(self._tables[key], manifest)
        return reader, *_draw(reader, selection, how)


def open_table(path: Path, manifest: Manifest) -> Table:
    origin, suffix = manifest.source, uncompressed_name(path).suffix.lower()
    if suffix in JSON:
        return json_table(path, origin.encoding)
    if suffix in YAML:
        return yaml_table(path, origin.encoding)
    if suffix in DELIMITED:
        return delimited_table(path, origin.encoding, header_names(manifest))
    if path.suffix.lower() in WORKBOOKS:
        from jevoss.suites.tables.workbook import workbook_table

        return workbook_table(path, origin.sheet, header_names(manifest))
    if path.suffix.lower() in PARQUET:
        return parquet_table(path)
    if suffix in (*WORKBOOKS, *PARQUET, ".zip", ".tar", ".tgz", ".7z"):
        raise InputError(f"{path} is an archive. Unpack it first.")
    raise InputError(
        f"cannot tell the format of {path}. Its name must end in .csv, .tsv, .xlsx, .json, .jsonl, .yaml or .parquet, "
        "or in .toml for a manifest."
    )


def _draw(reader: Reader, selection: RowSelection | None, how: Sampling) -> tuple[int, Sample]:
    """The number of items and the sample. The source is read again when a pass changes how it must be read."""
    notes, origin = reader.notes, reader.manifest.source
    ids = Ids(notes, replace_repeats=bool(origin.hub or origin.github))
    while True:
        notes.left_out.clear()
        spellings = Spellings()
        stream = spellings.count(ids.assign(reader))
        drawn = sample(selection.pick(stream, notes) if selection else stream, how)
        if reader.settle(ids.count):
            ids = Ids(notes, replace_repeats=ids.replace_repeats)
        elif ids.unsettled:
            continue
        elif drawn is None:
            how = how._replace(reach=16 * how.reach)
        else:
            break
    if not ids.count:
        raise InputError(f"{notes.name} has no rows")
    if not drawn.items:
        left = "" if how.skip >= ids.count else ", and every later one repeats a skipped one or shares its group"
        raise InputError(f"No item is left after skipping {how.skip:,}: {notes.name} has {ids.count:,}{left}.")
    check_segments(drawn.items)
    items, extra = map(spellings.unify, (drawn.items, drawn.extra_items))
    return ids.count, drawn._replace(items=items, extra_items=extra)
