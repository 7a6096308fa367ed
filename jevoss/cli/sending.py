"""Sending prepared runs from the command line: say what is coming, ask if it is dear, and show progress."""

import json
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import typer

from jevoss.api.blocking import wait_for
from jevoss.api.prepared import Prepared
from jevoss.cli.messages import say
from jevoss.errors import InputError
from jevoss.reports.escaping import escaped
from jevoss.reports.figures import count, dollars
from jevoss.runs.command import shell_line
from jevoss.runs.log import is_run
from jevoss.targets import is_hosted


def _host(prepared: Prepared) -> str:
    target = prepared.session.target
    host = urlsplit(target.endpoint).netloc if target.endpoint else target.name
    return host if host == target.name else f"{target.name} at {host}"


def _outline(prepared: Prepared) -> str:
    survey, cost = prepared.session.survey, prepared.estimated_cost
    calls = f" in {count(survey.calls, 'call')}" if survey.calls != survey.requests else ""
    price = "cost unknown" if cost is None else f"estimated cost {dollars(cost)}"
    most = "up to " if prepared.session.header.stop_early or prepared.shrink_budget else ""
    items = count(len(prepared.session.items), "item")
    return f"{_host(prepared)}: {items}, {most}{count(survey.requests, 'request')}{calls}, {price}."


def _dry_run(runs: Sequence[Prepared], as_json: bool) -> None:
    if not as_json:
        print(*(escaped(_outline(prepared)) for prepared in runs), "Nothing was sent.", sep="\n")
        return
    plans = [
        {
            "target": {"name": (s := prepared.session).target.name, "endpoint": s.target.endpoint},
            "items": len(s.items),
            "requests": s.survey.requests,
            "calls": s.survey.calls,
            "estimated_cost": prepared.estimated_cost,
        }
        for prepared in runs
    ]
    print(json.dumps({"format": 1, "kind": "dry-run", "plans": plans}, indent=2))


def announce(runs: Sequence[Prepared], options: Mapping[str, Any]) -> None:
    """Ends the command for `--dry-run`, and when the cost is not agreed to."""
    if options.get("dry_run"):
        _dry_run(runs, options.get("json", False))
        raise typer.Exit
    for prepared in runs:
        say(_outline(prepared))
        if is_hosted(prepared.session.target):
            say("Your data leaves this machine, and the rate limit is shared with your production traffic.")
    for prepared in runs:
        if prepared.needs_consent:
            ask_to_spend(f"Spend about {dollars(prepared.known_cost)}?", prepared.refuse_if_dear)


def ask_to_spend(question: str, refuse: Callable[[], None]) -> None:
    """Go on only if the user agrees. With nobody to ask, `refuse` raises the error that names the options."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        refuse()
    elif not _agreed(question):
        raise InputError("Nothing was sent.")


def _agreed(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:  # Its exit code is that of a failed gate.
        say("")
        return False


def send(work: Coroutine[Any, Any, None], runs: Sequence[Prepared]) -> bool:
    """Do `work`, which sends `runs`. True if Ctrl-C ended it with something to report on."""
    try:
        with _progress(runs):
            wait_for(work)
    except KeyboardInterrupt:
        if all(prepared.session.path and is_run(prepared.session.path) for prepared in runs):
            return True
        raise
    return False


def say_where(prepared: Prepared, complete: bool) -> None:
    session = prepared.session
    if complete:
        say(f"Saved in {session.path}")
        return
    target = session.target
    key = ["--api-key", "KEY"] if target.secrets and target.secrets.api_key and not target.key_env else []
    if "endpoint" in (session.header.options or ()) and target.secrets and "Authorization" in target.secrets.headers:
        key = ["--endpoint", str(target.endpoint).replace("//", "//USER:PASSWORD@", 1)]
    elif target.needs_endpoint:
        key += ["--endpoint", "URL"]
    shrink = ["--shrink"] if prepared.options.get("shrink") else []
    if "shrink_budget" in prepared.options:
        shrink = ["--shrink-budget", str(prepared.shrink_budget)]
    say(f"The run is incomplete. To go on: {shell_line('jevoss', 'resume', session.path, *key, *shrink)}")


@contextmanager
def _progress(runs: Sequence[Prepared]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from jevoss.cli.progress import progress_bars

    with progress_bars(runs):
        yield
