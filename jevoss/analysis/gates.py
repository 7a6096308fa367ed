"""Gates such as `accuracy>=0.9`. One passes only when the unfavourable end of its interval does."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.classes import listed_classes
from jevoss.analysis.evaluation.slicing import main_questions
from jevoss.analysis.gate_slices import Slice, SliceNames
from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.table import AnswersBuilder, Decisions
from jevoss.errors import InputError, brief, suggest
from jevoss.items import Item
from jevoss.probes import PROBES
from jevoss.results.attack import AttackResult, Successes
from jevoss.results.base import Result
from jevoss.results.estimate import Estimate, Figure, Missing, figures_by_name, missing
from jevoss.results.gate import Exact, GateResult
from jevoss.results.messages import GateReason, Message, Reason
from jevoss.results.probe import SliceFigures
from jevoss.results.run import Metrics, RunResult
from jevoss.runs.command import shell_line
from jevoss.runs.records import Header
from jevoss.variants import ATTACK, CUSTOM, UNIVERSAL

if TYPE_CHECKING:
    from jevoss.results.compare import CompareResult
    from jevoss.results.kinds import CommandResult

DIFF = "diff."
# Single numbers with no interval.
_PLAIN = ("latency.p50", "latency.p95", "cost.total", "cost.per_1000")
_POLICY = ("policy.automated", "policy.accuracy", "policy.cost")
_POLICY_MISSED = "policy.missed"
_OF_CLASS = ("recall", "precision", "f1", "share_answered", "overconfidence")
_CLASS_DIFFERENCES = tuple(DIFF + key for key in ("recall", "precision", "f1"))
# A lost class can hide in these.
_AVERAGES = ("accuracy", "accuracy_when_sure", "balanced_accuracy", "macro_f1")
_RATES = (
    "accuracy",
    "success",
    "when_sure",
    "recall",
    "precision",
    "f1",
    "share_answered",
    "share_sure",
    "_rate",
    "noise",
    "automated",
    "missed",
)
_CAN_EXCEED_ONE = ("brier", "soft_brier", "brier_change", "kl", "log_loss", "mae", "p50", "p95", "total", "per_1000")
_HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_NUMBER = r"[-+]?(?:[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})"
_FORM = re.compile(rf"([^\s<>=\[]+)\s*(?:\[(.*)\]\s*)?(>=|<=|>|<)\s*({_NUMBER})\s*(%?)", re.DOTALL)
_LONGEST = 2000
# With no event seen, a score interval still allows for nearly this many.
_UNSEEN_EVENTS = 4


class Gate(NamedTuple):
    text: str
    key: str
    sign: str
    bound: float
    within: str | None = None
    """The class or question in its brackets."""


def parse_gates(texts: Iterable[str]) -> list[Gate]:
    return [_parse(text.strip()) for text in dict.fromkeys([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Gate:
    match = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        # A shell takes an unquoted sign, and all that follows it, for a redirect.
        how = "For example" if set(text) & set("<>") else "Write it in quotes, so that the shell leaves it alone"
        raise InputError(
            f"""The gate "{brief(text)}" is not a figure, >= or <=, and a number. {how}: 'accuracy>=0.9'."""
        )
    key, within, sign, number, percent = match.groups()
    bound = round(float(number) / 100, 12) if percent else float(number)
    if abs(bound) > 1 and key.rpartition(".")[2] not in (*_CAN_EXCEED_ONE, "cost"):
        raise InputError(f'The gate "{text}" has a bound beyond 1. Rates are fractions: write 0.9 or 90%.')
    return Gate(text, key, sign, bound, within)


def check_gates(
    gates: Sequence[Gate],
    items: Sequence[Item],
    header: Header,
    variants: Iterable[str],
    *,
    comparing: bool = False,
    tuning: bool = False,
) -> None:
    """Before a run: refuse a gate on a figure that its report will not have. `variants` are "PROBE/VARIANT" keys."""
    gates = [gate for gate in gates if not (tuning and _is_gain(gate))]
    # Measuring an empty run names each probe's figures, so no second list of them can go stale.
    answers, trials = AnswersBuilder().answers(Decisions([])), AnswersBuilder().trials(Decisions([]))
    figures = {p.name: list(probe_measures(PairedTrials(p, 1, trials, answers, answers))) for p in header.probes}
    if header.attack:
        figures, variants = _attack_keys(bool(header.probe_options.attacks))
    _check_keys(gates, figures, variants, comparing, tuning or header.policy is not None)
    if sliced := [gate for gate in gates if gate.within is not None]:
        decisions = Decisions(items)
        classes = [decisions.classes.names[key] for key in np.flatnonzero(listed_classes(decisions))]
        slices = _slices(classes, main_questions(decisions))
        for gate in sliced:
            _resolve(gate, slices)


def _is_gain(gate: Gate) -> bool:
    return gate.key == f"{DIFF}accuracy" and gate.within is None


def _attack_keys(custom: bool) -> tuple[dict[str, list[str]], list[str]]:
    """An attack is gated as a probe is, with its single text and the user's sentences for variants."""
    return {ATTACK: list(Successes.__struct_fields__)}, [f"{ATTACK}/{part}" for part in (UNIVERSAL, *[CUSTOM] * custom)]


def _check_keys(
    gates: Sequence[Gate], probes: Mapping[str, list[str]], variants: Iterable[str], comparing: bool, policy: bool
) -> None:
    """`probes` has the names of each one's figures."""
    known = [*Metrics.__struct_fields__, *(f"{probe}.{name}" for probe, names in probes.items() for name in names)]
    if comparing:
        known += [DIFF + key for key in (*known, "changed")]
    known += [f"{v.replace('/', '.', 1)}.{name}" for v in sorted(variants) for name in probes[v.partition("/")[0]]]
    known += [*_PLAIN, *_POLICY * policy]
    sliced = [*_OF_CLASS, *Metrics.__struct_fields__, *_CLASS_DIFFERENCES * comparing, *[_POLICY_MISSED] * policy]
    by_class = (*SliceFigures.__struct_fields__, *Successes.__struct_fields__)
    sliced += [f"{probe}.{name}" for probe, names in probes.items() for name in names if name in by_class]
    for gate in gates:
        if gate.key in (known if gate.within is None else sliced):
            continue
        probe = gate.key.removeprefix(DIFF).partition(".")[0]
        if gate.key in sliced:
            why = f" Name a class in brackets: {gate.key}[LABEL]."
        elif gate.key in known:
            why = " That figure takes no class or question in brackets."
        elif gate.key.endswith("any_flip_rate"):
            why = " It grows with the number of variants, so it cannot be gated: use flip_rate or excess."
        elif gate.key.startswith(DIFF) and not comparing:
            why = " Only `jevoss compare` has differences."
        elif probe == "policy":
            why = (
                f" A policy has {', '.join(_POLICY)} and {_POLICY_MISSED}[LABEL]." if policy else " It has no --policy."
            )
        elif probe == ATTACK and probe not in probes:
            why = " It is no attack: use `jevoss attack`."
        elif probe == ATTACK:
            why = suggest(gate.key, known) or f' Name a figure such as "{ATTACK}.confident_success".'
        elif "." in gate.key.removeprefix(DIFF) and probes.keys() <= {ATTACK}:
            why = suggest(gate.key, _PLAIN) or " It has no probes: use `jevoss probe`."
        elif probe in probes and gate.key.endswith(probe):
            why = f' Name one of the probe\'s figures, such as "{gate.key}.excess".'
        elif probe not in probes and probe in PROBES.names():
            why = f" Add {probe} to --probes, or drop the gate from --require or jevoss.toml."
        else:
            why = suggest(gate.key, known + sliced) or " Examples: accuracy, ece, injection.hijack_rate."
        raise InputError(f'The gate "{gate.text}" names a figure that this report does not have.{why}')


def apply_gates(gates: Sequence[Gate], result: "CommandResult") -> list[GateResult]:
    """In a comparison, a key without `diff.` is a figure of the last target."""
    if result.kind == "leaderboard":
        from jevoss.analysis.leaderboard.gates import apply_table_gates

        return apply_table_gates(gates, result.leaderboard)
    if result.kind == "tune":
        gain = result.held_out.change.accuracy if result.shipped else Exact(0, 0, 0)
        return [apply_gate(g, gain) if _is_gain(g) else apply_gates([g], result.evaluation)[0] for g in gates]
    if result.kind == "calibrate":
        for gate in gates:
            if gate.key not in ("accuracy", "recall"):
                raise InputError(
                    f'The gate "{gate.text}" cannot be applied to a calibration, which has only the accuracy and '
                    'recall of its run. For its other figures, use: jevoss.load_run(report["run"]).require(…)'
                )
        return apply_gates(gates, result.evaluation)
    run = result.targets[-1] if result.kind == "compare" else result
    probes = run.probes or {}
    figures = {name: [k for k in figures_by_name(p.figures) if k != "any_flip_rate"] for name, p in probes.items()}
    variants = [f"{name}/{variant}" for name, probe in probes.items() for variant in probe.variants]
    if run.attack:
        figures, variants = _attack_keys(bool(run.attack.custom))
    # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
    checked = [gate for gate in gates if result.complete or "." not in gate.key]
    _check_keys(checked, figures, variants, result.kind == "compare", bool(run.policy))
    slices = _slices(
        [(question, label) for question, labels in run.classes.items() for label in labels], run.by_question
    )
    outcomes = []
    for gate in gates:
        within = None if gate.within is None else _resolve(gate, slices)
        if result.kind == "compare" and gate.key.startswith(DIFF):
            figure: Figure | Exact = _difference(gate.key.removeprefix(DIFF), within, result)
        else:
            figure = _figure(gate.key, run, within)
        outcome = apply_gate(gate, figure, run.suite.items / max(run.suite.groups, 1))
        if outcome.passed and (caveat := _caveat(gate, within, run, slices)):
            outcome = replace(outcome, reason=Message(GateReason.PASSED_BUT, reason=outcome.reason, caveat=caveat))
        outcomes.append(outcome)
    return outcomes


def _slices(classes: Sequence[tuple[str, str]], questions: Iterable[str]) -> list[Slice]:
    return [*classes, *((question, None) for question in dict.fromkeys([*questions, *dict(classes)]))]


def _noun(key: str) -> str:
    """What the brackets after `key` may name."""
    key = key.removeprefix(DIFF)
    return "class" if key in (*_OF_CLASS, _POLICY_MISSED) else "class or question" if "." in key else "question"


def _names_for(key: str, slices: Sequence[Slice]) -> SliceNames:
    noun = _noun(key)
    return SliceNames(each for each in slices if ("question" if each[1] is None else "class") in noun)


def _resolve(gate: Gate, slices: Sequence[Slice]) -> Slice:
    within, names, noun = gate.within or "", _names_for(gate.key, slices), _noun(gate.key)
    other = "recall" if noun == "question" else "accuracy"
    if not names.matches(within) and len(_names_for(other, slices).matches(within)) == 1:
        raise InputError(f'In the gate "{gate.text}", "{within}" is no {noun}. Did you mean "{other}[{within}]"?')
    return names.resolve(within, f'the gate "{gate.text}"', noun)


def _caveat(gate: Gate, within: Slice | None, run: RunResult, slices: Sequence[Slice]) -> Message | None:
    """What a gate that passed does not see, and the gate that would."""
    key = gate.key.removeprefix(DIFF)
    lost = [entry for entry in run.lost_classes if within is None or within[0] == entry.question]
    if lost and key in _AVERAGES and gate.sign[0] == ">":
        worst, key = lost[0], "accuracy" if lost[0].label is None else "recall"
        name = _names_for(key, slices).name((worst.question, worst.label))
        option = shell_line("--require", f"{key}[{name}]>={max(gate.bound, 0.5):g}")
        which = "is lost" if len(lost) == 1 else f"is the worst of {len(lost):,} that are lost"
        return Message(GateReason.LOST, name=name, which=which, right=worst.right, n=worst.recall.n, option=option)
    probe = key.partition(".")[0]
    if "." not in key or not (result := (run.probes or {}).get(probe)) or not result.weak_in:
        return None
    weak = [(entry.question, entry.label) for entry in result.weak_in]
    names = [*map(_names_for(key, slices).name, weak)]
    there = _figure(key, run, weak[0]).value
    if gate.key != key or key.count(".") > 1 or gate.sign[0] == ">" or there is None or there <= gate.bound:
        gate = gate._replace(key=f"{probe}.excess", bound=run.settings.tolerance)
    option = shell_line("--require", f"{gate.key}[{names[0]}]<={gate.bound:g}")
    return Message(GateReason.WEAK_IN, probe=probe, names=names, option=option)


def _difference(key: str, within: Slice | None, result: "CompareResult") -> Figure:
    """From the first target to the last."""
    first, last = result.targets[0], result.targets[-1]
    for run in (first, last) if within is None and key != "changed" else ():
        if isinstance(figure := _figure(key, run), Missing):
            return missing(Reason.FOR_TARGET, target=run.target.name, reason=figure.reason)
    pair = next(pair for pair in result.pairs if (pair.a, pair.b) == (first.target.name, last.target.name))
    if within is None:
        return pair.differences.get(key) or missing(Reason.NOT_COMPARED)
    return pair.differences.get(f"{key}[{within[0]}:{within[1]}]") or missing(Reason.NOT_SHARED)


def _figure(key: str, run: RunResult, within: Slice | None = None) -> Figure | Exact:
    if key in _PLAIN:
        if (value := operator.attrgetter(key)(run)) is not None:
            return Exact(value, value, value)
        return Missing(reason=(key.startswith("latency.") and run.latency.reason) or Message(Reason.UNKNOWN))
    if key in (*_POLICY, _POLICY_MISSED):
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


def apply_gate(gate: Gate, figure: Figure | Exact, group_size: float = 1) -> GateResult:
    """`group_size` is the mean number of items in a group."""
    key = gate.key if gate.within is None else f"{gate.key}[{gate.within}]"
    if isinstance(figure, Missing):
        return GateResult(gate.text, key, figure, False, None, Message(GateReason.UNMEASURED, reason=figure.reason))
    holds, value, times = _HOLDS[gate.sign], figure.value, None
    worst = figure.low if gate.sign[0] == ">" else figure.high
    if holds(worst, gate.bound):
        code = GateReason.PASSED
    elif isinstance(figure, Exact) or not holds(value, gate.bound):
        code = GateReason.FAILED
    elif abs(value - gate.bound) < 1e-9:
        code = GateReason.ON_THE_BOUND
    else:
        code = GateReason.FEW_GROUPS if group_size > 1 else GateReason.FEW_ITEMS
        times = _items_factor(gate, figure, worst, figure.n / group_size)
    reason = Message(code, value=value, worst=worst, bound=gate.bound, times=times)
    return GateResult(gate.text, key, figure, code is GateReason.PASSED, times, reason)


def _items_factor(gate: Gate, figure: Estimate, worst: float, n: float) -> float:
    """How many times the items would bring the interval's end from `worst` to the gate's bound."""
    value, bound = figure.value, gate.bound
    # A difference can also be 0 because its gains and losses cancel, and then its interval is wider.
    eventless = value == 0 and abs(worst) * n < _UNSEEN_EVENTS
    if gate.key == "f1":
        value, worst, bound = (f1 / (2 - f1) for f1 in (value, worst, bound))
    # An interval narrows with the root of the sample. A score interval's width also follows the rate at its end.
    growth = ((worst - value) / (bound - value)) ** 2
    if eventless or (gate.key.endswith(_RATES) and not gate.key.startswith(DIFF)):
        growth *= abs(bound) * (1 - abs(bound)) / max(abs(worst) * (1 - abs(worst)), 1e-9)
    return float(f"{max(growth * 1.1, 1.2):.2g}")
