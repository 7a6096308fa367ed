"""Gates such as `accuracy>=0.9`. One passes only when the unfavourable end of its interval does."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.table import AnswersBuilder, Decisions
from jevoss.errors import InputError, brief, suggest
from jevoss.probes import PROBES
from jevoss.results.estimate import Estimate, Figure, Missing, figures_by_name, missing
from jevoss.results.gate import Exact, GateResult
from jevoss.results.messages import GateReason, Message, Reason
from jevoss.results.run import Metrics, RunResult
from jevoss.runs.records import ProbeInfo

if TYPE_CHECKING:
    from jevoss.results.compare import CompareResult
    from jevoss.results.kinds import CommandResult

DIFF = "diff."
# Single numbers with no interval.
_PLAIN = ("latency.p50", "latency.p95", "cost.total", "cost.per_1000")
_CAN_EXCEED_ONE = ("brier", "soft_brier", "brier_change", "kl", "log_loss", "mae", "p50", "p95", "total", "per_1000")
_HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"([^\s<>=]+)\s*(>=|<=|>|<)\s*([-+]?(?:[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20}))\s*(%?)")
_LONGEST = 300
# With no event seen, a score interval still allows for nearly this many.
_UNSEEN_EVENTS = 4


class Gate(NamedTuple):
    text: str
    key: str
    sign: str
    bound: float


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
    key, sign, number, percent = match.groups()
    bound = round(float(number) / 100, 12) if percent else float(number)
    if abs(bound) > 1 and key.rpartition(".")[2] not in _CAN_EXCEED_ONE:
        raise InputError(f'The gate "{text}" has a bound beyond 1. Rates are fractions: write 0.9 or 90%.')
    return Gate(text, key, sign, bound)


def check_gates(
    gates: Sequence[Gate], probes: Sequence[ProbeInfo], variants: Iterable[str], *, comparing: bool = False
) -> None:
    """Before a run: refuse a gate on a figure that its report will not have. `variants` are "PROBE/VARIANT" keys."""
    # Measuring an empty run names each probe's figures, so no second list of them can go stale.
    answers, trials = AnswersBuilder().answers(Decisions([])), AnswersBuilder().trials(Decisions([]))
    figures = {probe.name: list(probe_measures(PairedTrials(probe, 1, trials, answers, answers))) for probe in probes}
    _check_keys(gates, figures, variants, comparing)


def _check_keys(
    gates: Sequence[Gate], probes: Mapping[str, list[str]], variants: Iterable[str], comparing: bool
) -> None:
    """`probes` has the names of each one's figures."""
    known = [*Metrics.__struct_fields__, *(f"{probe}.{name}" for probe, names in probes.items() for name in names)]
    if comparing:
        known += [DIFF + key for key in known]
    known += [f"{v.replace('/', '.', 1)}.{name}" for v in sorted(variants) for name in probes[v.partition("/")[0]]]
    known += _PLAIN
    for gate in gates:
        if gate.key in known:
            continue
        probe = gate.key.removeprefix(DIFF).partition(".")[0]
        if gate.key.endswith("any_flip_rate"):
            why = " It grows with the number of variants, so it cannot be gated: use flip_rate or excess."
        elif gate.key.startswith(DIFF) and not comparing:
            why = " Only `jevoss compare` has differences."
        elif "." in gate.key.removeprefix(DIFF) and not probes:
            why = suggest(gate.key, _PLAIN) or " It has no probes: use `jevoss probe`."
        elif probe in probes and gate.key.endswith(probe):
            why = f' Name one of the probe\'s figures, such as "{gate.key}.excess".'
        elif probe not in probes and probe in PROBES.names():
            why = f" Add {probe} to --probes, or drop the gate from --require or jevoss.toml."
        else:
            why = suggest(gate.key, known) or " Examples: accuracy, ece, injection.hijack_rate."
        raise InputError(f'The gate "{gate.text}" names a figure that this report does not have.{why}')


def apply_gates(gates: Sequence[Gate], result: "CommandResult") -> list[GateResult]:
    """In a comparison, a key without `diff.` is a figure of the last target."""
    if result.kind == "calibrate":
        for gate in gates:
            if gate.key != "accuracy":
                raise InputError(
                    f'The gate "{gate.text}" cannot be applied to a calibration, which has only the accuracy of its '
                    'run. For the other figures of the run, use: jevoss.load_run(report["run"]).require(…)'
                )
        return [apply_gate(gate, result.accuracy) for gate in gates]
    run = result.targets[-1] if result.kind == "compare" else result
    probes = run.probes or {}
    figures = {name: [k for k in figures_by_name(p.figures) if k != "any_flip_rate"] for name, p in probes.items()}
    variants = [f"{name}/{variant}" for name, probe in probes.items() for variant in probe.variants]
    # A run that was cut short may not have reached a variant, which then fails its gate as unmeasured.
    checked = [gate for gate in gates if result.complete or "." not in gate.key]
    _check_keys(checked, figures, variants, result.kind == "compare")
    return [
        apply_gate(gate, _difference(gate.key.removeprefix(DIFF), result))
        if result.kind == "compare" and gate.key.startswith(DIFF)
        else apply_gate(gate, _figure(gate.key, run))
        for gate in gates
    ]


def _difference(key: str, result: "CompareResult") -> Figure:
    """From the first target to the last."""
    first, last = result.targets[0], result.targets[-1]
    for run in (first, last):
        if isinstance(figure := _figure(key, run), Missing):
            return missing(Reason.FOR_TARGET, target=run.target.name, reason=figure.reason)
    pair = next(pair for pair in result.pairs if (pair.a, pair.b) == (first.target.name, last.target.name))
    return pair.differences.get(key) or missing(Reason.NOT_COMPARED)


def _figure(key: str, run: RunResult) -> Figure | Exact:
    if key in _PLAIN:
        if (value := operator.attrgetter(key)(run)) is not None:
            return Exact(value, value, value)
        return Missing(reason=(key.startswith("latency.") and run.latency.reason) or Message(Reason.UNKNOWN))
    if "." not in key:
        return figures_by_name(run.metrics).get(key) or missing(Reason.UNKNOWN)
    probe_name, *variant_name, name = key.split(".")
    if (probe := (run.probes or {}).get(probe_name)) is None:
        return missing(Reason.PROBE_NOT_RUN)
    if probe.caveat:
        return Missing(reason=probe.caveat)
    part = probe.variants.get(".".join(variant_name)) if variant_name else probe
    return (figures_by_name(part.figures).get(name) if part else None) or missing(Reason.VARIANT_NOT_RUN)


def apply_gate(gate: Gate, figure: Figure | Exact) -> GateResult:
    if isinstance(figure, Missing):
        return GateResult(
            gate.text, gate.key, figure, False, None, Message(GateReason.UNMEASURED, reason=figure.reason)
        )
    holds, value, times = _HOLDS[gate.sign], figure.value, None
    worst = figure.low if gate.sign[0] == ">" else figure.high
    if holds(worst, gate.bound):
        code = GateReason.PASSED
    elif isinstance(figure, Exact) or not holds(value, gate.bound):
        code = GateReason.FAILED
    elif abs(value - gate.bound) < 1e-9:
        code = GateReason.ON_THE_BOUND
    else:
        code, times = GateReason.FEW_ITEMS, _items_factor(figure, worst, gate.bound)
    reason = Message(code, value=value, worst=worst, bound=gate.bound, times=times)
    return GateResult(gate.text, gate.key, figure, code is GateReason.PASSED, times, reason)


def _items_factor(figure: Estimate, worst: float, bound: float) -> float:
    """How many times the items would bring the interval's end from `worst` to `bound`."""
    # An interval narrows with the root of the sample, but in step with it when no event has been seen.
    # A difference can also be 0 because its gains and losses cancel, and then its interval is wider.
    value = figure.value
    eventless = value in (figure.low, figure.high) or (value == 0 and abs(worst) * figure.n < _UNSEEN_EVENTS)
    growth = abs((worst - value) / (bound - value)) ** (1 if eventless else 2)
    return float(f"{max(growth * 1.1, 1.2):.2g}")
