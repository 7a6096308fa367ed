"""The shell commands inside a result: the one that repeats its run, each remedy's check and each finding's replay."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from jevoss.results.messages import Message
from jevoss.results.remedy import Advice, Remedy
from jevoss.results.run import RunResult
from jevoss.runs.command import asking, repeat
from jevoss.runs.labels import LABELS
from jevoss.runs.records import Header
from jevoss.settings import OPTIONS

if TYPE_CHECKING:
    from jevoss.results.calibrate import CalibrateResult
    from jevoss.results.tune import TuneResult

R = TypeVar("R", RunResult, "CalibrateResult", "TuneResult")


def with_commands(result: R, header: Header) -> R:
    """They stay None for a decisions file, and for a target that no command line can name."""
    if (path := result.run) is None:
        return result
    result = replace(result, settings=replace(result.settings, command=repeat(header, path)))
    if isinstance(result, RunResult) and result.try_tune:
        of_probes = dict.fromkeys(name for name in header.settings.given if OPTIONS[name].panel == "Probes")
        command = repeat(header, path, "tune", **of_probes)
        # The data file lacks the labels that were added to the run.
        command = asking(header, "tune", path) if Path(path, LABELS).exists() else command
        result = replace(result, try_tune=replace(result.try_tune, command=command))
    if not (isinstance(result, RunResult) and result.kind != "eval"):
        return result
    findings = [replace(f, replay=asking(header, "ask", path, "--finding", f.id)) for f in result.findings or ()]
    probes = result.probes and {
        name: replace(probe, remedy=_with_check(probe.remedy, header, path)) if probe.remedy else probe
        for name, probe in result.probes.items()
    }
    return replace(result, probes=probes, findings=findings)


def _with_check(remedy: Remedy, header: Header, path: str) -> Remedy:
    if (check := remedy.check) is None:
        return remedy
    changes = {name: ",".join(map(str, new)) if isinstance(new, list) else new for name, new in check.changes.items()}
    command = repeat(header, path, **changes)
    text = Message(Advice.WITH_LEAD, text=remedy.text, lead=check.lead) if command and check.lead else remedy.text
    return replace(remedy, text=text, command=command)
