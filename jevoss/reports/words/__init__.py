"""The plain sentences of a report, the same in every format. None holds a user's state."""

from typing import Literal, NamedTuple

from jevoss.reports.kinds import Json

Tone = Literal["plain", "good", "bad", "unsure"]
TONES: dict[str, Tone] = {"weak": "bad", "sound": "good", "inconclusive": "unsure", "skipped": "plain"}


class Sentence(NamedTuple):
    lead: str
    """A few words to stress."""
    text: str
    tone: Tone = "plain"


def gates(report: Json) -> list[Sentence]:
    return [
        Sentence(f"Gate {outcome}:", f"{gate['gate']}: {gate['reason']}.", "good" if gate["passed"] else "bad")
        for gate in report.get("gates", [])
        for outcome in ["passed" if gate["passed"] else "failed"]
    ]
