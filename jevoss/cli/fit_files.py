"""Where `tune` writes its policy and `calibrate` its calibration, without losing another."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from jevoss.api.fit_goals import guarantees_in, has_costs
from jevoss.api.outputs import NewFit, check_output, is_inside
from jevoss.backends import FUNCTION_BACKEND
from jevoss.cli.messages import say
from jevoss.cli.output import check_outputs
from jevoss.cli.project import json_outputs, policy_file
from jevoss.errors import InputError, brief, flag
from jevoss.items import Item
from jevoss.policy.goals import Goals
from jevoss.policy.reading import holds_policy
from jevoss.results.messages import whole_name
from jevoss.runs.command import flags, shell_line
from jevoss.runs.records import Header
from jevoss.settings import Settings
from jevoss.text import parse_json, read_text

if TYPE_CHECKING:
    from jevoss.api.report import Report

CALIBRATION_FILE = "calibration.json"


class _RunSettings(Struct):
    command: str | None = None


class _OldFit(Struct):
    """The keys that the files of both commands have."""

    kind: str = ""
    target: dict[str, Any] = {}
    settings: _RunSettings = msgspec.field(default_factory=_RunSettings)


def new_policy(items: Sequence[Item], *, searched: bool) -> NewFit:
    return NewFit({name: question for item in items for name, question in item.questions.items()}, searched)


def checked_outputs(
    command: str, settings: Settings, header: Header, items: Sequence[Item], goals: Goals | None
) -> Settings:
    """`settings` with the default file among its outputs, unless `--out` names another.

    The default file replaces only an earlier fit of the same command and target, whose goals this one has too.
    """
    usual = policy_file(header.source.name if header.source else None) if command == "tune" else CALIBRATION_FILE
    default = None if json_outputs(settings) else usual
    outputs = settings.updated(out=(default, *settings.out)) if default else settings
    fit = NewFit(None) if goals is None else new_policy(items, searched=command == "tune" and bool(header.tuning))
    if default:
        try:
            check_output(Path(default), run=settings.run, fit=fit)
        except InputError as error:
            raise InputError(f"{error} To name another file, add --out NAME.json.") from None
    check_outputs(outputs, [header], fit=fit)
    if default and (why := next(_objections(command, Path(default), header, items, goals), None)):
        raise InputError(
            f"{default} {why}. Name another file with --out NAME.json, "
            f"or replace it with {shell_line(flag('out'), default)}."
        )
    return outputs


def _objections(command: str, path: Path, header: Header, items: Sequence[Item], goals: Goals | None) -> Iterator[str]:
    if not is_inside(path):
        yield "is a link to a file outside this folder"
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        content = parse_json(read_text(path))
        old = msgspec.convert(content, _OldFit)
    except (InputError, msgspec.ValidationError):
        content, old = {}, _OldFit()
    if old.kind != command:
        yield f"exists, and `jevoss {command}` did not write it"
    if not _same_target(old, header):
        yield f'exists, and was fitted for another target ("{whole_name(old.target.get("name"))}")'
    if command == "calibrate":
        yield from _other_data(content, header, items)
    yield from (f"exists, and {goal}, which this fit would lack" for goal in _lost_goals(path, goals or Goals()))


def _same_target(old: _OldFit, header: Header) -> bool:
    from jevoss.analysis.evaluation.summary import summarise_target

    target = summarise_target(header.target, [])
    keys = ("backend", "endpoint", "model", "mode", "samples", "reasoning")
    if any(old.target.get(key) != getattr(target, key) for key in keys):
        return False
    if target.backend != FUNCTION_BACKEND:
        return True
    # Functions have no address, and those of two folders may have the same name.
    command, function = old.settings.command, shell_line(*flags(header.settings.explicit("target")))
    return old.target.get("name") == target.name and (command is None or function in command)


def _other_data(content: dict[str, Any], header: Header, items: Sequence[Item]) -> Iterator[str]:
    from jevoss.policy.calibration import parse_calibration
    from jevoss.policy.mismatches import fingerprint

    try:
        fit = parse_calibration(content)
    except InputError:
        yield "exists, and cannot be read"
        return
    if fit.source != (header.source and header.source.name):
        yield f'exists, and was fitted for other data ("{brief(fit.source or "items in memory", 200)}")'
    asked = {id(item.questions): item.questions for item in items}
    prints = {fingerprint(question) for questions in asked.values() for question in questions.values()}
    if not prints & {digest for digests in fit.questions.values() for digest in digests}:
        yield "exists, and was fitted for other questions"


def _lost_goals(path: Path, goals: Goals) -> Iterator[str]:
    if not goals.costs and has_costs(path):
        yield "has costs"
    protected = {name for each in goals.protect for name in (each.label, f"{each.question}:{each.label}")}
    for name in guarantees_in(path):
        if name is None and goals.accuracy is None:
            yield "has an --accuracy goal"
        elif name is not None and name not in protected:
            yield f'protects "{whole_name(name)}"'


def without_kept_files(settings: Settings, report: "Report") -> Settings:
    """No policy file is written without a policy in it, and a good one is not replaced by a worse one."""
    from jevoss.api.report import overwrite_refusal

    has_policy, kept = holds_policy((report.without_text() if settings.no_text else report).data), {}
    lacking = (
        "the policy quotes items, which --no-text forbids" if report.result.kind == "tune" else "there is no policy yet"
    )
    for path in json_outputs(settings):
        if why := overwrite_refusal(report, Path(path)) if has_policy else f"{path} is not written, since {lacking}.":
            kept[path] = why
    say(*kept.values())
    return settings.updated(out=tuple(path for path in settings.out if path not in kept))
