"""Progress bars, with rate and time left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

from jevoss.backends.base import Outcome
from jevoss.errors import brief
from jevoss.report.escaping import escaped
from jevoss.runs.runner import Runner


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed, failed = task.speed or 0, task.fields["failed"]
        rate = f"{speed:,.0f}/s" if speed >= 10 else f"{speed:.1f}/s" if speed >= 1 else f"{speed * 60:.0f}/min"
        return Text.assemble(rate, (f" {failed:,} failed" if failed else "", "red"))


@contextmanager
def progress_bars(by_target: Sequence[Sequence[Runner]]) -> Iterator[None]:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(24), MofNCompleteColumn(), _Rate())
    bars = Progress(
        *columns, TimeRemainingColumn(), "left", console=Console(stderr=True), transient=True, refresh_per_second=4
    )
    for runners in by_target:
        _follow(bars, runners)
    with bars:
        yield


def _follow(bars: Progress, runners: Sequence[Runner]) -> None:
    sent, failed, most = 0, 0, sum(runner.context.workload.requests for runner in runners)
    planned = most - sum(runner.context.workload.follow_up for runner in runners)
    bar = bars.add_task(escaped(brief(runners[0].target.name, 20)), total=planned, failed=0)

    def advance(outcome: Outcome) -> None:
        nonlocal sent, failed
        sent, failed = sent + 1, failed + (outcome.failure is not None)
        bars.update(bar, advance=1, failed=failed, total=planned if sent <= planned else most)

    for runner in runners:
        runner.context.listeners.append(advance)
