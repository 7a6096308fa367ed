"""Traffic to compare: a saved run, or a log that is a run for a while."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from jevoss.api.report import Report
from jevoss.errors import InputError
from jevoss.logs.entries import LogSpec
from jevoss.logs.importer import import_run
from jevoss.runs.log import Run
from jevoss.settings import Settings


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
