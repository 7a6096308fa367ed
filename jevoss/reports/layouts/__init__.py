"""What each command's report shows, in which order, and in which form. A new section goes in its command's module."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from jevoss.reports.blocks import Check, Document, Outcome, Sentence, Tone
from jevoss.reports.layouts.common import warning
from jevoss.results.gate import GateReason

if TYPE_CHECKING:
    from jevoss.results.kinds import CommandResult

# Any other kind of result has a module of its name.
_MODULES = {"eval": "run", "probe": "run"}
_GATE_LEADS: dict[object, tuple[str, Tone]] = {
    GateReason.PASSED: ("Gate passed:", "good"),
    GateReason.PASSED_BUT: ("Gate passed:", "unsure"),
    GateReason.INCOMPLETE: ("Gate not passed:", "bad"),
}


def lay_out(result: "CommandResult") -> Document:
    """The command's document, with its warnings and gates. A check fails exactly when the exit code is not 0."""
    # Only this command's module is imported, which keeps start-up quick.
    document: Document = resolve_name(f"{__name__}.{_MODULES.get(result.kind, result.kind)}:lay_out")(result)
    document.warnings = [*map(warning, result.warnings), *document.warnings]
    document.gates = gate_sentences(result)
    document.next_step = document.next_step or getattr(result, "next_step", None)
    incomplete = " ".join(["The run is incomplete.", *map(str, result.warnings)])
    outcome: tuple[Outcome, str] = ("passed", "The run is complete.") if result.complete else ("error", incomplete)
    gates = [Check("gates", g.gate, "passed" if g.passed else "failure", str(g.reason)) for g in result.gates or ()]
    document.checks = [Check("run", "complete", *outcome), *gates, *document.checks]
    return document


def gate_sentences(result: "CommandResult") -> list[Sentence]:
    sentences = []
    for gate in result.gates or ():
        lead, tone = _GATE_LEADS.get(gate.reason.code, ("Gate failed:", "bad"))
        sentences.append(Sentence(lead, f"{gate.gate}: {gate.reason}.", tone))
    return sentences
