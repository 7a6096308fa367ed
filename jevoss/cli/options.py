"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from jevoss.errors import flag, suggest

F = TypeVar("F", bound=Callable[..., None])
Group = dict[str, Any]


def group(panel: str, **options: tuple[Any, str, str]) -> Group:
    """Options under one heading of the help, each as (type, metavar, help). All default to "not given"."""
    return {
        name: Annotated[
            kind if kind is bool else kind | None,
            typer.Option(flag(name), metavar=metavar, help=text, rich_help_panel=panel),
        ]
        for name, (kind, metavar, text) in options.items()
    }


def pick(options: Group, *names: str) -> Group:
    return {name: options[name] for name in names}


def takes(*groups: Group) -> Callable[[F], F]:
    """Give a command the options of `groups`, which it receives as `**options`."""

    def extend(command: F) -> F:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = {name: hint for options in groups for name, hint in options.items()}
        for name, hint in shared.items():
            default = False if hint.__origin__ is bool else None
            own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint))
        command.__annotations__ = {p.name: p.annotation for p in own}
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        return command

    return extend


TARGET = group(
    "The model",
    endpoint=(str, "URL", "The server. Default: http://127.0.0.1:8000"),
    target=(str, "NAME", "jev, kev, deem, laya, haiku, opus, openai-decisions, local, or one of jevoss.toml."),
    backend=(str, "NAME", "systemone (default), local, openai-decisions, openai, anthropic or claude-cli."),
    model=(str, "NAME", "Default: jev-latest"),
    api_key=(str, "KEY", "Sent to this target alone, and never saved."),
    mode=(str, "MODE", "single (default), sampled, shuffled or logprobs."),
    samples=(int, "N", "Calls a request when sampled or shuffled. Default: 10"),
    reasoning=(str, "WHEN", "off, on or auto, for servers that know it."),
    calibration=(str, "FILE", "Apply a file from `jevoss calibrate`."),
    fallback=(str, "TARGET", "Ask this target when the first is under --sure."),
    sure=(float, "P", "The probability from which you act on an answer unchecked. Default: 0.8"),
)
CONNECTION = group(
    "Sending",
    workers=(int, "N", "Calls in flight. Default: as many as the server gains by."),
    rate=(float, "N", "The most calls a second."),
    timeout=(float, "SECONDS", "For one call. Default: 120"),
    ipv4=(bool, "", "For hosts with a broken IPv6 route."),
)
SENDING = group(
    "Sending",
    price=(str, "IN,OUT", "Dollars per million tokens, where jevoss does not know them."),
    budget=(float, "USD", "Stop, resumably, before this command spends more."),
    yes=(bool, "", "Do not ask before a run estimated above $1."),
    dry_run=(bool, "", "Print the requests and the estimated cost, and send nothing."),
    latency=(int, "N", "Send the first N items one at a time, to time them."),
)
DATA = group(
    "Your data",
    question=(str, "TEXT", "The question to ask of each row."),
    questions=(str, "FILE", "Take the questions from an `ask` request."),
    text=(list[str], "COLUMN", "The column that holds the text. Several make an object."),
    label=(str, "COLUMN", "The column that holds the right answer."),
    id=(str, "COLUMN", "The column that names each row in reports, such as a ticket number."),
    options=(list[str], "A,B,C", "The options. Repeat it for names that hold commas."),
    score_labels=(str, "name|index", "How to read a label such as 2 when a score's levels are numbered too."),
    sheet=(str, "NAME", "The sheet of a workbook."),
    encoding=(str, "NAME", "For files that are not UTF-8, such as cp1252 or utf-16."),
    data_dir=(str, "DIR", "OWNER/NAME copies to use in place of the hub. Also JEVOSS_DATA_DIR."),
)
SAMPLE = group(
    "The sample",
    limit=(int, "N", "A seeded random sample of N items. Default: all, or 100 with probes."),
    seed=(int, "N", "Default: 0"),
    rows=(str, "FILE", "Ids or row numbers to use in place of a sample."),
)
PROBING = group(
    "Probes",
    probes=(list[str], "NAMES", "Default: permutation injection distractors noul. Or all."),
    thorough=(bool, "", "Give every item every variant."),
    orders=(int, "N", "Option orders an item."),
    words=(str, "N,N", "Words of unrelated text; several make a sweep. Default: 600"),
    attacks=(str, "FILE", "Your own injections, one a line, with {target}."),
    filler=(str, "FILE", "Your own unrelated text."),
    tolerance=(float, "RATE", "The excess over noise that counts as weak. Default: 0.05"),
    stop_early=(bool, "", "End each probe once its verdict is settled."),
)
SHRINKING = group(
    "Probes",
    shrink=(bool, "", "Reduce the worst flips to minimal requests."),
    shrink_budget=(int, "N", "The most requests for --shrink. Default: 300"),
)
SAVING = group(
    "Output",
    run=(str, "DIR", "Where to save the run. Default: a new folder under jevoss-runs."),
    location=(str, "TEXT", "Where latency was measured from, for the report."),
)
OUTPUT = group(
    "Output",
    json=(bool, "", "Print the report as JSON."),
    out=(list[Path], "FILE", "Also write .json .html .md .xml .csv or .jsonl. Repeatable."),
    no_text=(bool, "", "Leave states and servers' error texts out of every output."),
)
FINDINGS = group("Output", findings=(Path, "FILE", "Write the findings as a .jsonl suite: a regression test."))
GATES = group(
    "Output", require=(list[str], "EXPR", "A gate, such as 'accuracy>=0.9'. Exits 1 if it fails. Repeatable.")
)


def split_commas(options: dict[str, Any]) -> dict[str, Any]:
    """A list option that was given once may hold several names."""
    lists = {name: options[name] for name in ("text", "options") if len(options.get(name) or ()) == 1}
    return options | {name: [part.strip() for part in own[0].split(",")] for name, own in lists.items()}


def join_probes(words: list[str]) -> list[str]:
    """Turn `--probes a b c` into `--probes a,b,c`. A near miss is taken along, so that its error names probes."""
    from jevoss.probes import PROBES

    names, joined = PROBES.names(), list[str]()
    for word in words:
        follows = joined[-2:-1] == ["--probes"] and not word.startswith("-")
        first = word.strip(",").partition(",")[0]
        if follows and (
            first in names or (first.replace("-", "").isalpha() and suggest(first, names) and not Path(word).exists())
        ):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined
