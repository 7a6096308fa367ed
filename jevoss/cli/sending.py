"""Sending runs from the command line: say what is coming, ask before spending much, and show progress."""

import json
import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

import typer

from jevoss.api.batch import Batch
from jevoss.api.blocking import wait_for
from jevoss.cli.messages import say
from jevoss.errors import InputError, brief
from jevoss.reports.escaping import escaped
from jevoss.reports.figures import count, dollars
from jevoss.runs.command import flags, shell_line
from jevoss.runs.history import History
from jevoss.runs.records import TuneInfo
from jevoss.runs.runner import Runner
from jevoss.scheduler.budget import CONSENT_ABOVE
from jevoss.settings import Settings
from jevoss.settings.parsing import options_of
from jevoss.targets import is_hosted
from jevoss.targets.functions import names_function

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


def _dry_run(batch: Batch) -> None:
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


def announce(batch: Batch) -> None:
    """Ends the command for `--dry-run`, and when the cost is not agreed to."""
    suites = [runner.header.suite for runner in max(batch.by_target, key=len, default=())]
    for suite in suites:
        for question, options in suite.inferred_options.items():
            more = f" and {len(options) - _OPTIONS_SHOWN:,} more" if len(options) > _OPTIONS_SHOWN else ""
            shown = " | ".join(brief(option, 60) for option in options[:_OPTIONS_SHOWN])
            say(f'The options of "{brief(question, 60)}", taken from the labels: {shown}{more}')
    if batch.settings.dry_run:
        say(*(f"Warning: {text}" for suite in suites for text in suite.warnings))
        _dry_run(batch)
        raise typer.Exit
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
        what = "up to 60 of the model's mistakes at a time, with their text" if tuning.quoting else "no item's text"
        yield f"The writer, {tuning.writer.name}, gets your questions and {what}."
    if tuning.quoting:
        yield (
            "Wordings may quote your items. Those then go into the policy file, and to the server with every request. "
            "--no-text tunes without them."
        )


def _agreed(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:  # Its exit code is that of a failed gate.
        say("")
        return False


def send(work: Coroutine[Any, Any, None], batch: Batch) -> bool:
    """Do `work`, which sends `batch`. True if Ctrl-C ended it with something to report on."""
    try:
        # A model in this process may print, which must not end up in the report.
        with redirect_stdout(sys.stderr), _progress(batch.by_target):
            wait_for(work)
    except KeyboardInterrupt:
        if batch.has_report:
            return True
        raise
    return False


def say_where(runner: Runner, settings: Settings, complete: bool) -> None:
    """The folder of a complete run, and for any other, the command that goes on under the same limits."""
    if complete:
        say(f"Saved in {runner.path}")
        return
    target, budget = runner.target, runner.context.client.limits.budget
    options = settings.explicit(*options_of("resume", python=False)) | dict.fromkeys(("limit", "latency", "endpoint"))
    options["api_key"] = "KEY" if target.secrets and target.secrets.api_key and not target.key_env else None
    if runner.header.settings.endpoint and target.secrets and "Authorization" in target.secrets.headers:
        options["endpoint"] = str(target.endpoint).replace("//", "//USER:PASSWORD@", 1)
    elif target.needs_endpoint:
        options["endpoint"] = "URL"
    saved = runner.header.settings
    options["target"] = next(filter(names_function, (saved.target, saved.fallback)), None)
    rest = ""
    if budget is not None and budget.spent:
        history = History(runner.context.saved())
        cost = history.cost_of(max(runner.header.planned - history.requests, 0))
        rest = f" The rest may cost about {dollars(cost)}." if cost >= 0.01 else ""
        if budget.explicit or cost > CONSENT_ABOVE:
            options["budget"] = f"{budget.cap if budget.explicit else CONSENT_ABOVE:g}"
    say(f"The run is incomplete.{rest} To go on: {shell_line('jevoss', 'resume', runner.path, *flags(options))}")


@contextmanager
def _progress(by_target: Sequence[Sequence[Runner]]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from jevoss.cli.progress import progress_bars

    with progress_bars(by_target):
        yield
