"""Going on with a table whose folder already holds some of its runs."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from jevoss.analysis.comparison.alignment import ComparedTarget
from jevoss.analysis.evaluation.warnings import is_complete
from jevoss.analysis.run_reader import read_table
from jevoss.api.comparing.live import asked_as
from jevoss.errors import InputError
from jevoss.items import Item
from jevoss.runs.log import Run, is_run
from jevoss.runs.records import Header
from jevoss.runs.runner import Runner
from jevoss.runs.writer import check_free


def remainder(runner: Runner, path: Path) -> Runner | ComparedTarget:
    """What is left to send of a run that belongs in `path`, or the finished run."""
    for outer in filter(is_run, path.parents[:2]):
        raise InputError(f"{outer} holds a single run, and a table needs a folder for many. Name another with --run.")
    if not is_run(path):
        check_free(path)
        return runner
    saved = Run(path)
    planned, begun = _plan(runner.header, runner.suite.items), _plan(saved.header, saved.items)
    for what in planned:
        # Encoded, since the order of options matters.
        if msgspec.json.encode(planned[what]) != msgspec.json.encode(begun[what]):
            raise InputError(
                f"{path} was begun with {what}, so this command cannot go on with it. "
                "Give the first command again, or name another folder with --run."
            )
    table = read_table(saved)
    if is_complete(table, saved.header) and not table.traffic.failures:
        return ComparedTarget(runner.target.name, "run", table, saved.header, saved)
    return runner.continuing(saved)


def _plan(header: Header, items: Sequence[Item]) -> dict[str, object]:
    """All that two runs must share for one to go on as the other, under the words for a difference."""
    return {
        "another target": [(link.name, link.endpoint, *asked_as(link)) for link in header.target.chain()],
        "another seed": header.settings.seed,
        "other probes": [(probe.name, probe.version) for probe in header.probes],
        "another number of items": len(items),
        "other items or questions": items,
        "other probe options": (header.probe_options, header.settings.tolerance),
        "another policy": header.policy,
        "another --sure": header.settings.sure,
    }
