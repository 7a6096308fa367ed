"""The parts of a run's result."""

from enum import unique
from typing import Literal

from msgspec import UnsetType, field

from jevoss.protocol import Request
from jevoss.results.base import (
    Command,
    Name,
    NameOrPath,
    Result,
    Sentence,
    UserText,
)
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import Code, Message

Origin = Literal["run", "decisions", "live"]
AnsweredShares = dict[Name, dict[tuple[Name, Name | None] | None, Estimate]]
"""By figure, and by question and label: the least share of its cases that got an answer, where failures lack labels."""


class TargetSummary(Result):
    name: NameOrPath
    backend: Name
    endpoint: Name | None
    model: NameOrPath
    models: list[NameOrPath]
    """As the replies named them."""
    mode: Name
    samples: int | None
    reasoning: Name | None
    calibrated: bool
    fallback: NameOrPath | None


class SuiteSummary(Result):
    name: NameOrPath
    items: int
    groups: int
    """Items that are not independent, such as duplicates, count once."""
    decisions: int
    labelled: int
    unanswered: int
    cut_items: int
    size: int
    """Items in the whole suite, before sampling."""
    labels_by: Sentence | None
    licence: Sentence | None
    credit: Sentence | None


class RunSettings(Result, kw_only=True):
    command: Command | None = None
    """Repeats the run. None when no command line can name its target."""
    source: dict[Name, NameOrPath | list[Name] | int] | None
    """The fields of `items.Source` that the user set. Questions that were given inline are there without a state."""
    seed: int
    limit: int | None
    sure: float
    tolerance: float
    thorough: bool
    orders: int | None
    words: list[int]
    stop_early: bool
    mix: tuple[Name, ...]
    location: Sentence | None
    created: Name
    versions: dict[Name, Name]


class RequestCounts(Result):
    planned: int
    sent: int
    failed: int
    follow_up: int
    """Sent beyond the plan, for the probes' verdicts."""
    calls: int
    retries: int


class ErrorCount(Result):
    message: Message
    detail: UserText[str]
    count: int


class Metrics(Result):
    accuracy: Figure
    balanced_accuracy: Figure
    macro_f1: Figure
    majority_baseline: Figure
    brier: Figure
    soft_brier: Figure
    kl: Figure
    log_loss: Figure
    ece: Figure
    ece_if_calibrated: Figure
    auroc: Figure
    mae: Figure
    accuracy_when_sure: Figure
    share_sure: Figure
    coverage_at_5pct_error: Figure


class ClassFigures(Result):
    labelled: int
    """The decisions that have this label. The next three counts are of those."""
    groups: int
    right: int
    unanswered: int
    answered: int
    """The decisions that got this answer, with or without a label."""
    recall: Figure
    precision: Figure
    f1: Figure
    share_answered: Figure
    overconfidence: Figure
    """Mean probability minus accuracy, where this was the answer."""


class Segment(Result):
    """The items that have one value in a column."""

    value: UserText[str]
    items: int
    groups: int
    accuracy: Figure
    brier: Figure
    share_sure: Figure
    accuracy_when_sure: Figure
    overconfidence: Figure


class LostClass(Result):
    question: Name
    label: Name | None
    """None for a whole question."""
    right: int
    recall: Estimate
    rest: float
    """The accuracy on the question's other classes, or on the other questions."""


class Miscalibration(Result, kw_only=True):
    """Answers whose probabilities are shown to be off: those of a class, a question or a segment."""

    question: Name | None = None
    label: Name | None = None
    column: Name | None = None
    segment: int | None = None
    """A position in the column's list of segments."""
    overconfidence: Estimate


class AccuracyBy(Result):
    type: dict[Name, Estimate]
    question: dict[Name, Estimate]
    language: dict[Name, Estimate]
    tag: dict[Name, Estimate]


class LatencyUnderLoad(Result):
    p50: float | None
    p95: float | None
    n: int
    concurrency: int


class Latency(Result):
    """As one caller alone would see it."""

    p50: float | None
    p95: float | None
    n: int
    reason: Message | UnsetType
    """Why there is no `p95`."""
    under_load: LatencyUnderLoad | None


class Cost(Result):
    total: float | None
    per_1000: float | None
    """For decisions as they would be asked in use, with no probes."""
    input_tokens: int | None
    output_tokens: int | None
    cached_share: float | None


class ReliabilityBin(Result):
    low: float = field(name="from")
    high: float = field(name="to")
    probability: float
    accuracy: Estimate


class CoveragePoint(Result):
    threshold: float
    coverage: float
    accuracy: float


class Confusion(Result):
    question: Name
    gold: Name
    answer: Name
    count: int
    of: int
    """The number of decisions that have this gold label."""


class Mistake(Result):
    item: Name
    question: Name
    gold: Name
    answer: Name
    probability: float | None
    request: UserText[Request]


class Range(Result):
    """None leaves an end open."""

    at_least: float | None
    below: float | None


class Days(Result):
    """When logged calls were made, as dates in UTC. None leaves an end open."""

    since: Name | None
    before: Name | None


class ColumnValue(Result):
    column: Name
    value: UserText[str | Range]


class ErrorSlice(Result):
    """The items that meet all its conditions, and are in no earlier slice. Its figures are from held-out groups."""

    columns: list[ColumnValue]
    length: Range | None
    """Of the state's text, in characters."""
    days: Days | None
    share: Estimate
    error_rate: Estimate
    error_rate_elsewhere: Estimate
    """Outside this slice and the earlier ones, on the same mix of questions."""


class ErrorSlices(Result):
    slices: list[ErrorSlice]
    """The clearest first."""
    detectable_error_rate: float | None
    """The error rate at which a slice of a tenth of the items would very likely be found. None if at none."""


class TuneAdvice(Result):
    questions: list[Name]
    """Those whose options have no descriptions."""
    command: Command | None = None


@unique
class Error(Code):
    """Why there is no answer."""

    CALL_FAILED = "{message}"
    INVALID_ANSWER = "no valid answer to a question"
    NOT_IN_FILE = "no answer in the file"


@unique
class RunWarning(Code):
    NOTE = "{text}"
    LOG_ALTERED = "The run's log holds {sent:,} requests of {planned:,} planned, so it was edited and some count twice."
    LOG_SHORT = "The run's log holds only {sent:,} of {planned:,} requests. The figures cover only those."
    STOPPED = "The run stopped{cause} after {sent:,} of {planned:,} requests. The figures cover only those."
    INTERRUPTED = "The run was interrupted after {sent:,} of {planned:,} requests. The figures cover only those."
    RUNNING = (
        "The run is still going, or was cut off, after {sent:,} of {planned:,} requests. The figures cover only those."
    )
    ATTACK_UNFINISHED = "The attack ended{cause} after {searched:,} of {planned:,} items. The figures cover only those."
    TOO_FEW = "The run is incomplete: {usable:,} of {wanted:,} {what}."
    ATTACK_FAILED = "{failed:,} of the attack's {sent:,} requests failed, so it may have missed successes."
    CHOSEN_ROWS = (
        "The items are a chosen list of rows, not a random sample. "
        "Every figure, verdict and guarantee describes only those rows."
    )
    FAILED_REQUESTS = (
        "{failed:,} of {sent:,} requests failed ({causes:join; }). "
        "A failure counts as a wrong answer, and never as a changed answer."
    )
    FAILURE_CAUSE = "{count:,} with {message}"
    FAILED_QUESTIONS = "{failed:,} of {asked:,} questions were refused or badly answered, and count as wrong."
    TRUNCATED_ITEMS = "The server cut the input of {truncated:,} of {asked:,} items, so it did not read all of it."
    TRUNCATED_PROBES = "The server cut the longer input of {probes:names}, so the added text may never have been read."
    TOKENS_STOP = (
        "The input tokens that the server reports stop growing with the text in {requests:,} long requests, "
        "so it may cut long input without saying so."
    )
    SEVERAL_MODELS = "More than one model answered ({models:names}), so the figures mix them. Choose one with --model."
    CONSTANT_MODEL = (
        "The answer never varies from item to item. So no probe can change it, which does not make the model robust."
    )
    CONSTANT_QUESTIONS = "The answer to {questions:names} never varies, though the labels do."
    LOW_LABEL_MASS = (
        "In {low:,} of {answers:,} answers, the options got less than half of the model's probability, "
        "so their probabilities mean little."
    )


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
