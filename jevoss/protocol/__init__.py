"""The `/v1/systemone` wire format."""

from jevoss.protocol.checking import MAX_DEPTH, MAX_OPTIONS, check_content, check_questions, check_request
from jevoss.protocol.reading import MalformedReplyError, malformed, read_reply, read_usage
from jevoss.protocol.types import (
    KINDS,
    LABEL_ONLY,
    NOUL_LABELS,
    PLACES,
    UNKNOWN,
    UNKNOWN_COUNTS,
    Answer,
    Content,
    Kind,
    NoAnswer,
    Question,
    Reply,
    Request,
    Usage,
    answer_from,
    labels,
    likeliest,
)
from jevoss.protocol.writing import write_reply

__all__ = [
    "KINDS",
    "LABEL_ONLY",
    "MAX_DEPTH",
    "MAX_OPTIONS",
    "NOUL_LABELS",
    "PLACES",
    "UNKNOWN",
    "UNKNOWN_COUNTS",
    "Answer",
    "Content",
    "Kind",
    "MalformedReplyError",
    "NoAnswer",
    "Question",
    "Reply",
    "Request",
    "Usage",
    "answer_from",
    "check_content",
    "check_questions",
    "check_request",
    "labels",
    "likeliest",
    "malformed",
    "read_reply",
    "read_usage",
    "write_reply",
]
