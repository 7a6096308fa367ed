"""Where `tune` writes its policy, without losing another."""

from pathlib import Path
from typing import TYPE_CHECKING

from jevoss.cli.messages import say
from jevoss.errors import InputError, brief
from jevoss.policy.reading import PolicyContent, holds_policy, policy_at
from jevoss.runs.records import Header
from jevoss.settings import Settings

if TYPE_CHECKING:
    from jevoss.api.report import Report

DEFAULT_FILE = "policy.json"


def _is_json(path: str) -> bool:
    return Path(path).suffix.lower() == ".json"


def with_policy_file(settings: Settings, header: Header) -> Settings:
    """Unless it is named, the file replaces neither a policy for another target nor a rule with more goals."""
    if any(map(_is_json, settings.out)):
        return settings
    if (old := policy_at(Path(DEFAULT_FILE))) and (difference := _difference(old, settings, header)):
        raise InputError(
            f"{DEFAULT_FILE} exists, and {difference}. "
            f"Name another file with --out NAME.json, or replace it with --out {DEFAULT_FILE}."
        )
    return settings.updated(out=(DEFAULT_FILE, *settings.out))


def _difference(old: PolicyContent, settings: Settings, header: Header) -> str | None:
    if (old.target.endpoint, old.target.model) != (header.target.endpoint, header.target.model):
        return f'is for another target ("{brief(old.target.name)}")'
    rules, goals = (
        [each.rule for each in old.policy.questions.values() if each.rule],
        header.tuning and header.tuning.goals,
    )
    if any(rule.costs for rule in rules) and not (settings.costs or (goals and goals.costs)):
        return "has costs, which this one would lack"
    if any(rule.cutoffs for rule in rules) and not (settings.protect or (goals and goals.protect)):
        return "protects a class, which this one would not"
    return None


def without_spared(settings: Settings, report: "Report") -> Settings:
    """No policy file is written without a policy in it, and a good one is not replaced by a worse one."""
    from jevoss.api.report import overwrite_refusal

    has_policy, spared = holds_policy((report.without_text() if settings.no_text else report).data), {}
    lacking = (
        "the policy quotes items, which --no-text forbids" if report.result.kind == "tune" else "there is no policy yet"
    )
    for path in filter(_is_json, settings.out):
        if why := overwrite_refusal(report, Path(path)) if has_policy else f"{path} is not written, since {lacking}.":
            spared[path] = why
    say(*spared.values())
    return settings.updated(out=tuple(path for path in settings.out if path not in spared))
