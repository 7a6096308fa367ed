"""From a log to a run folder, which appears only when the whole log has been read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

from jevoss.errors import InputError, RunError, brief
from jevoss.items import About
from jevoss.logs.calls import Call, CallReader
from jevoss.logs.entries import LogSpec
from jevoss.logs.items import ItemMaker
from jevoss.logs.labels import GoldReader
from jevoss.runs.records import Header, LogInfo, current_versions
from jevoss.runs.writer import RunWriter, check_free, new_folder, remove_if_unused
from jevoss.settings import OPTIONS, Settings
from jevoss.settings.logs import LogSettings
from jevoss.suites.request import is_json, without_state
from jevoss.suites.tables.notes import Notes
from jevoss.target import Target
from jevoss.text import uncompressed_name

BACKEND = "log"
_CHUNK = 2**20
_encoder = msgspec.json.Encoder()


def import_run(log: LogSpec, settings: Settings, path: Path | None) -> Path:
    """The run's folder: `path`, or a new one."""
    if path is not None:
        check_free(path)
    reader = CallReader(log, settings)
    # Files without a name vanish with the process. They lie on the run's disk, as /tmp may be memory.
    place = (path or Path()).absolute()
    beside = next(folder for folder in (place, *place.parents) if folder.is_dir())
    try:
        with ExitStack() as stack:
            spool, items, calls = (stack.enter_context(tempfile.TemporaryFile(dir=beside)) for _ in range(3))
            spool.writelines(_encoder.encode(call) + b"\n" for call in reader)
            header = _convert(reader, settings, spool, items, calls)
            spool.close()
            return _save(header, items, calls, path)
    except OSError as error:
        raise RunError(f"Cannot write to {path or beside}: {error.strerror}. Nothing was saved.") from None
    finally:
        # The reader's caches refer back to it, so these would otherwise stay in memory during the report.
        reader.ids, reader.label_file = {}, None


def _convert(reader: CallReader, settings: Settings, spool: IO[bytes], items: IO[bytes], calls: IO[bytes]) -> Header:
    notes, decode = Notes(reader.entries.name, reader.entries.unit), msgspec.json.Decoder(Call).decode
    gold = GoldReader(notes, settings.score_labels, reader.questions.level_names)
    while True:
        maker = ItemMaker(reader, gold, settings)
        for file in (spool, items, calls):
            file.seek(0)
        items.truncate()
        calls.truncate()
        for line in spool:
            item, record = maker.make(decode(line))
            items.write(_encoder.encode(item) + b"\n")
            calls.write(_encoder.encode(record) + b"\n")
        if not gold.settle():
            break
    table, labels = reader.entries.table, reader.label_file
    warnings = [*maker.check_labels(), *reader.questions.warnings, *notes.warnings.values()]
    warnings += [*(table.notes.warnings.values() if table else ()), *(labels.warnings if labels else ())]
    if reader.unread_confidence:
        warnings.append(
            'A single probability beside each answer is not read. Log that of every option, as "probabilities". '
            "For a yes or no question, name the probability of yes with --answer."
        )
    return _header(reader, maker, settings, warnings)


def _header(reader: CallReader, maker: ItemMaker, settings: Settings, warnings: list[str]) -> Header:
    entries, labels = reader.entries, reader.label_file
    file = os.path.realpath(entries.path) if entries.path and entries.path.is_file() else None
    info = LogInfo(
        "import",
        file=file,
        options=_saved_options(settings),
        unit=entries.unit,
        broken=entries.broken.listed(),
        ignored=(*reader.ignored.listed(), *maker.bad_labels.listed()),
        other_spans=reader.layout.other_spans,
        repeated_ids=maker.repeated_ids,
        without_state=maker.without_state,
        without_questions=maker.without_questions,
        decided=reader.decided,
        labels_joined=labels.joined if labels else None,
        labels_unmatched=len(labels.labels) - labels.joined if labels else 0,
        first_time=maker.first_time,
        last_time=maker.last_time,
    )
    model = next((name for name, _ in reader.models.most_common(1)), "the logged model")
    name = uncompressed_name(entries.path).stem if entries.path else "log"
    header = Header(
        status="complete",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        target=Target(name=model if len(reader.models) < 2 else "the logged models", backend=BACKEND, model=model),
        settings=Settings().updated(**settings.explicit("sure")),
        suite=About(name, maker.count, warnings=tuple(warnings)),
        inputs=tuple(dict.fromkeys([*filter(None, [file]), *settings.files])),
        items=maker.count,
        planned=maker.count,
        log=info,
        versions=current_versions(),
    )
    try:
        _encoder.encode(header)
    except UnicodeError as error:
        raise InputError(f'An option or file name is not valid text: "{brief(error.args[1])}".') from None
    return header


def _saved_options(settings: Settings) -> Settings:
    options = settings.explicit(*LogSettings.__struct_fields__, "sure")
    for name, value in options.items():
        if OPTIONS[name].reads:
            options[name] = without_state(value) if is_json(value) else os.path.realpath(value)
    return Settings().updated(**options)


def _save(header: Header, items: IO[bytes], calls: IO[bytes], path: Path | None) -> Path:
    is_new = path is None or not path.exists()
    path = path or new_folder(header.suite.name)
    try:
        with RunWriter(path) as writer:
            writer.create_from(header, _chunks(items), _chunks(calls))
    except BaseException:
        if is_new:
            remove_if_unused(path)
        raise
    return path


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    yield from iter(partial(file.read, _CHUNK), b"")
