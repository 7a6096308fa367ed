"""What a reader of a table must know: its holes, and what differs between runs besides the model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from jevoss.analysis.comparison.alignment import AlignedAnswers
from jevoss.analysis.comparison.question_changes import question_changes
from jevoss.analysis.comparison.warnings import pair_warnings
from jevoss.analysis.leaderboard.cells import SuiteCells
from jevoss.results.leaderboard import CellRun, TableWarning
from jevoss.results.messages import Message


def table_warnings(suites: Sequence[SuiteCells], runs: Sequence[CellRun]) -> Iterator[Message]:
    if unfinished := [run for run in runs if not run.complete]:
        first = unfinished[0]
        yield Message(
            TableWarning.INCOMPLETE, count=len(unfinished), runs=len(runs), model=first.model, suite=first.suite
        )
    absent: dict[tuple[str, Message], list[str]] = defaultdict(list)
    answered_by: dict[str, dict[frozenset[str], None]] = defaultdict(dict)
    for suite in suites:
        for model, reason in suite.absent.items():
            absent[model, reason].append(suite.name)
        for run in suite.runs:
            answered_by[run.name][frozenset(run.table.traffic.first_models)] = None
    for (model, reason), names in absent.items():
        yield Message(TableWarning.ABSENT, model=model, suites=names, reason=reason)
    for model, seen in answered_by.items():
        if len(seen) > 1:
            yield Message(TableWarning.SEVERAL_MODELS, model=model, models=sorted(frozenset().union(*seen)))
    for suite in suites:
        yield from (Message(TableWarning.IN_SUITE, suite=suite.name, warning=each) for each in _differences(suite))


def _differences(suite: SuiteCells) -> Iterator[Message]:
    if suite.aligned is None:
        return
    sizes = {run.name: run.table.baseline.count_items() for run in suite.runs}
    if max(sizes.values()) > suite.aligned.items:
        fewest = min(sizes, key=sizes.__getitem__)
        yield Message(TableWarning.UNSHARED, shared=suite.aligned.items, most=max(sizes.values()), model=fewest)
    for other in suite.runs[1:]:
        pair = AlignedAnswers([suite.runs[0], other])
        yield from pair_warnings(pair, question_changes(pair))
