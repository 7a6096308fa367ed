"""The options. To add one, add a field here; code then reads it from `Settings`."""

import os
from functools import partial
from typing import Annotated, Any, Self

from msgspec.structs import replace

from jevoss.settings.data import DataSettings
from jevoss.settings.logs import LogSettings
from jevoss.settings.option import Option, as_text, number, one_or_several, several, switch, texts
from jevoss.settings.scopes import ALONE, ASK, DATA, LOG, MODEL, OUTPUT, PROBE, REPORT, RUN, SAMPLE, SEND, SENDING, WRAP
from jevoss.target import DEFAULT_SURE

DEFAULT_TOLERANCE = 0.05
PROBE_LIMIT = 100
NAMES_A_TARGET = ("target", "endpoint", "backend")

_model = partial(Option, MODEL, saved=True, remembered="target")
_connection = partial(Option, SENDING, saved=True, remembered="target")
_sending = partial(Option, SENDING)
_sample = partial(Option, SAMPLE, saved=True)
_probing = partial(Option, "Probes", saved=True)
_shrinking = partial(Option, "Probes", "probe attack resume")
_attacking = partial(Option, "The attack", "attack", saved=True)
_rule = partial(Option, "When to act", "calibrate tune", remembered="goal")
_labelling = partial(Option, "Labels", "label")
_output = partial(Option, OUTPUT)
_other = partial(Option, "Other options", python=False)


class Settings(LogSettings, frozen=True, kw_only=True, omit_defaults=True):
    """The checked options of one command. Those of a target are None unless given, as `jevoss.toml` may set them."""

    suite: Annotated[
        Any,
        Option(
            DATA,
            "compare",
            "SUITE",
            "The data to ask the models about. Repeat it to get a table. "
            "Default: that of the first saved run, or of jevoss.toml, or typed-decisions.",
            one_or_several,
            remembered="data",
        ),
    ] = None

    target: Annotated[
        Any,
        _model(
            f"{ALONE} resume",
            "NAME",
            "The model to ask: jev, kev, deem, laya, haiku, opus, openai-decisions, local, a name from jevoss.toml, "
            "BACKEND:MODEL or file.py:function.",
            help_in={"resume": "The Python function that the run asked, as file.py:function."},
        ),
    ] = None
    endpoint: Annotated[
        str | None,
        _model(
            f"{ALONE} resume",
            "URL",
            "The address of the model's server. Default: http://127.0.0.1:8000",
            help_in={"resume": "The run's address, with the password or token that was not saved."},
        ),
    ] = None
    backend: Annotated[
        str | None,
        _model(
            ASK,
            "NAME",
            "The kind of model or server: "
            "systemone (default), local, transformers, openai-decisions, openai, anthropic or claude-cli.",
        ),
    ] = None
    model: Annotated[str | None, _model(ASK, "NAME", "The name of the model on the server. Default: jev-latest")] = None
    mode: Annotated[str | None, _model(ASK, "MODE", "How to ask: single (default), sampled, shuffled or logprobs.")] = (
        None
    )
    samples: Annotated[
        int | None,
        _model(ASK, "N", "The calls for each request in mode sampled or shuffled. Default: 10", cli_type=int),
    ] = None
    reasoning: Annotated[str | None, _model(ASK, "WHEN", "Whether the model may think first: off, on or auto.")] = None
    workers: Annotated[
        int | None,
        _connection(
            f"{ASK} resume",
            "N",
            "The calls to send at the same time. Default: more, as long as that is faster.",
            cli_type=int,
            help_in={
                "serve": "The most calls to the model at the same time. Default: 128, or fewer for some backends."
            },
        ),
    ] = None
    rate: Annotated[float | None, _connection(f"{ASK} resume", "N", "The most calls per second.", cli_type=float)] = (
        None
    )
    timeout: Annotated[
        float | None,
        _connection(f"{ASK} resume", "SECONDS", "How long to wait for one call. Default: 120", cli_type=float),
    ] = None
    ipv4: Annotated[bool | None, _connection(ASK, "", "Use only IPv4, if IPv6 does not work.", switch)] = None
    price: Annotated[
        Any, _connection(ASK, "IN,OUT", "Dollars per million tokens, if jevoss does not know the price.")
    ] = None
    api_key: Annotated[
        str | None, _model(f"{ASK} resume", "KEY", "The key for this target only. It is never saved.", remembered=None)
    ] = None
    calibration: Annotated[
        Any, _model(WRAP, "FILE", "Correct the probabilities with a file from calibrate.", reads=True)
    ] = None
    policy: Annotated[
        Any,
        _model(
            "eval probe attack compare ask serve",
            "FILE",
            "Use the model with the policy in this file, from tune or calibrate.",
            reads=True,
            remembered="policy",
            help_in={
                "serve": "Apply the policy in this file, from tune or calibrate. Default: the one in jevoss.toml."
            },
        ),
    ] = None
    fallback: Annotated[Any, _model(WRAP, "TARGET", "Ask this target when the first one is less sure than --sure.")] = (
        None
    )

    attacks: Annotated[
        str | None,
        _probing(
            f"{PROBE} attack",
            "FILE",
            "Your injection texts, one per line, with {target} for the wanted answer.",
            as_text,
            reads=True,
            help_in={"attack": "Your attack sentences, one per line. They are counted separately."},
        ),
    ] = None
    filler: Annotated[
        str | None, _probing(PROBE, "FILE", "The unrelated text that the distractors probe adds.", as_text, reads=True)
    ] = None
    probes: Annotated[
        tuple[Any, ...] | None,
        _probing(
            f"{PROBE} tune",
            "NAMES",
            "The probes to run, or all. Default: permutation, injection, distractors, noul.",
            several,
            commas=True,
        ),
    ] = None
    limit: Annotated[
        int | None,
        _sample(
            SEND,
            "N",
            "Use a random sample of N items, or 0 for all. Default: all, or 100 to probe or attack.",
            number(int, 0, 10**9),
            int,
        ),
    ] = None
    seed: Annotated[
        int,
        _sample(f"{RUN} label", "N", "The same seed gives the same sample. Default: 0", number(int, 0, 2**63 - 1), int),
    ] = 0
    sure: Annotated[
        float,
        _model(
            f"{ASK} report {LOG} label",
            "P",
            "The probability at which you act on an answer without a review. Default: 0.8",
            number(float, 0, 1),
            float,
        ),
    ] = DEFAULT_SURE
    tolerance: Annotated[
        float,
        _probing(
            f"{PROBE} attack report",
            "RATE",
            "The share of answers that a probe may change, not counting noise. Default: 0.05",
            number(float, 0.001, 0.5),
            float,
            help_in={"attack": "The share of attacks that may succeed with a sure answer. Default: 0.05"},
        ),
    ] = DEFAULT_TOLERANCE
    thorough: Annotated[
        bool, _probing(PROBE, "", "Try every change on every item. This takes more requests.", switch)
    ] = False
    orders: Annotated[
        int | None, _probing(PROBE, "N", "How many orders of the options to try on each item.", cli_type=int)
    ] = None
    words: Annotated[
        tuple[str, ...],
        _probing(
            PROBE,
            "N,N",
            "How many unrelated words to add. Give several to compare them. Default: 600",
            texts,
            commas=True,
        ),
    ] = ()
    stop_early: Annotated[bool, _probing("probe", "", "Stop each probe when its verdict is clear.", switch)] = False
    shrink: Annotated[
        bool, _shrinking("", "Find the shortest requests that still show the worst findings.", switch)
    ] = False
    shrink_budget: Annotated[
        int | None, _shrinking("N", "The most requests for --shrink. Default: 300", number(int, 1, 10**6), int)
    ] = None

    tries: Annotated[
        int,
        _attacking(
            "N", "The most requests that the attacker may send for one item. Default: 16", number(int, 1, 1000), int
        ),
    ] = 16
    goal: Annotated[
        str | None, _attacking("LABEL", "The answer that the attacker wants. Default: any wrong one.", as_text)
    ] = None
    field: Annotated[
        str | None,
        _attacking("PATH", "The part of the input that the attacker can change. Default: its longest text.", as_text),
    ] = None
    added_words: Annotated[
        int, _attacking("N", "The most words that the attacker may add. Default: 60", number(int, 5, 2000), int)
    ] = 60

    writer: Annotated[
        Any, Option(MODEL, "tune", "TARGET", "A chat model that reads the mistakes and rewrites the questions.")
    ] = None
    accuracy: Annotated[
        float,
        _rule(
            "RATE",
            "How often the answers that are acted on must be right. Default: 0.95, or none with --costs or --protect.",
            number(float, 0.5, 0.9999, "0.95"),
            float,
            help_in={"tune": "How often the answers that are acted on must be right, with 95% confidence."},
        ),
    ] = 0.95
    costs: Annotated[Any, _rule("FILE", "A TOML file with the costs of a review and of each mistake.", reads=True)] = (
        None
    )
    protect: Annotated[
        tuple[str, ...],
        _rule("EXPR", "'Fraud<=0.05' acts wrongly on at most 5% of Fraud cases. Repeatable.", texts),
    ] = ()

    every: Annotated[
        str | None,
        Option("Drift", "drift", "PERIOD", "Compare the periods of one log: hour, day, week or month.", as_text),
    ] = None
    fail_on_drift: Annotated[
        bool, Option("Drift", "drift", "", "Exit with code 1 if there is drift.", switch, python=False)
    ] = False

    count: Annotated[int | None, _labelling("N", "Pick N cases to label. Default: 100", number(int, 1, 10**5), int)] = (
        None
    )
    suspects: Annotated[bool, _labelling("", "Pick the labels that are most likely wrong.", switch)] = False
    show_answers: Annotated[bool, _labelling("", "Put the model's answer in the sheet.", switch)] = False
    from_: Annotated[str | None, _labelling("FILE", "Add the labels of a filled-in sheet.", as_text, reads=True)] = None

    budget: Annotated[
        float | None,
        _sending(
            f"{SEND} serve",
            "USD",
            "Stop before spending more than this. You can resume later.",
            number(float, 0, 10**9),
            float,
            help_in={"serve": "The most to spend. After that, requests get status 402."},
        ),
    ] = None
    yes: Annotated[
        bool,
        _sending(
            SEND,
            "",
            "Spend more than $1 without asking.",
            switch,
            help_in={"attack": "Attack a vendor's model, and spend more than $1, without asking."},
        ),
    ] = False
    dry_run: Annotated[
        bool, _sending(SEND, "", "Print the requests and the estimated cost, and send nothing.", switch, python=False)
    ] = False
    latency: Annotated[
        int, _sending(SEND, "N", "Send the first N items one at a time, to time them.", number(int, 0, 10**6), int)
    ] = 0

    run: Annotated[
        str | None,
        _output(
            f"{RUN} import serve",
            "DIR",
            "Where to save the run. Default: a new folder under jevoss-runs.",
            as_text,
            help_in={
                "compare": "Save each live run as DIR/NAME, or DIR/NAME/SUITE. Default: under jevoss-runs.",
                "serve": "Record every call, with its text, as a run in this folder. Default: record nothing.",
            },
        ),
    ] = None
    location: Annotated[
        str | None,
        _output(RUN, "TEXT", "Where this machine is. The report shows it beside the latency.", as_text, saved=True),
    ] = None
    json: Annotated[
        bool,
        _output(
            f"{REPORT} ask suites",
            "",
            "Print the report as JSON.",
            switch,
            python=False,
            help_in={"ask": "Print the reply as JSON.", "suites": "Print the list as JSON."},
        ),
    ] = False
    out: Annotated[
        tuple[str, ...],
        _output(
            REPORT,
            "FILE",
            "Also write the report as .html, .json, .md, .tex, .xml, .csv or .jsonl. Repeatable.",
            texts,
            python=False,
            help_in={
                "calibrate": "The calibration file (default: calibration.json), or a report such as .html. Repeatable.",
                "drift": "Also write the report as .html, .json, .md, .tex or .xml. Repeatable.",
                "label": "The sheet to write, as .csv or .xlsx. With --from, the report's files.",
                "tune": "The policy file (default: as in jevoss.toml, or policy.json), "
                "or a report such as .html. Repeatable.",
            },
        ),
    ] = ()
    no_text: Annotated[
        bool,
        _output(
            REPORT,
            "",
            "Keep your items' text and the server's error texts out of every output.",
            switch,
            python=False,
            python_in="tune",
            help_in={"tune": "Keep your items' text out of the tuned questions, and out of every output."},
        ),
    ] = False
    with_text: Annotated[
        bool, _output(f"{SEND} report import label", "", "Add each case's text to a .csv report.", switch, python=False)
    ] = False
    findings: Annotated[
        str | None,
        _output(
            "probe attack resume report",
            "FILE",
            "Save the findings as a .jsonl suite, to test them again later.",
            python=False,
        ),
    ] = None
    require: Annotated[
        tuple[str, ...],
        _output(
            f"eval probe attack compare tune resume report {LOG} label",
            "EXPR",
            "Exit with code 1 unless this is true, such as 'accuracy>=0.9'. Repeatable.",
            texts,
            help_in={"drift": "Exit with code 1 unless this is true, such as 'diff.acted>=-0.05'. Repeatable."},
        ),
    ] = ()

    finding: Annotated[str | None, _other("ask", "ID", "Send this finding of a saved run again.")] = None
    baseline: Annotated[
        bool, _other("ask", "", "With --finding, send the request as it was before the change.", switch)
    ] = False
    host: Annotated[
        str, _other("serve", "ADDRESS", "Any address but loopback needs --serve-key. Default: 127.0.0.1")
    ] = "127.0.0.1"
    port: Annotated[int, _other("serve", "N", "0 picks a free port. Default: 8080", cli_type=int)] = 8080
    serve_key: Annotated[
        str | None,
        _other("serve", "KEY", "The key that callers must send, or set JEVOSS_SERVE_KEY. --api-key is for the model."),
    ] = None

    given: tuple[str, ...] = ()
    """The options that the user set, as opposed to those that have their default."""
    from_project: tuple[str, ...] = ()
    """Those of them that `jevoss.toml` set."""
    replacing: tuple[str, ...] = ()
    """The digests of the policies and calibrations that the user asked to replace."""

    def explicit(self, *names: str) -> dict[str, Any]:
        """The options that were given, in the order of their definitions. With `names`, only those."""
        return {name: getattr(self, name) for name in OPTIONS if name in self.given and (not names or name in names)}

    @property
    def files(self) -> list[str]:
        """The absolute paths of the files that options name for reading."""
        named = (value for name, value in self.explicit().items() if OPTIONS[name].reads)
        paths = (path for path in named if isinstance(path, str | os.PathLike))
        return [os.path.realpath(path) for path in paths if os.path.exists(path)]  # noqa: PTH110 (never raises)

    def updated(self, **changes: Any) -> Self:
        """These settings as if `changes` had been given too. A change of None takes that option away."""
        values = {name: getattr(_DEFAULTS, name) if value is None else value for name, value in changes.items()}
        given = (name for name in OPTIONS if changes.get(name, name in self.given or None) is not None)
        return replace(self, **values, given=tuple(given))


_DEFAULTS = Settings()
OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in (DataSettings.__annotations__ | LogSettings.__annotations__ | Settings.__annotations__).items()
    if hasattr(hint, "__metadata__")
}
