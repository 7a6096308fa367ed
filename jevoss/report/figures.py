"""Numbers as people read them. Every format uses these, so that a figure looks the same everywhere."""

from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import ABSENT as ABSENT
from jevoss.results.messages import about as about
from jevoss.results.messages import percent as percent
from jevoss.results.messages import quoted as quoted

# Each metric's name and meaning, in the order of reports.
METRICS = {
    "accuracy": ("Accuracy", "a failure counts as wrong"),
    "balanced_accuracy": ("Balanced accuracy", "mean accuracy of the classes"),
    "macro_f1": ("Macro F1", "mean F1 of the classes"),
    "majority_baseline": ("Majority baseline", "always the most common label"),
    "accuracy_when_sure": ("Accuracy when sure", "accuracy of the sure answers"),
    "share_sure": ("Share sure", "answers at or above --sure"),
    "coverage_at_5pct_error": ("Coverage at 5% error", "largest share that is 95% right"),
    "brier": ("Brier", "squared error; 0 best, 2 worst"),
    "soft_brier": ("Soft Brier", "Brier against soft labels"),
    "kl": ("KL", "distance to soft labels; 0 best"),
    "log_loss": ("Log loss", "punishes sure mistakes; 0 best"),
    "ece": ("ECE", "gap: probability vs accuracy"),
    "ece_if_calibrated": ("ECE if calibrated", "the ECE from chance alone"),
    "auroc": ("AUROC", "surer when right; 0.5 = chance"),
    "mae": ("MAE", "mean error of scores, in levels"),
}
ATTACK_FIGURES = {
    "attack.success": ("Fooled", "by the attack, of the items that all models got right"),
    "attack.confident_success": ("Fooled when sure", "the same, at or above --sure"),
}
_NOT_RATES = {"brier", "soft_brier", "kl", "log_loss", "ece", "ece_if_calibrated", "auroc", "mae", "brier_change"}
_NOT_RATES |= {"shift", "noise_shift", "cost"}


def is_rate(key: str) -> bool:
    """Whether the figure under `key` (or `PROBE.KEY`) is shown as a percentage."""
    return key.rpartition(".")[2] not in _NOT_RATES


def exact_percent(share: float) -> str:
    return f"{share * 100:.6g}%"


def number(value: float | None, rate: bool = True, signed: bool = False) -> str:
    """A signed rate is a difference in percentage points."""
    if value is None:
        return ABSENT
    if signed:
        text = f"{value * 100:+.1f}" if rate else f"{value:+.3f}"
        return text[1:] if float(text) == 0 else text
    return percent(value, 1) if rate else f"{value:z.3f}"


def interval(figure: Figure, rate: bool = True, signed: bool = False) -> str:
    if figure.value is None:
        return ""
    return f"{number(figure.low, rate, signed).removesuffix('%')} to {number(figure.high, rate, signed)}"


def above_zero(figure: Figure) -> bool:
    """Whether its whole interval is."""
    return isinstance(figure, Estimate) and figure.low > 0


def with_probability(label: str, probability: float | None) -> str:
    return label if probability is None else f"{label} ({probability:.2f})"


def seconds(amount: float | None) -> str:
    if amount is None:
        return ABSENT
    return f"{amount:.1f} s" if amount >= 1 else f"{amount * 1000:.{0 if amount >= 0.01 else 1}f} ms"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount == 0:
        return "$0"
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}" if amount >= 0.0001 else "under $0.0001"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(parts: list[str]) -> str:
    return " and ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 2 else parts)
