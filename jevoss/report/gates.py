"""A gate such as `recall[Fraud]>=0.9`: reading it, finding its figure among those of a result, and comparing."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jevoss.analysis.slice_names import Slice, SliceNames
from jevoss.errors import InputError, brief, suggest
from jevoss.results.command import CommandResult, Exact, GateReason, GateResult
from jevoss.results.estimate import Estimate, Figure, Missing
from jevoss.results.messages import Message
from jevoss.runs.command import shell_line

DIFF = "diff."
_CAN_EXCEED_ONE = ("brier", "soft_brier", "brier_change", "kl", "log_loss", "mae", "p50", "p95", "total", "per_1000")
_NUMBER = r"[-+]?(?:[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})"
_FORM = re.compile(rf"([^\s<>=\[]+)\s*(?:\[(.*)\]\s*)?(>=|<=|>|<)\s*({_NUMBER})\s*(%?)", re.DOTALL)
_LONGEST = 2000
_RATES = (
    "accuracy",
    "success",
    "sure",
    "recall",
    "precision",
    "f1",
    "answered",
    "_rate",
    "noise",
    "automated",
    "missed",
)
_HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# With no event seen, a score interval still allows for nearly this many.
_UNSEEN_EVENTS = 4


class Gate(NamedTuple):
    text: str
    key: str
    sign: str
    bound: float
    within: str | None = None
    """The class or question in its brackets."""

    @property
    def is_floor(self) -> bool:
        return self.sign.startswith(">")


def parse_gates(texts: Iterable[str]) -> list[Gate]:
    return [_parse(text.strip()) for text in dict.fromkeys([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Gate:
    match = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        # A shell takes an unquoted sign, and all that follows it, for a redirect.
        how = "For example" if set(text) & set("<>") else "Write it in quotes, so that the shell does not change it"
        raise InputError(
            f"""The gate "{brief(text)}" is not a figure, >= or <=, and a number. {how}: 'accuracy>=0.9'."""
        )
    key, within, sign, number, percent = match.groups()
    bound = round(float(number) / 100, 12) if percent else float(number)
    if abs(bound) > 1 and key.rpartition(".")[2] not in (*_CAN_EXCEED_ONE, "cost", "changes", "length"):
        raise InputError(f'The gate "{text}" has a bound above 1. Rates are fractions: write 0.9 or 90%.')
    return Gate(text, key, sign, bound, within)


class Figures:
    """What a result offers to gates: by key, each class's or question's figure, and under None that of the whole."""

    noun = "report"
    brackets = "class or question"

    def __init__(self, by_key: dict[str, dict[Slice | None, Figure | Exact]], group_size: float = 1) -> None:
        """`group_size` is the mean number of items in a group."""
        self.by_key, self.group_size = by_key, group_size

    def advice(self, key: str) -> str:
        """How to get a figure that is not here."""
        return suggest(key, self.by_key) or f" It has {brief(', '.join(self.by_key), 300)}."

    def figure(self, gate: Gate, within: Slice | None) -> Figure | Exact:
        return self.by_key[gate.key][within]

    def explain(self, gate: Gate, within: Slice | None, outcome: GateResult) -> GateResult:
        """Add what the figure alone does not say."""
        return outcome

    def check_key(self, gate: Gate) -> None:
        if gate.key not in self.by_key:
            advice = self.advice(gate.key)
            raise InputError(f'The gate "{gate.text}" names a figure that this {self.noun} does not have.{advice}')

    def find(self, gate: Gate) -> Slice | None:
        """What its brackets name. A gate that names no figure is refused."""
        self.check_key(gate)
        slices, place = self.by_key[gate.key], f'the gate "{gate.text}"'
        if gate.within is None:
            if None not in slices:
                raise InputError(f"In {place}, name a class in brackets: {gate.key}[LABEL].")
            return None
        if list(slices) == [None]:
            raise InputError(f"In {place}, {gate.key} takes no class or question in brackets.")
        names = self.names(gate.key)
        for other in {"recall", "accuracy"} & self.by_key.keys():
            if not names.matches(gate.within) and self.names(other).matches(gate.within):
                raise InputError(f'In {place}, {gate.key} is not for that. Did you mean "{other}[{gate.within}]"?')
        return names.resolve(gate.within, place, self.brackets)

    def names(self, key: str) -> SliceNames:
        return SliceNames(filter(None, self.by_key[key]))

    def option(self, key: str, within: Slice, sign: str, bound: float) -> str:
        """The words that add a gate to a command."""
        return shell_line("--require", f"{key}[{self.names(key).name(within)}]{sign}{bound:g}")

    def apply(self, gate: Gate, complete: bool) -> GateResult:
        within = self.find(gate)
        outcome = self.explain(gate, within, apply_gate(gate, self.figure(gate, within), self.group_size))
        return outcome if complete else overruled(outcome, GateReason.INCOMPLETE)


def apply_gates(gates: Sequence[Gate], result: CommandResult) -> list[GateResult]:
    if not (figures_of := result.view("gate_figures")):
        raise InputError("A new sheet has no figures to test. Use the gate on the report of the filled-in sheet.")
    figures: Figures = figures_of(result, gates)
    return [figures.apply(gate, result.complete) for gate in gates]


def overruled(outcome: GateResult, why: GateReason) -> GateResult:
    """For a figure that proves nothing, however good it is."""
    return replace(outcome, passed=False, reason=Message(why, reason=outcome.reason)) if outcome.passed else outcome


def with_caveat(outcome: GateResult, caveat: Message | None) -> GateResult:
    """With what a gate that passed does not see."""
    if caveat and outcome.passed:
        return replace(outcome, reason=Message(GateReason.PASSED_BUT, reason=outcome.reason, caveat=caveat))
    return outcome


def apply_gate(gate: Gate, figure: Figure | Exact, group_size: float = 1) -> GateResult:
    """A gate passes only when the unfavourable end of its figure's interval does."""
    key = gate.key if gate.within is None else f"{gate.key}[{gate.within}]"
    if isinstance(figure, Missing):
        return GateResult(gate.text, key, figure, False, None, Message(GateReason.UNMEASURED, reason=figure.reason))
    holds, value, times = _HOLDS[gate.sign], figure.value, None
    worst = figure.low if gate.is_floor else figure.high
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
