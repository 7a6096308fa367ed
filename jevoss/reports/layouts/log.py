"""What a run's report shows of recorded traffic."""

from collections.abc import Iterator

from jevoss.reports.blocks import Column, Note, Row, Section, Sentence, Table
from jevoss.reports.figures import count
from jevoss.results.log import LogSummary
from jevoss.results.run import RunResult


def sentences(result: RunResult) -> list[Sentence]:
    if not (log := result.log):
        return []
    parts = [f"{log.failed:,} failed." if log.failed else "None failed."]
    if log.other_spans:
        parts.append(f"Skipped: {count(log.other_spans, 'span')} of another kind.")
    if log.labels_joined is not None:
        parts.append(f"Labels were joined to {count(log.labels_joined, 'id')}.")
    calls = count(log.calls, "logged call" if log.origin == "import" else "recorded call")
    return [Sentence(f"{calls}{_span(log)}.", " ".join(parts))]


def _span(log: LogSummary) -> str:
    if log.start is None or log.end is None:
        return ""
    start, end = (time[:16].replace("T", " ") for time in (log.start, log.end))
    return f", at {start} UTC" if start == end else f", from {start} to {end.removeprefix(start[:11])} UTC"


def sections(result: RunResult) -> list[Section]:
    if not (log := result.log):
        return []
    return [Section("The log", [_problems(log), *_gaps(log)])]


def _problems(log: LogSummary) -> Table:
    rows = [
        Row((each.cause, outcome, f"{each.count:,}", ", ".join(map(str, each.lines))))
        for outcome, problems in (("left out", log.broken_lines), ("kept", log.ignored_parts))
        for each in problems
    ]
    columns = [Column("Fault"), Column("The call is"), Column("Count", numeric=True), Column("First at")]
    return Table(columns, rows, only="full")


def _gaps(log: LogSummary) -> Iterator[Note]:
    def subject(calls: int) -> str:
        return "The log has" if calls == log.calls else f"{count(calls, 'call')} {'has' if calls == 1 else 'have'}"

    if log.without_state:
        yield Note(
            f"{subject(log.without_state)} no text to label or replay; --request, --text or --labels can add it."
        )
    if log.without_questions:
        yield Note(
            f"{subject(log.without_questions)} no questions, so the options come from the replies. "
            "A policy or a replay needs their wording, from --questions."
        )
