"""The figures that a run offers to gates, also as the last target of a comparison, and before it is made."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.slice_names import Slice
from jevoss.analysis.table import AnswersBuilder, Decisions, Table, Traffic, VariantInfo
from jevoss.commands.evaluate.analysis import summarise_table
from jevoss.commands.evaluate.traffic_log import product
from jevoss.data.items import Item
from jevoss.probes import PROBES
from jevoss.report.gates import DIFF, Figures, Gate, overruled, with_caveat
from jevoss.results.attack import AttackResult, Successes
from jevoss.results.base import Result
from jevoss.results.command import GateReason, GateResult, exact
from jevoss.results.estimate import Estimate, Figure, Missing, figures_by_name, missing
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import ProbeResult, SliceFigures
from jevoss.results.run import Doubt, RunResult
from jevoss.runs.records import Header
from jevoss.variants import ATTACK

_POLICY = ("policy.automated", "policy.accuracy", "policy.cost", "policy.missed", "policy.certified")
_LATENCY = ("latency.p50", "latency.p95")
# A lost class can hide in these.
_AVERAGES = ("accuracy", "accuracy_when_sure", "balanced_accuracy", "macro_f1")
# The last parts of the keys whose figures read labels.
_READ_LABELS = (
    *_AVERAGES,
    *("recall", "precision", "f1", "majority_baseline", "mae", "coverage_at_5pct_error", "auroc", "overconfidence"),
    *("brier", "soft_brier", "kl", "log_loss", "ece", "accuracy_drop", "brier_change", "missed", "cost"),
)
# By the first part of a key, how to get figures that a report lacks.
_SOURCES = {
    "diff": " Only `jevoss compare` has differences.",
    "policy": " It has no --policy.",
    "attack": " It is not an attack: use `jevoss attack`.",
}


class RunFigures(Figures):
    def __init__(self, run: RunResult, gates: Sequence[Gate] = ()) -> None:
        super().__init__(defaultdict(dict), run.suite.items / max(run.suite.groups, 1))
        self.run = run
        self._classes: list[Slice] = [(question, label) for question, label, _ in run.all_classes()]
        self._slices = [*self._classes, *((question, None) for question in {**run.by_question, **run.classes})]
        for question, accuracy in run.accuracy_by.question.items():
            self.by_key["accuracy"][question, None] = accuracy
        self._add("", run.metrics, run.by_question, run.classes)
        for name, probe in (run.probes or {}).items():
            self._add_probe(name, probe)
        if run.attack:
            self._add_attack(run.attack)
        self._add_policy()
        self.compared = [key for key, slices in self.by_key.items() if None in slices and key.count(".") < 2]
        """The keys that have a difference in a comparison."""
        self._add_expenses()
        self._allow_for_failures()
        if run.label_bias:
            self._bar([key for key in self.by_key if key.rpartition(".")[2] in _READ_LABELS], run.label_bias)
        if Message(Doubt.OTHER_MODEL) in run.doubts:
            self._bar(_POLICY, Message(Doubt.OTHER_MODEL))
        for gate in gates:
            # A run that was cut short may not have reached a variant.
            if not run.complete and gate.key.partition(".")[0] in (run.probes or {}):
                self.by_key.setdefault(gate.key, {None: missing(Reason.VARIANT_NOT_RUN)})

    def _add(
        self,
        prefix: str,
        whole: Result,
        by_question: Mapping[str, Result] = {},
        by_class: Mapping[str, Mapping[str, Result]] = {},
    ) -> None:
        parts: dict[Slice | None, Result] = {None: whole}
        parts |= {(question, label): part for question, its in by_class.items() for label, part in its.items()}
        parts |= {(question, None): part for question, part in by_question.items()}
        for within, part in parts.items():
            for name, figure in figures_by_name(part).items():
                if name != "any_flip_rate":
                    self.by_key[prefix + name][within] = figure

    def _bar(self, keys: Iterable[str], reason: Message) -> None:
        for key in self.by_key.keys() & keys:
            self.by_key[key] = dict.fromkeys(self.by_key[key], Missing(reason=reason))

    def _add_probe(self, name: str, probe: ProbeResult) -> None:
        for key in figures_by_name(probe.figures).keys() & SliceFigures.__struct_fields__:
            self.by_key[f"{name}.{key}"] = dict.fromkeys(self._slices, missing(Reason.SLICE_NOT_PROBED))
        self._add(f"{name}.", probe.figures, probe.by_question, probe.by_class)
        for variant, part in probe.variants.items():
            self._add(f"{name}.{variant}.", part.figures)
        if probe.caveat:
            self._bar([key for key in self.by_key if key.startswith(f"{name}.")], probe.caveat)

    def _add_attack(self, attack: AttackResult) -> None:
        unknown = missing(Reason.NOT_ATTACKED)
        for name in Successes.__struct_fields__:
            self.by_key[f"attack.{name}"] = dict.fromkeys(self._classes, unknown)
        self._add("attack.", attack.rates, by_class=attack.by_class)
        self._add("attack.universal.", attack.universal.rates if attack.universal else Successes(unknown, unknown))
        if attack.custom:
            self._add("attack.custom.", attack.custom)
        keys, rows = [key for key in self.by_key if key.startswith("attack.")], attack.defence.rows
        if rows and not rows[0].is_useful:
            why = Message(Reason.SELDOM_SURE, sure=rows[0].threshold)
            self._bar([key for key in keys if key.endswith("confident_success")], why)
        if attack.caveat:
            self._bar(keys, attack.caveat)

    def _add_policy(self) -> None:
        if policy := self.run.policy:
            self.by_key["policy.certified"][None] = missing(Reason.NO_GUARDS)
            self._add("policy.", policy)
            for question, label in self._classes:
                missed = policy.missed.get(f"{question}:{label}") or policy.missed.get(str(label))
                self.by_key["policy.missed"][question, label] = missed or missing(Reason.NO_CASES)

    def _add_expenses(self) -> None:
        run = self.run
        for key in (*_LATENCY, "cost.total", "cost.per_1000"):
            why = (key in _LATENCY and run.latency.reason) or Message(Reason.UNKNOWN)
            value = attrgetter(key)(run)
            self.by_key[key][None] = Missing(reason=why) if value is None else exact(value)
        # Only answered calls are timed, and the others may have timed out.
        if run.log and not is_enough(run.log.calls - run.log.failed, run.log.calls):
            self._bar(_LATENCY, Message(Reason.MANY_UNTIMED))

    def _allow_for_failures(self) -> None:
        """A failed call without a label may be of any class. So the upper end stays."""
        for key, shares in self.run.answered_shares.items():
            for within, share in shares.items():
                if isinstance(figure := self.by_key[key].get(within), Estimate):
                    self.by_key[key][within] = replace(product(figure, share), high=figure.high, n=figure.n)

    def add_differences(self, first: "RunFigures", differences: Mapping[str, Figure]) -> None:
        """From the `first` target to this one. Each needs the figure itself."""
        for key in (*self.compared, "changed"):
            self.by_key[DIFF + key][None] = differences.get(key) or missing(Reason.NOT_COMPARED)
        for key in ("recall", "precision", "f1", *self.by_key.keys() & {"policy.missed"}):
            for question, label in self._classes:
                difference = differences.get(f"{key}[{question}:{label}]")
                self.by_key[DIFF + key][question, label] = difference or missing(Reason.NOT_SHARED)
        for side in (self, first):
            for key, slices in side.by_key.items():
                for within in self.by_key.get(DIFF + key, {}).keys() & slices:
                    if isinstance(figure := slices[within], Missing):
                        unknown = missing(Reason.FOR_TARGET, target=side.run.target.name, reason=figure.reason)
                        self.by_key[DIFF + key][within] = unknown

    def advice(self, key: str) -> str:
        if key.endswith("any_flip_rate"):
            return " It grows with the number of variants, so it cannot be gated: use flip_rate or excess."
        if key in (self.run.probes or {}):
            return f' Name one of the probe\'s figures, such as "{key}.excess".'
        present = {known.partition(".")[0] for known in self.by_key}
        for part in key.split(".")[:-1]:
            if part in _SOURCES.keys() - present:
                return _SOURCES[part]
            if part in set(PROBES.names()) - present:
                return f" Add {part} to --probes in `jevoss probe`, or drop the gate from --require or jevoss.toml."
        return super().advice(key)

    def explain(self, gate: Gate, within: Slice | None, outcome: GateResult) -> GateResult:
        if outcome.items_factor and self.run.labels and (since := self.run.labels.since):
            value, worst, bound = (outcome.reason.values[name] for name in ("value", "worst", "bound"))
            reason = Message(GateReason.SINCE_CHANGE, value=value, worst=worst, bound=bound, day=since[:10])
            outcome = replace(outcome, items_factor=None, reason=reason)
        if within in self.run.answered_shares.get(gate.key, {}):
            outcome = replace(outcome, reason=Message(GateReason.WITH_FAILURES, reason=outcome.reason))
        # A text model or a tuned wording may remember the labels of these items.
        if isinstance(outcome.figure, Estimate) and Message(Doubt.TUNED_ON_THESE) in self.run.doubts:
            return overruled(outcome, GateReason.TUNED_ON_THESE)
        return with_caveat(outcome, self._lost_class(gate, within) or self._weak_slice(gate))

    def _lost_class(self, gate: Gate, within: Slice | None) -> Message | None:
        lost = [entry for entry in self.run.lost_classes if within is None or within[0] == entry.question]
        if not (lost and gate.is_floor and gate.key.removeprefix(DIFF) in _AVERAGES):
            return None
        worst = lost[0]
        key, place = "accuracy" if worst.label is None else "recall", (worst.question, worst.label)
        return Message(
            GateReason.LOST,
            name=self.names(key).name(place),
            which="is lost" if len(lost) == 1 else f"is the worst of {len(lost):,} that are lost",
            right=worst.right,
            n=worst.recall.n,
            option=self.option(key, place, ">=", max(gate.bound, 0.5)),
        )

    def _weak_slice(self, gate: Gate) -> Message | None:
        name = gate.key.removeprefix(DIFF).partition(".")[0]
        judged = self.run.attack if name == ATTACK else (self.run.probes or {}).get(name)
        if not (judged and judged.weak_in):
            return None
        key = "attack.confident_success" if name == ATTACK else f"{name}.excess"
        weak = [(entry.question, entry.label) for entry in judged.weak_in]
        option = self.option(key, weak[0], "<=", self.run.settings.tolerance)
        return Message(GateReason.WEAK_IN, probe=name, names=list(map(self.names(key).name, weak)), option=option)


def check_gates(
    gates: Sequence[Gate],
    items: Sequence[Item],
    header: Header,
    variants: Iterable[str],
    *,
    comparing: bool = False,
    tuning: bool = False,
) -> None:
    """Before a run: refuse a gate on a figure that its report will not have. `variants` are "PROBE/VARIANT" keys.

    The result of the run without any answers has every figure, so no second list of them can go stale.
    """
    if not gates:
        return
    # Only what is in brackets depends on the items.
    items = items if any(gate.within is not None for gate in gates) else items[:1]
    decisions, unknown = Decisions(items), np.full(len(items), np.nan)
    table = Table(
        decisions,
        AnswersBuilder().answers(decisions),
        Traffic(unknown, unknown),
        trials={probe.name: AnswersBuilder().trials(decisions) for probe in header.probes},
        variants={probe.name: [] for probe in header.probes},
        acted=np.zeros(len(decisions.item), bool) if tuning or header.policy else None,
    )
    for key in () if header.attack else variants:
        probe, _, name = key.partition("/")
        table.variants[probe].append(VariantInfo(name, placebo=False))
    figures = RunFigures(summarise_table(table, header, None))
    if comparing:
        figures.add_differences(figures, {})
    if tuning:
        figures.by_key["diff.accuracy"] = {None: exact(0)}
    for gate in gates:
        figures.find(gate)
