"""The `/v1/systemone` wire format."""

from jevoss.protocol.checking import MAX_DEPTH, MAX_OPTIONS, check_content, check_questions, check_request
from jevoss.protocol.flags import Flag
from jevoss.protocol.reading import read_reply, read_usage
from jevoss.protocol.salvage import MalformedReplyError, malformed, strict_json
from jevoss.protocol.types import (
    ACTION,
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
    split_models,
)
from jevoss.protocol.writing import write_reply

__all__ = [
    "ACTION",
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
    "Flag",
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
    "split_models",
    "strict_json",
    "write_reply",
]
