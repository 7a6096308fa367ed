"""What a report says about recorded traffic."""

from enum import unique
from typing import Literal

from jevoss.results.base import Name, Result, Sentence
from jevoss.results.messages import Code


@unique
class LogWarning(Code):
    BROKEN = "{broken:,} of {lines:,} entries of the log could not be read, and are left out ({causes:join; })."
    IGNORED = "Some calls are kept without a part ({causes:join; })."
    CAUSE = "{count:,} at {unit} {lines}: {cause}"
    DROPPED = "Calls that were answered but not recorded, as the disk was full or too slow: {dropped:,}."
    UNMATCHED = "{unmatched:,} of {ids:,} ids in the file of labels match no call."
    REPEATED_IDS = (
        "Calls with the id of an earlier call: {repeats:,}. They count, as ID.2 and so on, in one group with it."
    )
    DECIDED = "A policy had already been applied to these replies, so they are not the model's own, and suit no fit."
    UNLABELLED_FAILURES = (
        "Failed calls that have no label: {failed:,}. They count as wrong in the log's overall accuracy and in its "
        "gates. Other figures of accuracy leave them out, and look about {share:.1%} too good."
    )
    SEVERAL_MODELS = "More than one model answered ({models:names}), so the figures mix them."


class LineProblem(Result):
    cause: Sentence
    count: int
    lines: list[int]
    """The numbers of the first 20."""


class LogSummary(Result, kw_only=True):
    origin: Literal["import", "serve"]
    lines: int
    """Entries read: the calls, the broken lines and the other spans."""
    calls: int
    failed: int
    broken: int
    broken_lines: list[LineProblem]
    ignored_parts: list[LineProblem]
    """Requests, times and labels that could not be read. Their calls count."""
    other_spans: int
    repeated_ids: int
    without_state: int
    without_questions: int
    labels_joined: int | None
    """Ids of `--labels` that a call has. Null without that option, as is `labels_unmatched`."""
    labels_unmatched: int | None
    dropped: int
    start: Name | None
    """The time of the earliest call, in ISO 8601."""
    end: Name | None
