"""One figure against one gate, which passes only when the unfavourable end of its interval does."""

import operator

from jevoss.analysis.gates.parsing import DIFF, Gate
from jevoss.results.estimate import Estimate, Figure, Missing
from jevoss.results.gate import Exact, GateReason, GateResult
from jevoss.results.messages import Message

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
_HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# With no event seen, a score interval still allows for nearly this many.
_UNSEEN_EVENTS = 4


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
