"""What a run that was recorded from traffic adds to its report."""

from msgspec import UNSET, UnsetType

from jevoss.analysis.table import Table
from jevoss.results.log import LogSummary
from jevoss.results.messages import Message
from jevoss.runs.records import Header


def log_summary(table: Table, header: Header) -> LogSummary | UnsetType:
    return UNSET if header.log is None else LogSummary(header.log.origin)


def log_warnings(table: Table, header: Header) -> list[Message]:
    return []
