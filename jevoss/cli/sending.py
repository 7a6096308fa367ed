"""Sending runs from the command line: say what is coming, ask before spending much, and show progress."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from jevoss.backends.base import Outcome
from jevoss.cli.messages import say
from jevoss.commands.base import PlannedCommand
from jevoss.commands.blocking import wait_for
from jevoss.data.items import About
from jevoss.errors import InputError, brief
from jevoss.report.escaping import escaped
from jevoss.report.figures import count, dollars
from jevoss.runs.batch import Batch
from jevoss.runs.records import TuneInfo
from jevoss.runs.runner import Runner
from jevoss.targets import is_hosted

if TYPE_CHECKING:
    from rich.progress import Progress

_OPTIONS_SHOWN = 20


def _outline(runners: Sequence[Runner]) -> str:
    """For the runs of one target."""
    target, works = runners[0].target, [runner.context.workload for runner in runners]
    total, follow_up = sum(work.requests for work in works), sum(work.follow_up for work in works)
    host = urlsplit(target.endpoint).netloc if target.endpoint else target.name
    name = host if host == target.name else f"{target.name} at {host}"
    items = count(sum(len(runner.context.items) for runner in runners), "item")
    items += f" of {len(runners)} suites" if len(runners) > 1 else ""
    requests = f"{'' if all(work.exact for work in works) else 'up to '}{count(total - follow_up, 'request')}"
    requests += f" and up to {follow_up:,} to follow up" if follow_up else ""
    requests += f" in {count(calls, 'call')}" if (calls := sum(work.calls for work in works)) != total else ""
    costs = [runner.estimated_cost for runner in runners]
    price = "cost unknown" if None in costs else f"estimated cost {dollars(sum(filter(None, costs)))}"
    return f"{name}: {items}, {requests}, {price}."


def describe_dry_run(batch: Batch) -> None:
    say(*(f"Warning: {text}" for suite in _say_options(batch) for text in suite.warnings))
    if not batch.settings.json:
        print(*(escaped(_outline(runners)) for runners in batch.by_target), "Nothing was sent.", sep="\n")
        return
    plans = [
        {
            "target": {"name": runner.target.name, "endpoint": runner.target.endpoint},
            "suite": runner.header.suite.name,
            "items": len(runner.context.items),
            "requests": runner.context.workload.requests,
            "follow_up": runner.context.workload.follow_up,
            "calls": runner.context.workload.calls,
            "estimated_cost": runner.estimated_cost,
        }
        for runner in batch.runners
    ]
    print(json.dumps({"format": 1, "kind": "dry-run", "plans": plans}, indent=2))


def _say_options(batch: Batch) -> list[About]:
    suites = [runner.header.suite for runner in max(batch.by_target, key=len, default=())]
    for suite in suites:
        for question, options in suite.inferred_options.items():
            more = f" and {len(options) - _OPTIONS_SHOWN:,} more" if len(options) > _OPTIONS_SHOWN else ""
            shown = " | ".join(brief(option, 60) for option in options[:_OPTIONS_SHOWN])
            say(f'The options of "{brief(question, 60)}", taken from the labels: {shown}{more}')
    return suites


def announce(batch: Batch) -> None:
    """Ends the command when the cost is not agreed to."""
    _say_options(batch)
    for runners in batch.by_target:
        say(_outline(runners))
        if is_hosted(runners[0].target):
            say("Your data leaves this machine, and the rate limit is shared with your production traffic.")
            header = runners[0].header
            if any(probe.event == "hijack" for probe in header.probes) or (header.tuning and header.tuning.probes):
                say("Probes send injected instructions, which a vendor's terms may forbid.")
        if tuning := runners[0].header.tuning:
            say(*_tuning_notices(tuning))
    interactive = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if batch.unpermitted and interactive:
        say(batch.terms_notice)
        if not _agreed("May you test it?"):
            raise InputError("Nothing was sent.")
        batch.unpermitted = []
    if batch.needs_consent and interactive:
        if not _agreed(f"Spend about {dollars(batch.known_cost)}?"):
            raise InputError("Nothing was sent.")
        batch.agree()
    batch.check_consent()


def _tuning_notices(tuning: TuneInfo) -> Iterator[str]:
    if tuning.writer:
        what = "up to 60 of the model's mistakes, with their text" if tuning.quoting else "no item's text"
        yield f"The writer, {tuning.writer.name}, gets your questions and {what}."
    if tuning.examples or (tuning.writer and tuning.quoting):
        yield "Wordings may quote your items. Those then go into the policy file, and to the server with every request."


def _agreed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # Its exit code is that of a failed gate.
        say("")
        return False


def send(planned: PlannedCommand, batch: Batch) -> bool:
    """True if Ctrl-C ended the sending with something to report on."""
    try:
        # A model in this process may print, which must not end up in the report.
        with redirect_stdout(sys.stderr), _progress(batch.by_target):
            wait_for(planned.send())
    except KeyboardInterrupt:
        if batch.has_report:
            return True
        raise
    return False


@contextmanager
def _progress(by_target: Sequence[Sequence[Runner]]) -> Iterator[None]:
    """A bar for each target, with its failures and the time left."""
    if not (by_target and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    name, failed = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[failed]}", "red")
    columns = (name, BarColumn(24), MofNCompleteColumn(), TimeRemainingColumn(), "left", failed)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bars:
        for runners in by_target:
            _follow(bars, runners)
        yield


def _follow(bars: "Progress", runners: Sequence[Runner]) -> None:
    sent, failed, most = 0, 0, sum(runner.context.workload.requests for runner in runners)
    planned = most - sum(runner.context.workload.follow_up for runner in runners)
    bar = bars.add_task(escaped(brief(runners[0].target.name, 20)), total=planned, failed="")

    def advance(outcome: Outcome) -> None:
        nonlocal sent, failed
        sent, failed = sent + 1, failed + (outcome.failure is not None)
        bars.update(
            bar, advance=1, failed=f"{failed:,} failed" if failed else "", total=planned if sent <= planned else most
        )

    for runner in runners:
        runner.context.listeners.append(advance)
