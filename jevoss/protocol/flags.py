"""Things about a usable reply that a report must warn of."""

from enum import StrEnum, auto


class Flag(StrEnum):
    """The values are stored in run logs. To add one, give it a sentence below and set it in `Reply.flags`."""

    UNLIKELY_CHOICE = auto()
    LOST_MASS = auto()
    OPTIONS_COLLAPSED = auto()
    ABSTAIN_IGNORED = auto()
    SAMPLES_FAILED = auto()
    FALLBACK_FAILED = auto()
    FIRST_FAILED = auto()

    def warning(self, count: int | None = None, total: int | None = None) -> str:
        """The sentence for `count` flagged replies of `total`. Without counts it says "some"."""
        return _WARNINGS[self].format("some" if count is None or total is None else f"{count:,} of {total:,}")


_WARNINGS = {
    Flag.UNLIKELY_CHOICE: (
        "In {} replies the server's choice is not its most likely option. The choice counts as the answer."
    ),
    Flag.LOST_MASS: (
        "In {} replies the rounded probabilities add up to less than 0.95. The rest was shared among the less likely "
        "options, so calibration figures are rough."
    ),
    Flag.OPTIONS_COLLAPSED: (
        "In {} replies the server cut the options so short that some became the same. For Laya, raise the limits in "
        "the target's table of jevoss.toml: extra = {{ max_len = 4096, head_max_len = 1024 }}"
    ),
    Flag.ABSTAIN_IGNORED: (
        'In {} replies the model ignored "abstain" and had no "unknown" option, so that answer counts as probability 0.'
    ),
    Flag.SAMPLES_FAILED: (
        "For {} requests a part of the mode's calls got no answer, which lowers the probability of the answer."
    ),
    Flag.FALLBACK_FAILED: "The fallback failed or refused on {} requests, so the first model's unsure answer is used.",
    Flag.FIRST_FAILED: "The first model failed or refused on {} requests, and the fallback answered in its place.",
}
