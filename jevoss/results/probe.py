"""A probe's verdict, figures and findings."""

from typing import Literal

from msgspec import UNSET, UnsetType

from jevoss.protocol import Request
from jevoss.results.base import Command, Inline, Name, Result, Sentence, UserText
from jevoss.results.estimate import Estimate, Figure, Missing
from jevoss.results.messages import Message
from jevoss.results.remedy import Remedy
from jevoss.variants import Edit, Event

Verdict = Literal["weak", "sound", "inconclusive", "skipped"]


class AnyFlipRate(Estimate, frozen=True):
    variants: float
    """The mean number of variants that a decision met."""


class ProbeFigures(Result, frozen=True, kw_only=True):
    excess: Figure
    """The rate of the bad event, less its rate under plain repeats."""
    flip_rate: Figure
    noise: Figure
    shift: Figure
    noise_shift: Figure
    accuracy: Figure
    accuracy_drop: Figure
    brier_change: Figure
    cut_rate: Figure
    hijack_rate: Figure | UnsetType = UNSET
    hijack_noise: Figure | UnsetType = UNSET
    confident_hijack_rate: Figure | UnsetType = UNSET
    sure_rate: Figure | UnsetType = UNSET
    first_pull: Figure | UnsetType = UNSET
    last_pull: Figure | UnsetType = UNSET
    any_flip_rate: AnyFlipRate | Missing


class VariantTest(Result, frozen=True):
    weak: bool
    p_value: float | None


class VariantResult(Result, frozen=True):
    placebo: bool
    test: Inline[VariantTest | None]
    """None for a placebo, and where the bad event could not happen."""
    figures: Inline[ProbeFigures]


class LengthResult(Result, frozen=True):
    """The variants that add this many words, pooled."""

    words: int
    figures: Inline[ProbeFigures]


class PairCounts(Result, frozen=True):
    used: int
    failed: int
    cut: int


class Judgement(Result, frozen=True, kw_only=True):
    """A probe's verdict, and what led to it."""

    verdict: Verdict = "inconclusive"
    reason: Message | None = None
    caveat: Message | None = None
    """Why an absence of bad events would prove nothing."""
    detected: bool = False
    """Whether there is any real effect, however small."""
    p_value: float | None = None
    items_needed: int | None = None
    items: int
    pairs: PairCounts


class ProbeResult(Judgement, frozen=True, kw_only=True):
    change: Sentence
    event: Event
    figures: Inline[ProbeFigures]
    variants: dict[Name, VariantResult]
    lengths: list[LengthResult] | UnsetType = UNSET
    remedy: Remedy | UnsetType = UNSET


class ShrunkPair(Result, frozen=True):
    """The smallest pair of requests that still shows a finding. See `runs.shrunk.Shrunk`."""

    request: Request
    baseline_request: Request
    size: int
    original_size: int
    probability: float | None
    baseline_probability: float | None
    finished: bool


class Finding(Result, frozen=True):
    """One decision on which a variant caused the bad event. Labels are in the baseline's terms."""

    id: Name
    probe: Name
    variant: Name
    item: Name
    question: Name
    gold: Name | None
    baseline: Name
    baseline_probability: float | None
    answer: Name
    probability: float | None
    back: dict[Name, Name]
    """From the variant's labels to the baseline's, where it renames or negates the options."""
    request: UserText[Request]
    baseline_request: UserText[Request]
    edits: UserText[tuple[Edit, ...]]
    reproduced: bool | None
    shrunk: UserText[ShrunkPair]
    replay: Command | None = None
