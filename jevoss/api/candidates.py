"""What each argument of `compare` stands for, and what it is called."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from jevoss.analysis.comparison.alignment import ComparedTarget
from jevoss.analysis.decisions_reader import read_decisions
from jevoss.analysis.run_reader import read_table
from jevoss.api.report import Report
from jevoss.errors import InputError, brief
from jevoss.runs.log import CALLS, HEADER, Run, is_run
from jevoss.settings import FilePath
from jevoss.suites.load import PARQUET, WORKBOOKS
from jevoss.target import Target
from jevoss.targets import TargetSpec, known_targets
from jevoss.targets.config import NAME
from jevoss.targets.functions import names_function
from jevoss.targets.models import refuse_mistyped_backend, split_backend

CandidateSpec = TargetSpec | FilePath | Report
"""A run, a `Report`, a decisions file, a target's name, `BACKEND:MODEL`, a URL, `NAME=` such a text, or a function."""

_TABLES = (".csv", ".tsv", *WORKBOOKS, *PARQUET)
_DATED = re.compile(r"\d{8}-\d{6}-")


@dataclass
class Candidate:
    """Either `saved`, from `path`, or a `spec` that is still to be run."""

    names: list[str]
    """What it could be called, best first. A live target gets the target's name once it is resolved."""
    path: Path | None = None
    saved: ComparedTarget | None = None
    spec: TargetSpec | None = None
    note: str | None = None
    given_name: str | None = None
    argument: int = 0
    """The place of the argument that it came from."""
    within: Path | None = None
    """The folder of runs that the user named, if this is one of them."""

    def use_settings(self, **changes: float) -> None:
        """Analyse a saved run with other settings than it was made with."""
        if self.saved is not None:
            header = self.saved.header
            header = header.with_settings(**{k: v for k, v in changes.items() if v != getattr(header.settings, k)})
            self.saved = replace(self.saved, header=header)
            if self.saved.run is not None:
                self.saved.run.header = header


def candidate_for(entry: CandidateSpec, encoding: str | None) -> Candidate:
    """An existing path wins over a name."""
    if isinstance(entry, Report):
        return _from_report(entry)
    if isinstance(entry, os.PathLike):
        return _from_path(Path(entry), [], encoding)
    if not isinstance(entry, str):
        return Candidate([], spec=entry)
    name, text = split_name(entry)
    names = [name] if name else []
    if os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        shadows = text in known_targets()
        hint = f'To ask the target "{text}", give its URL or work from another folder.'
        try:
            candidate = _from_path(Path(text), names, encoding)
        except InputError as error:
            raise InputError(f"{error}. {hint}") if shadows else error from None
        candidate.note = f'"{text}" was taken as the path of that name. {hint}' if shadows else None
        return candidate
    if "://" in text:
        return Candidate(names, spec=entry)
    if names_function(text) or split_backend(text):
        return Candidate(names, spec=text)
    refuse_mistyped_backend(text)
    # Text with an @ or a colon may be an address with a password, which `resolve` refuses without quoting it.
    if re.search(r"[/\\]|\.jsonl?$", text) and not re.search(r"@|:\d", text):
        raise InputError(f"There is no run or decisions file at {brief(text, 200)}.")
    return Candidate(names, spec=text)


def split_name(entry: str) -> tuple[str | None, str]:
    """The two parts of `NAME=TEXT`, or None and the whole."""
    name, _, rest = entry.partition("=")
    named = rest and NAME.fullmatch(name.replace(" ", "_")) and not os.path.exists(entry)  # noqa: PTH110
    return (name, os.path.expanduser(rest)) if named else (None, entry)  # noqa: PTH111


def _from_report(report: Report) -> Candidate:
    if report["kind"] not in ("eval", "probe", "attack"):
        raise InputError(
            f"Only the report of an eval, probe or attack run can be compared, not that of {report['kind']}."
        )
    candidate = _from_path(Path(report["run"]), [], None)
    candidate.use_settings(**{key: report["settings"][key] for key in ("sure", "tolerance")})
    return candidate


def _from_path(path: Path, names: list[str], encoding: str | None) -> Candidate:
    if path.name in (HEADER, CALLS) and is_run(path.parent):
        path = path.parent
    if path.suffix.lower() in (*_TABLES, ".toml") and path.is_file():
        raise InputError(f"{path} is not a run or a decisions file. To ask it of live targets, put --suite before it")
    if path.exists() and not path.is_dir():
        side = ComparedTarget(path.stem, "decisions", *read_decisions(path, encoding))
        return Candidate(names or [path.stem, str(path)], path, side)
    run = Run(path)
    table, target, folder = read_table(run), run.header.target, path.resolve().name
    # A folder that the user named says more than an address does.
    chosen = [] if _DATED.match(folder) else [folder]
    derived = [target.name, *chosen] if has_name(target) else [*chosen, target.name]
    if len(table.traffic.models) == 1:
        derived += table.traffic.models
    derived += [str(path)] if chosen else []
    return Candidate(names or derived, path, ComparedTarget(derived[0], "run", table, run.header, run))


def has_name(target: Target) -> bool:
    return target.name != urlsplit(target.endpoint or "").netloc


def unique_names(candidates: Sequence[Candidate]) -> list[str]:
    """Each one's best name that no other has. Those that cannot be told apart are numbered."""
    names = [each.names[0] for each in candidates]
    for step in range(1, max((len(each.names) for each in candidates), default=0)):
        counts = Counter(names)
        offers = [
            each.names[step] if counts[name] > 1 and step < len(each.names) else name
            for each, name in zip(candidates, names, strict=True)
        ]
        counts = Counter(offers)
        names = [offer if counts[offer] == 1 else name for offer, name in zip(offers, names, strict=True)]
    counts = Counter(names)
    for at, name in enumerate(names):
        if counts[name] > 1:
            names[at] = next(new for n in range(1, 2 * len(names)) if (new := f"{name}-{n}") not in names)
    return names
