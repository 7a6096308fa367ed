"""A result as a document of blocks, which every format for people draws."""

from typing import TYPE_CHECKING

from jevoss.report.blocks import Check, Document, Outcome, Sentence
from jevoss.report.layouts.common import warning
from jevoss.results.gate import GateReason, GateResult

if TYPE_CHECKING:
    from jevoss.results.command import CommandResult


def lay_out(result: "CommandResult") -> Document:
    """The command's document, with its warnings and gates. A check fails exactly when the exit code is not 0."""
    layout = result.view("layout")
    assert layout
    document: Document = layout(result)
    document.warnings = [*map(warning, result.warnings), *document.warnings]
    document.gates = gate_sentences(result)
    document.next_step = document.next_step or result.next_step
    incomplete = " ".join(["The run is incomplete.", *map(str, result.warnings)])
    outcome: tuple[Outcome, str] = ("passed", "The run is complete.") if result.complete else ("error", incomplete)
    gates = [Check("gates", g.gate, "passed" if g.passed else "failure", str(g.reason)) for g in result.gates or ()]
    document.checks = [Check("run", "complete", *outcome), *gates, *document.checks]
    return document


def gate_sentences(result: "CommandResult") -> list[Sentence]:
    return [_gate_sentence(gate) for gate in result.gates or ()]


def _gate_sentence(gate: GateResult) -> Sentence:
    text, code = f"{gate.gate}: {gate.reason}.", gate.reason.code
    if gate.passed:
        return Sentence("Gate passed:", text, "unsure" if code is GateReason.PASSED_BUT else "good")
    return Sentence("Gate not passed:" if code is GateReason.INCOMPLETE else "Gate failed:", text, "bad")
