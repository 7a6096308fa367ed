"""What a command declares, and the one path from its plan to its report, for the command line and for Python."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar, cast

from jevoss.errors import InputError, RunError, brief, flag, suggest
from jevoss.probes import Probe
from jevoss.report import files
from jevoss.report.figures import count
from jevoss.report.outputs import FINDINGS, REPORT, Purpose, check_output, is_json
from jevoss.runs.command import command_line, target_options
from jevoss.runs.log import Run
from jevoss.settings import OPTIONS, Option, Settings
from jevoss.settings.definitions import S, options_of
from jevoss.targets.specs import absolute, load, names_function

if TYPE_CHECKING:
    from jevoss.report.report import Report
    from jevoss.runs.batch import Batch


F = TypeVar("F", bound=Callable[..., Any])


class Argument(NamedTuple):
    metavar: str
    help: str
    values: Literal["one", "optional", "several", "any"] = "one"


SUITE = Argument(
    "SUITE",
    "A data file, a manifest or a built-in suite. Default: the suite in jevoss.toml, or typed-decisions.",
    "optional",
)
SUITE_OR_RUN = Argument(
    "SUITE|RUN", "Labelled data, or a saved run's folder. Default: the suite in jevoss.toml.", "optional"
)
SAVED_RUN = Argument("RUN", "A run's folder: the one given as --run, or one under jevoss-runs.")


@dataclass(frozen=True)
class Command(Generic[S]):
    start: Callable[..., "PlannedCommand | None"]
    """Takes the arguments, and then the settings. A command that has no report does its work at once."""
    arguments: tuple[Argument, ...] = ()
    note: str = ""
    """For `--help`."""
    takes: tuple[str, ...] = ()
    """The names of the shared options that it takes."""
    defaults: S = cast("S", Settings())  # noqa: RUF009 (it is frozen)
    """Of a subclass, if the command has options of its own."""
    common: tuple[str, ...] = ()
    """The options that most users need, which `--help` shows first."""
    help: Mapping[str, str] = field(default_factory=dict)
    """For a shared option that means something else here."""
    default_file: Callable[[Any], str] | None = None
    """From the first argument, the file that the command line writes a fit to when --out names no .json file."""
    resume: Callable[[Run, Settings], "PlannedCommand"] | None = None
    """Goes on with a run that the command began, if that takes more than finishing the run and reporting it."""

    @property
    def options(self) -> dict[str, Option]:
        known = options_of(type(self.defaults))
        return {name: option for name, option in known.items() if name in self.takes or name not in OPTIONS}

    def settings(self, values: Mapping[str, Any], *, python: bool = True) -> S:
        """None, and False for a flag that takes no value, mean "not given"."""
        known, checked = {name: option for name, option in self.options.items() if option.python or not python}, {}
        for name, value in values.items():
            if name not in known:
                raise InputError(
                    f"This command takes no {flag(name)}."
                    if name in OPTIONS
                    else f'There is no option "{name}" here.{suggest(name, known)}'
                )
            if value is not None and (known[name].metavar or value):
                checked[name] = known[name].parse(name, value)
        if "probes" in checked:
            # This is the only place that runs a probe's file, as only a command line or a Python call leads here.
            checked["probes"] = tuple(chain.from_iterable(map(_loaded, checked["probes"])))
        return self.defaults.updated(**checked)

    def keywords(self, function: F) -> F:
        """List the options in a public function's signature, in place of `**options`, for `help` and completion."""
        signature = inspect.signature(function)
        shown = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
        for name, option in self.options.items():
            if option.python:
                shown.setdefault(name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None))
        function.__signature__ = signature.replace(parameters=list(shown.values()))  # type: ignore[attr-defined]
        return function


def _loaded(entry: Any) -> Iterator[Any]:
    """One value of `probes`, with the probe itself in place of each `file.py:NAME`."""
    if not isinstance(entry, str) or not (":" in entry or ".py" in entry):
        yield entry
    elif "," in entry and not os.path.isfile(entry.rpartition(":")[0]):  # noqa: PTH113
        for name in entry.split(","):
            yield from _loaded(name.strip())
    elif names_function(entry) and isinstance(probe := load(entry), Probe):
        yield replace(probe, source=absolute(entry))
    else:
        raise InputError(f'"{brief(entry, 300)}" is no probe. Give file.py:NAME, where NAME is a jevoss.Probe.')


class PlannedCommand:
    """A command whose input and outputs have been checked, and that has not sent anything yet."""

    batch: "Batch | None" = None
    """The runs that it sends."""

    def __init__(
        self,
        settings: Settings,
        analyse: Callable[[], "Report"],
        inputs: Sequence[str] = (),
        fit: Purpose | None = None,
    ) -> None:
        """`inputs` are the files that it reads. With a `fit`, its .json output is a policy or a calibration."""
        self.settings, self._analyse, self._fit = settings, analyse, fit
        self.written: list[str] = []
        """What there is to say about the files that were written."""
        self.refused: dict[str, str] = {}
        """The files that were not, and why."""
        self._check_outputs([*inputs, *settings.files])

    def _check_outputs(self, inputs: Sequence[str]) -> None:
        settings = self.settings
        for path in map(Path, settings.out):
            files.renderer(path)
            purpose = self._fit if self._fit and is_json(path) else REPORT
            check_output(path, purpose, inputs, settings.replacing, settings.run)
        if settings.no_text and (settings.with_text or settings.findings):
            option = "--with-text" if settings.with_text else "--findings"
            raise InputError(f"{option} writes the states, which --no-text forbids. Give one of them.")
        if settings.with_text and not any(map(files.is_csv, settings.out)):
            raise InputError("--with-text adds each case's text to a .csv report. Name one, as in --out answers.csv")
        if settings.findings:
            if Path(settings.findings).resolve() in [Path(path).resolve() for path in settings.out]:
                raise InputError(f"--findings and --out both name {settings.findings}. Give each a file of its own.")
            check_output(Path(settings.findings), FINDINGS, inputs, new_run=settings.run)

    async def send(self) -> None:
        if self.batch:
            await self.batch.send()

    def finish(self) -> "Report":
        """The report, with its gates applied and its files written."""
        settings = self.settings
        report = self._analyse().with_settings(settings)
        # A fit goes first, since the next step in the other files depends on whether it was saved.
        for path in sorted(settings.out, key=lambda path: not is_json(path)):
            if self._fit and is_json(path) and not report.fit:
                cause = (
                    "it holds text of the items, which --no-text forbids" if report.complete else "there is none yet"
                )
                self.refused[path] = f"No policy is written to {path}, since {cause}."
                continue
            try:
                report.write(Path(path), settings.with_text and files.is_csv(path), settings.replacing)
                self.written.append(f"Wrote {path}")
            except InputError as error:
                self.refused[path] = str(error)
        if settings.findings:
            self.written += _save_findings(report, settings.findings)
        return report

    def closing_lines(self, report: "Report | None") -> list[str]:
        """Where the work is saved, or how to go on with it. `report` is None if none could be made."""
        return []

    async def run(self) -> "Report":
        await self.send()
        report = self.finish()
        if self.refused and report.complete:
            raise RunError(" ".join(self.refused.values()))
        return report


def _save_findings(report: "Report", path: str) -> list[str]:
    """Write the file, and return what there is to say about it."""
    suite = report.save_findings(path)
    left_out = ", ".join(f"{number:,} {reason}" for reason, number in suite.left_out.items())
    left_out = left_out and f" Left out: {left_out}."
    if suite.gate is None:
        return [f"No finding can be used as a test, so {path} was not written.{left_out}"]
    header = Run(report).header
    command = command_line("eval", path, require=suite.gate, **target_options(header) if header.repeatable else {})
    return [
        f"Wrote {count(len(suite.items), 'finding')} to {path}.{left_out}",
        "Test with them, but do not train on them: that can make a model much easier to fool in other ways.",
        f"This passes once all are right: {command}",
    ]
