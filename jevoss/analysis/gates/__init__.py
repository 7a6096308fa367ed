"""Gates such as `accuracy>=0.9`."""

from jevoss.analysis.gates.applying import apply_gates
from jevoss.analysis.gates.bounds import apply_gate
from jevoss.analysis.gates.keys import check_gates
from jevoss.analysis.gates.parsing import DIFF, Gate, parse_gates

__all__ = ["DIFF", "Gate", "apply_gate", "apply_gates", "check_gates", "parse_gates"]
