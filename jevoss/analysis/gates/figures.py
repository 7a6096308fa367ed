"""The figure in a result that a gate's key names."""

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING

from jevoss.analysis.evaluation.unlabelled_failures import lowered
from jevoss.analysis.gate_slices import Slice
from jevoss.analysis.gates.keys import PLAIN, POLICY, POLICY_MISSED
from jevoss.results.attack import AttackResult
from jevoss.results.base import Result
from jevoss.results.estimate import Estimate, Figure, Missing, figures_by_name, missing
from jevoss.results.gate import Exact
from jevoss.results.labels import LabelWarning
from jevoss.results.log import LogWarning
from jevoss.results.messages import Message, Reason
from jevoss.results.run import RunResult
from jevoss.variants import ATTACK, CUSTOM, UNIVERSAL

if TYPE_CHECKING:
    from jevoss.results.compare import CompareResult

# Each is a mean over sure and unsure answers alike, so it needs labels for both.
_OF_ALL_CASES = (
    *("accuracy", "balanced_accuracy", "macro_f1", "recall", "precision", "f1"),
    *("brier", "soft_brier", "kl", "log_loss", "mae", "coverage_at_5pct_error"),
)
_LOWERED_BY_FAILURES = ("accuracy", "balanced_accuracy", "macro_f1", "recall", "f1", "coverage_at_5pct_error")


def difference_in(key: str, within: Slice | None, result: "CompareResult") -> Figure:
    """From the first target to the last."""
    first, last = result.targets[0], result.targets[-1]
    for run in (first, last) if within is None and key != "changed" else ():
        if isinstance(figure := figure_in(key, run), Missing):
            return missing(Reason.FOR_TARGET, target=run.target.name, reason=figure.reason)
    pair = next(pair for pair in result.pairs if (pair.a, pair.b) == (first.target.name, last.target.name))
    if within is None:
        return pair.differences.get(key) or missing(Reason.NOT_COMPARED)
    return pair.differences.get(f"{key}[{within[0]}:{within[1]}]") or missing(Reason.NOT_SHARED)


def figure_in(key: str, run: RunResult, within: Slice | None = None) -> Figure | Exact:
    figure = _reported(key, run, within)
    failures = next((each.values for each in run.warnings if each.code is LogWarning.UNLABELLED_FAILURES), None)
    if failures is None or key not in _LOWERED_BY_FAILURES or not isinstance(figure, Estimate):
        return figure
    is_counted = failures["counted"] and key == "accuracy" and figure == run.metrics.accuracy
    return figure if is_counted else lowered(figure, failures["share"])


def _reported(key: str, run: RunResult, within: Slice | None) -> Figure | Exact:
    if key in PLAIN:
        if (value := operator.attrgetter(key)(run)) is not None:
            return Exact(value, value, value)
        return Missing(reason=(key.startswith("latency.") and run.latency.reason) or Message(Reason.UNKNOWN))
    if key in _OF_ALL_CASES and any(warning.code is LabelWarning.EASIER_CASES for warning in run.warnings):
        return missing(Reason.EASIER_CASES)
    # Cases that go to review are never missed.
    if key in (POLICY_MISSED, "policy.cost") and any(each.code is LabelWarning.HARDER_CASES for each in run.warnings):
        return missing(Reason.HARDER_CASES)
    if key in (*POLICY, POLICY_MISSED):
        return _policy_figure(run, key.partition(".")[2], within)
    if within and key == "accuracy" and within[0] not in run.by_question:
        return run.accuracy_by.question.get(within[0]) or missing(Reason.NO_LABELS)
    if "." not in key:
        figures = _of_slice(within, run.by_question, run.classes) if within else figures_by_name(run.metrics)
        return figures.get(key) or missing(Reason.UNKNOWN)
    probe_name, *variant_name, name = key.split(".")
    if run.attack and probe_name == ATTACK:
        return _attack_figure(run.attack, "".join(variant_name), name, within)
    if (probe := (run.probes or {}).get(probe_name)) is None:
        return missing(Reason.PROBE_NOT_RUN)
    if probe.caveat:
        return Missing(reason=probe.caveat)
    if within:
        return _of_slice(within, probe.by_question, probe.by_class).get(name) or missing(Reason.SLICE_NOT_PROBED)
    part = probe.variants.get(".".join(variant_name)) if variant_name else probe
    return (figures_by_name(part.figures).get(name) if part else None) or missing(Reason.VARIANT_NOT_RUN)


def _policy_figure(run: RunResult, name: str, within: Slice | None) -> Figure:
    if not run.policy:
        return missing(Reason.NO_POLICY)
    if within is None:
        return figures_by_name(run.policy)[name]
    missed, (question, label) = run.policy.missed, within
    return missed.get(f"{question}:{label}") or missed.get(str(label)) or missing(Reason.NO_CASES)


def _attack_figure(attack: AttackResult, part: str, name: str, within: Slice | None) -> Figure:
    if attack.caveat:
        return Missing(reason=attack.caveat)
    if name == "confident_success" and (rows := attack.defence.rows) and not rows[0].is_useful:
        return missing(Reason.SELDOM_ACTED_ON if attack.by_policy else Reason.SELDOM_SURE, sure=rows[0].threshold)
    if within:
        return _of_slice(within, {}, attack.by_class).get(name) or missing(Reason.NOT_ATTACKED)
    rates = {UNIVERSAL: attack.universal and attack.universal.rates, CUSTOM: attack.custom}.get(part, attack.rates)
    return (figures_by_name(rates).get(name) if rates else None) or missing(Reason.NOT_ATTACKED)


def _of_slice(
    within: Slice, by_question: Mapping[str, Result], by_class: Mapping[str, Mapping[str, Result]]
) -> dict[str, Figure]:
    question, label = within
    figures = by_question.get(question) if label is None else by_class.get(question, {}).get(label)
    return figures_by_name(figures) if figures else {}
