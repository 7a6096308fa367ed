"""The plain sentences of a calibration report."""

from jevoss.reports.figures import about, count, listed, percent, value
from jevoss.reports.kinds import Json
from jevoss.reports.words import Sentence, Tone, run

PROBE_TONES: dict[str, Tone] = {"holds": "good", "broken": "bad", "unclear": "unsure", "skipped": "plain"}
HOW_TO_APPLY = (
    "Apply the file with --calibration FILE in eval, probe, ask or serve. "
    "To load it into a JevAlt server instead, first multiply each temperature by the one that the server had."
)


def title(report: Json) -> str:
    return f"Calibration of {run.title(report)}"


def opening(report: Json) -> list[Sentence]:
    return [_threshold(report), *_under_probes(report["threshold"]), _gain(report), *_calibrated(report)]


def line(threshold: float) -> str:
    """A threshold in full, since rounding it would change which answers pass."""
    return f"{threshold:.9g}"


def promise(accuracy: float) -> str:
    return f"{accuracy * 100:.6g}%"


def _threshold(report: Json) -> Sentence:
    found = report["threshold"]
    aim, questions = promise(found["accuracy"]), found["by_question"]
    if found["value"] is not None:
        pooled = " That is over all questions together." if len(questions) > 1 else ""
        return Sentence(
            f"Act at {line(found['value'])} or above:",
            f"at least {aim} right, with {promise(found['confidence'])} confidence, on "
            f"{percent(found['coverage']['value'])} of cases.{pooled}",
            "good",
        )
    text = f"{found['reason']}."
    if found["more_items"]:
        text += f" About {found['more_items']:,} more labelled items would settle it, if they look the same."
    if own := sum(question["value"] is not None for question in questions.values()):
        text += f" {own:,} of the {len(questions):,} questions {'has' if own == 1 else 'have'} one alone."
    if found["try_accuracy"]:
        text += f" There is one for --accuracy {found['try_accuracy']:g}."
    return Sentence(f"No threshold can promise {aim}:", text, "bad" if found["cause"] == "not_accurate" else "unsure")


def _under_probes(found: Json) -> list[Sentence]:
    probes, sentences = found["under_probes"], []
    for name, probe in probes.items():
        hijacks = probe.get("confident_hijack_rate", {}).get("value")
        parts = []
        if probe["verdict"] == "broken":
            parts.append(
                f"after {probe['change']}, only {about(probe['accuracy'])} of the answers that pass are right."
            )
        if hijacks:
            share = about(probe["confident_hijack_rate"])
            parts.append(f"{share} of attacks steered the answer and passed the threshold.")
        if probe["event"] == "sure" and probe["coverage"]["value"]:
            parts.append(f"{about(probe['coverage'])} of answers pass after {probe['change']}, and none should.")
        if parts:
            broken = probe["verdict"] == "broken"
            lead = f"It breaks under {name}:" if broken else f"Under {name},"
            sentences.append(Sentence(lead, " ".join(parts), "bad" if broken else "unsure"))
    if held := [name for name, probe in probes.items() if probe["verdict"] == "holds"]:
        sentences.append(Sentence("It holds under", f"{listed(held)}.", "good"))
    return sentences


def _gain(report: Json) -> Sentence:
    if report["fit"]["status"] == "failed":
        return Sentence("The fit failed:", f"{report['fit']['reason']}. Every temperature stays at 1.", "bad")
    held = report["held_out"]
    before, after = held["before"], held["after"]
    ece, brier = (f"{value(before[key], False)} to {value(after[key], False)}" for key in ("ece", "brier"))
    figures = f"on items that the fit never saw, Brier goes from {brier} and ECE from {ece}."
    if held["verdict"] == "hurts":
        return Sentence("Calibration makes it worse:", f"{figures} Do not apply these temperatures.", "bad")
    if held["verdict"] == "helps":
        left = " Some of the gap is beyond what a temperature can mend." if after["ece"]["low"] > 0 else ""
        return Sentence("Calibration helps:", f"{figures}{left} No answer changes, only how sure it is.", "good")
    if before["ece"]["low"] > 0:
        why = "The probabilities are off, but these items do not show that a temperature mends them."
    elif before["ece"]["high"] <= 0.1:
        why = "The probabilities already match the accuracy, so you can use them as they are."
    else:
        why = f"{count(report['fit']['items'], 'item')} may be too few to tell."
    return Sentence("Calibration shows no clear gain:", f"{figures} {why}", "unsure")


def _calibrated(report: Json) -> list[Sentence]:
    found = report["threshold"]
    unusable = report["fit"]["status"] == "failed" or report["held_out"]["verdict"] == "hurts"
    if unusable or (found["value"] is None and found["calibrated_value"] is None):
        return []
    if found["calibrated_value"] is None:
        text = f"{found['calibrated_reason']}, so keep the threshold on the server's own replies."
        return [Sentence("With --calibration,", text, "unsure")]
    text = (
        f"the probabilities move, so act at {line(found['calibrated_value'])} or above on those, which covers "
        f"{percent(found['calibrated_coverage']['value'])} of cases."
    )
    return [Sentence("With --calibration,", text)]


def why_none(found: Json) -> str:
    """In a few words, for a table."""
    if found["more_items"]:
        return f"needs about {found['more_items']:,} more items"
    return "not accurate enough" if found["cause"] == "not_accurate" else "does not look accurate enough"
