"""The parts that every command's document has, and the cells that every table uses."""

from collections.abc import Iterator, Sequence

from jevoss.reports.blocks import Cell, Check, Column, Document, ErrorBar, Section, Sentence, Tone
from jevoss.reports.figures import Estimate, Json, interval, value

INTERVAL = "95% interval"
_SHORT_ERRORS = 3


def document(
    report: Json, title: str, summary: Sequence[Sentence], sections: Sequence[Section], checks: Sequence[Check] = ()
) -> Document:
    """Adds the warnings and gates. A check fails exactly when the command's exit code is not 0."""
    if report["complete"]:
        complete = Check("run", "complete", "passed", "The run is complete.")
    else:
        complete = Check("run", "complete", "error", " ".join(["The run is incomplete.", *report["warnings"]]))
    gates = [
        Check("gates", gate["gate"], "passed" if gate["passed"] else "failure", gate["reason"])
        for gate in report.get("gates", [])
    ]
    return Document(
        command=report["kind"],
        title=title,
        warnings=[*map(warning, report["warnings"]), *_server_errors(report)],
        gates=gate_sentences(report),
        summary=summary,
        sections=sections,
        checks=[complete, *gates, *checks],
    )


def warning(text: str) -> Sentence:
    return Sentence("Warning:", text, "unsure")


def _server_errors(report: Json) -> Iterator[Sentence]:
    """Each run's commonest error comes before any run's second."""
    runs = report.get("targets", [report])
    ranked = sorted((entry for run in runs for entry in enumerate(run.get("errors", []))), key=lambda entry: entry[0])
    texts = dict.fromkeys(f"{error['message']}: {error['detail']}" for _, error in ranked if error["detail"])
    for index, text in enumerate(texts):
        yield Sentence("", text, minor=True, only=None if index < _SHORT_ERRORS else "full")


def gate_sentences(report: Json) -> list[Sentence]:
    return [
        Sentence(
            "Gate passed:" if gate["passed"] else "Gate failed:",
            f"{gate['gate']}: {gate['reason']}.",
            "good" if gate["passed"] else "bad",
        )
        for gate in report.get("gates", [])
    ]


def numbers(*headings: str) -> list[Column]:
    return [Column(heading, numeric=True) for heading in headings]


def main_number(heading: str) -> Column:
    """A column whose intervals the terminal shows too."""
    return Column(heading, numeric=True, details=INTERVAL)


def cell(figure: Estimate, rate: bool = True, signed: bool = False, tone: Tone | None = None) -> Cell:
    return Cell(value(figure, rate, signed), interval(figure, rate, signed), tone)


def error_bar(
    figure: Estimate, tone: Tone = "plain", reference: float | None = None, band: float | None = None
) -> ErrorBar | None:
    if figure["value"] is None:
        return None
    return ErrorBar(figure["value"], figure["low"], figure["high"], tone, reference, band)
