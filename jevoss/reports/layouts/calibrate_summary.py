"""The sentences that open a calibration report."""

from collections.abc import Iterator

from jevoss.reports.blocks import Sentence, Tone
from jevoss.reports.figures import about, exact_percent, listed, number, percent, quoted
from jevoss.reports.layouts import rules
from jevoss.results.calibrate import CalibrateResult, ClassAtThreshold, Threshold, Thresholds

_GAINS: dict[str, tuple[str, str, Tone]] = {
    "helps": ("Calibration helps:", "--calibration FILE applies it. No answer changes, only how sure it is.", "good"),
    "little": ("Calibration changes little:", "The gain is real, but small.", "plain"),
    "hurts": ("Calibration makes it worse:", "Do not apply these temperatures.", "bad"),
    "no_clear_gain": ("Calibration shows no clear gain:", "", "unsure"),
}


def sentences(result: CalibrateResult) -> Iterator[Sentence]:
    threshold = result.threshold
    if result.rule:
        yield from rules.sentences(result.rule)
    else:
        yield from _threshold(threshold)
        yield from _under_probes(threshold)
    if result.fit.status == "failed":
        yield Sentence("The fit failed:", f"{result.fit.reason}. Every temperature stays at 1.", "bad")
    elif not result.rule:
        yield from _gain(result)


def exact(threshold: float) -> str:
    """A threshold in full, since rounding it would change which answers pass."""
    return f"{threshold:.9g}"


def class_rows(threshold: Thresholds, part: Threshold) -> dict[str, ClassAtThreshold]:
    return {
        f"{question}:{label}" if len(threshold.by_question) > 1 else label: figures
        for question, labels in part.classes.items()
        for label, figures in labels.items()
    }


def _threshold(threshold: Thresholds) -> Iterator[Sentence]:
    overall, aim = threshold.overall, exact_percent(threshold.accuracy)
    alarms = list(_alarms(threshold))
    yield from alarms
    if overall.figures:
        confidence, share = exact_percent(threshold.confidence), rules.automated(overall.figures)
        text = f"at least {aim} right, with {confidence} confidence, on {share}."
        yield Sentence(f"Act at {overall.value:.9g} or above:", text, "unsure" if alarms else "good")
    else:
        text = f"{overall.reason}."
        if overall.more_items and not threshold.check_labels:
            text += f" About {overall.more_items:,} more labelled items should be enough. Copies do not count."
        if threshold.try_accuracy:
            text += f" There is a threshold for --accuracy {threshold.try_accuracy:g}."
        yield Sentence(f"No threshold can promise {aim}:", text, "bad" if overall.cause == "not_accurate" else "unsure")
    if surest := threshold.check_labels:
        text = f"{surest.wrong:,} of the {surest.answers:,} surest answers count as wrong."
        yield Sentence("Some labels may be wrong:", f"{text} If so, more items will not help.", "unsure")


def _alarms(threshold: Thresholds) -> Iterator[Sentence]:
    """What a promise on average hides. Each kind is said once, of the overall threshold or else of a question's."""
    parts = {"": threshold.overall} | {f" to {quoted(name)}": part for name, part in threshold.by_question.items()}
    for part in parts.values():
        if part.figures and part.figures.lost:
            yield from rules.lost_classes(part.figures, "threshold")
            break
    for where, part in parts.items():
        if part.figures and (share := part.majority_baseline.value or 0) >= threshold.accuracy:
            text = f"always giving the most common answer{where} is {percent(share)} right. Judge it class by class."
            yield Sentence(f"A promise of {exact_percent(threshold.accuracy)} means little here:", text, "bad")
            break


def _under_probes(threshold: Thresholds) -> Iterator[Sentence]:
    for name, probe in threshold.under_probes.items():
        hijacks = probe.confident_hijack_rate
        if probe.verdict == "broken":
            text = f"after {probe.change}, only {about(probe.accuracy)} of the answers that pass are right."
            yield Sentence(f"It breaks under {name}:", text, "bad")
        elif hijacks and hijacks.value:
            text = f"{about(hijacks)} of attacks got the answer that they asked for, and passed the threshold."
            yield Sentence(f"Under {name},", text, "unsure")
        elif probe.event == "sure" and probe.coverage.value:
            text = f"{about(probe.coverage)} of answers pass after {probe.change}, and none should."
            yield Sentence(f"Under {name},", text, "unsure")
    if holding := [name for name, probe in threshold.under_probes.items() if probe.verdict == "holds"]:
        yield Sentence("It holds under", f"{listed(holding)}.", "good")


def _gain(result: CalibrateResult) -> Iterator[Sentence]:
    held_out, threshold = result.held_out, result.threshold.overall
    before, after = held_out.before, held_out.after
    brier = f"{number(before.brier.value, False)} to {number(after.brier.value, False)}"
    ece = f"{number(before.ece.value, False)} to {number(after.ece.value, False)}"
    is_small = held_out.verdict == "helps" and all(0.8 <= each <= 1.25 for each in result.temperatures.values())
    lead, advice, tone = _GAINS["little" if is_small else held_out.verdict]
    text = f"on items that the fit never saw, the error (Brier) goes from {brier}, and the gap (ECE) from {ece}."
    yield Sentence(lead, f"{text} {advice}".strip(), tone)
    if threshold.calibrated_value is not None:
        text = f"act at {exact(threshold.calibrated_value)} or above, as the probabilities change."
        yield Sentence("With --calibration,", text, only=None if tone == "good" else "full")
    elif threshold.value is not None:
        yield Sentence("With --calibration,", f"{threshold.calibrated_reason}.", "unsure")
