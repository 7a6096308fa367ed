"""Progress bars, with rate and time left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

from jevoss.backends.calls import Outcome
from jevoss.errors import brief
from jevoss.reports.escaping import escaped
from jevoss.runs.runner import Runner


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed, failed = task.speed or 0, task.fields["failed"]
        rate = f"{speed:,.0f}/s" if speed >= 10 else f"{speed:.1f}/s" if speed >= 1 else f"{speed * 60:.0f}/min"
        return Text.assemble(rate, (f" {failed:,} failed" if failed else "", "red"))


@contextmanager
def progress_bars(runners: Sequence[Runner]) -> Iterator[None]:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(24), MofNCompleteColumn(), _Rate())
    bars = Progress(
        *columns, TimeRemainingColumn(), "left", console=Console(stderr=True), transient=True, refresh_per_second=4
    )
    for runner in runners:
        _follow(bars, runner)
    with bars:
        yield


def _follow(bars: Progress, runner: Runner) -> None:
    sent, failed, work = 0, 0, runner.context.workload
    planned = work.requests - work.follow_up
    bar = bars.add_task(escaped(brief(runner.target.name, 20)), total=planned, failed=0)

    def advance(outcome: Outcome) -> None:
        nonlocal sent, failed
        sent, failed = sent + 1, failed + (outcome.failure is not None)
        bars.update(bar, advance=1, failed=failed, total=planned if sent <= planned else work.requests)

    runner.context.listeners.append(advance)
