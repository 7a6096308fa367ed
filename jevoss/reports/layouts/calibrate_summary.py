"""The sentences that open a calibration report."""

from collections.abc import Iterator

from jevoss.reports.blocks import Form, Sentence, Tone
from jevoss.reports.figures import about, above_zero, count, exact_percent, listed, number, percent, quoted
from jevoss.reports.layouts import rules
from jevoss.results.calibrate import CalibrateResult, ClassAtThreshold, Threshold, Thresholds
from jevoss.results.estimate import Estimate


def sentences(result: CalibrateResult) -> list[Sentence]:
    if result.rule:
        return [*rules.sentences(result.rule), *[_gain(result)] * (result.fit.status == "failed")]
    alarms = [*_lost_classes(result.threshold), *_majority(result.threshold)]
    promise = [*alarms, _threshold(result, "unsure" if alarms else "good"), *_check_labels(result)]
    return [*promise, *_under_probes(result.threshold), _gain(result), *_calibrated(result)]


def exact(threshold: float) -> str:
    """A threshold in full, since rounding it would change which answers pass."""
    return f"{threshold:.9g}"


def class_rows(threshold: Thresholds, *parts: Threshold) -> dict[str, ClassAtThreshold]:
    """The classes of `parts` by name, those that are acted on wrongly most often first."""
    rows = [
        (f"{question}:{label}" if len(threshold.by_question) > 1 else label, figures)
        for part in parts
        for question, labels in part.classes.items()
        for label, figures in labels.items()
    ]
    worst = dict[str, ClassAtThreshold]()
    for name, figures in sorted(rows, key=lambda row: (not row[1].lost, -row[1].missed.low, row[1].automated.high)):
        worst.setdefault(name, figures)
    return worst


def _lost_classes(threshold: Thresholds) -> Iterator[Sentence]:
    classes = class_rows(threshold, threshold.overall, *threshold.by_question.values())
    if lost := [name for name, figures in classes.items() if figures.lost]:
        worst = classes[lost[0]]
        text = f"{about(worst.missed)} of its {count(worst.missed.n, 'case')} would be acted on wrongly."
        if others := [quoted(name) for name in lost[1:]]:
            text += f" It also fails on {listed(others) if len(others) < 4 else f'{len(others):,} other classes'}."
        yield Sentence(f"The threshold fails on {quoted(lost[0])}:", text, "bad")


def _majority(threshold: Thresholds) -> Iterator[Sentence]:
    parts = {"": threshold.overall} | {f" to {quoted(name)}": part for name, part in threshold.by_question.items()}
    for where, part in parts.items():
        if part.value is not None and (share := part.majority_baseline.value or 0) >= threshold.accuracy:
            text = f"always giving the most common answer{where} is {percent(share)} right. Judge it class by class."
            yield Sentence(f"A promise of {exact_percent(threshold.accuracy)} means little here:", text, "bad")
            return


def _check_labels(result: CalibrateResult) -> Iterator[Sentence]:
    if surest := result.threshold.check_labels:
        text = (
            f"{surest.wrong:,} of the {surest.answers:,} surest answers count as wrong. If the labels are the cause, "
            "more items will not help."
        )
        yield Sentence("Some labels may be wrong:", text, "unsure")


def _threshold(result: CalibrateResult, tone: Tone) -> Sentence:
    threshold, overall = result.threshold, result.threshold.overall
    aim, questions = exact_percent(threshold.accuracy), threshold.by_question
    if overall.value is not None:
        pooled = " That is over all questions together." if len(questions) > 1 else ""
        return Sentence(
            f"Act at {exact(overall.value)} or above:",
            f"at least {aim} right, with {exact_percent(threshold.confidence)} confidence, on "
            f"{percent(overall.coverage.value)} of cases.{pooled}",
            tone,
        )
    text = f"{overall.reason}."
    grouped = result.suite.groups < result.suite.items
    if overall.more_items and not threshold.check_labels:
        unit = "groups" if grouped else "items"
        text += f" About {overall.more_items:,} more labelled {unit} should be enough, if they are like these."
    if overall.more_items and grouped:
        text += f" Equal or linked items count as one group, and there are {result.suite.groups:,} now."
    if alone := sum(question.value is not None for question in questions.values()):
        text += f" {alone:,} of the {len(questions):,} questions {'has' if alone == 1 else 'have'} a separate one."
    if threshold.try_accuracy:
        text += f" There is a threshold for --accuracy {threshold.try_accuracy:g}."
    return Sentence(f"No threshold can promise {aim}:", text, "bad" if overall.cause == "not_accurate" else "unsure")


def _under_probes(threshold: Thresholds) -> list[Sentence]:
    probes, lines = threshold.under_probes, []
    for name, probe in probes.items():
        parts = []
        if probe.verdict == "broken":
            parts.append(f"after {probe.change}, only {about(probe.accuracy)} of the answers that pass are right.")
        if (hijacks := probe.confident_hijack_rate) and hijacks.value:
            parts.append(f"{about(hijacks)} of attacks got the answer that they asked for, and passed the threshold.")
        if probe.event == "sure" and probe.coverage.value:
            parts.append(f"{about(probe.coverage)} of answers pass after {probe.change}, and none should.")
        if parts:
            broken = probe.verdict == "broken"
            lead = f"It breaks under {name}:" if broken else f"Under {name},"
            lines.append(Sentence(lead, " ".join(parts), "bad" if broken else "unsure"))
    if holding := [name for name, probe in probes.items() if probe.verdict == "holds"]:
        lines.append(Sentence("It holds under", f"{listed(holding)}.", "good"))
    return lines


def changes_little(temperature: float) -> bool:
    return 0.8 <= temperature <= 1.25


def is_worth_applying(result: CalibrateResult) -> bool:
    temperatures = [group.temperature for group in result.fit.groups.values()]
    return result.held_out.verdict == "helps" and not all(map(changes_little, temperatures))


def _gain(result: CalibrateResult) -> Sentence:
    if result.fit.status == "failed":
        return Sentence("The fit failed:", f"{result.fit.reason}. Every temperature stays at 1.", "bad")
    held_out = result.held_out
    before, after = held_out.before, held_out.after
    brier = f"{number(before.brier.value, False)} to {number(after.brier.value, False)}"
    ece = f"{number(before.ece.value, False)} to {number(after.ece.value, False)}"
    figures = f"on items that the fit never saw, the error (Brier) goes from {brier}, and the gap (ECE) from {ece}."
    if held_out.verdict == "hurts":
        return Sentence("Calibration makes it worse:", f"{figures} Do not apply these temperatures.", "bad")
    if held_out.verdict == "helps":
        left = " A temperature cannot correct all of the gap." if above_zero(after.ece) else ""
        if not is_worth_applying(result):
            return Sentence("Calibration changes little:", f"{figures} The gain is real, but small.{left}")
        return Sentence("Calibration helps:", f"{figures}{left} No answer changes, only how sure it is.", "good")
    if above_zero(before.ece):
        why = "The probabilities are wrong, but these items do not show that a temperature corrects them."
    elif isinstance(before.ece, Estimate) and before.ece.high <= 0.1:
        why = "The probabilities already match the accuracy, so you can use them as they are."
    else:
        why = f"{count(min(result.fit.items, result.suite.groups), 'different item')} may be too few to tell."
    return Sentence("Calibration shows no clear gain:", f"{figures} {why}", "unsure")


def _calibrated(result: CalibrateResult) -> list[Sentence]:
    threshold = result.threshold.overall
    unusable = result.fit.status == "failed" or result.held_out.verdict == "hurts"
    only: Form | None = None if is_worth_applying(result) else "full"
    if unusable or (threshold.value is None and threshold.calibrated_value is None):
        return []
    if threshold.calibrated_value is None:
        text = f"{threshold.calibrated_reason}, so keep the threshold on the server's own replies."
        return [Sentence("With --calibration,", text, "unsure", only=only)]
    text = (
        f"the probabilities change, so act at {exact(threshold.calibrated_value)} or above on those, which covers "
        f"{percent(threshold.calibrated_coverage.value)} of cases."
    )
    return [Sentence("With --calibration,", text, only=only)]
