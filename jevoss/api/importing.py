"""Import: make a run from a log of calls. Nothing is sent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jevoss.analysis.gates import parse_gates
from jevoss.api.report import Report, report_of
from jevoss.errors import InputError
from jevoss.logs.entries import LogSpec
from jevoss.logs.group_column import with_usual_group
from jevoss.logs.importer import import_run
from jevoss.runs.command import shell_line
from jevoss.runs.log import Run, is_run
from jevoss.settings import Settings, keywords, parse_settings


@keywords("import")
def import_log(log: LogSpec, **options: Any) -> Report:
    """Save a log of calls as a run, and score it. `log` is a file, a list of dicts or a DataFrame."""
    settings = parse_settings("import", options)
    return report_of(save_log(log, settings)).gated(settings.require)


def save_log(log: LogSpec, settings: Settings) -> Run:
    parse_gates(settings.require)  # A mistyped gate is refused before a long import.
    if isinstance(log, str | os.PathLike) and is_run(Path(log)):
        raise InputError(f"{log} is a run already. To see it: {shell_line('jevoss', 'report', log)}")
    # Calls from one customer are alike, and a saved run cannot be grouped afterwards.
    settings = with_usual_group([log], settings)
    return Run(import_run(log, settings, None if settings.run is None else Path(settings.run)))


@contextmanager
def open_traffic(source: LogSpec | Report, settings: Settings) -> Iterator[Run]:
    """A saved run, a report's run, or a log as a run that is deleted when the block ends.

    `settings` say how a log is read. A run's header has their `sure`, if that was given.
    """
    if isinstance(source, Report):
        if not source.data.get("run"):
            raise InputError("This report is not of one run. Give the report of an import, an eval or a probe.")
        source = source["run"]
    assert not isinstance(source, Report)
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 (never raises)
        run = Run(Path(source))
        run.header = run.header.with_settings(**settings.explicit("sure"))
        yield run
        return
    with TemporaryDirectory(prefix="jevoss-") as folder:
        yield Run(import_run(source, settings, Path(folder, "run")))
