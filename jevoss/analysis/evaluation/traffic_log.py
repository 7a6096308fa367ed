"""What a run that was recorded from traffic adds to its report."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import UNSET, UnsetType

from jevoss.analysis.evaluation.unlabelled_failures import failure_warnings
from jevoss.analysis.table import Table
from jevoss.results.log import LineProblem, LogSummary, LogWarning
from jevoss.results.messages import Message
from jevoss.runs.records import Header, LogInfo, LogProblem

_CAUSES_SHOWN = _LINES_SHOWN = 3


def share_lost(table: Table, log: LogInfo) -> float:
    """The share of the traffic that the run lacks. A failed call is part of the traffic, and is not lost."""
    lost = _total(log.broken) + log.dropped
    return lost / max(lost + table.traffic.requests, 1)


def log_summary(table: Table, header: Header) -> LogSummary | UnsetType:
    if (log := header.log) is None:
        return UNSET
    return LogSummary(
        origin=log.origin,
        lines=_lines(table, log),
        calls=table.traffic.requests,
        failed=table.traffic.failures.total(),
        broken=_total(log.broken),
        broken_lines=[LineProblem(each.cause, each.count, list(each.lines)) for each in log.broken],
        ignored_parts=[LineProblem(each.cause, each.count, list(each.lines)) for each in log.ignored],
        other_spans=log.other_spans,
        repeated_ids=log.repeated_ids,
        without_state=log.without_state,
        without_questions=log.without_questions,
        labels_joined=log.labels_joined,
        labels_unmatched=None if log.labels_joined is None else log.labels_unmatched,
        dropped=log.dropped,
        start=_iso(log.first_time),
        end=_iso(log.last_time),
    )


def log_warnings(table: Table, header: Header) -> list[Message]:
    if (log := header.log) is None:
        return []
    warnings = []
    if log.broken:
        causes = _causes(log.broken, log.unit)
        warnings.append(Message(LogWarning.BROKEN, broken=_total(log.broken), lines=_lines(table, log), causes=causes))
    if log.ignored:
        warnings.append(Message(LogWarning.IGNORED, causes=_causes(log.ignored, log.unit)))
    if log.dropped:
        warnings.append(Message(LogWarning.DROPPED, dropped=log.dropped))
    if unmatched := log.labels_unmatched:
        warnings.append(Message(LogWarning.UNMATCHED, unmatched=unmatched, ids=unmatched + (log.labels_joined or 0)))
    if log.repeated_ids:
        warnings.append(Message(LogWarning.REPEATED_IDS, repeats=log.repeated_ids))
    if log.decided:
        warnings.append(Message(LogWarning.DECIDED))
    if len(table.traffic.models) > len(header.target.chain()):
        warnings.append(Message(LogWarning.SEVERAL_MODELS, models=sorted(table.traffic.models)))
    return [*warnings, *failure_warnings(table.baseline, counted=True)]


def _total(problems: Sequence[LogProblem]) -> int:
    return sum(problem.count for problem in problems)


def _lines(table: Table, log: LogInfo) -> int:
    return table.traffic.requests + _total(log.broken) + log.other_spans


def _causes(problems: Sequence[LogProblem], unit: str) -> list[Message]:
    return [
        Message(LogWarning.CAUSE, count=each.count, unit=unit, lines=_numbers(each), cause=each.cause.rstrip("."))
        for each in problems[:_CAUSES_SHOWN]
    ]


def _numbers(problem: LogProblem) -> str:
    return ", ".join([*map(str, problem.lines[:_LINES_SHOWN]), *["…"] * (len(problem.lines) > _LINES_SHOWN)])


def _iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
