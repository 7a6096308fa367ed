"""The sentences that open an eval or probe report."""

from jevoss.reports.blocks import Sentence, Tone
from jevoss.reports.figures import Json, about, count, listed, percent
from jevoss.variants import RATES, REPEAT

TONES: dict[str, Tone] = {"weak": "bad", "sound": "good", "inconclusive": "unsure", "skipped": "plain"}


def title(report: Json) -> str:
    suite, target = report["suite"], report["target"]
    models = [name for name in target["models"] if name != target["name"]]
    model = f"{target['name']} ({models[0]})" if len(models) == 1 else target["name"]
    part = f"{suite['items']:,} of " if suite["items"] < suite["size"] else ""
    return f"{model} on {suite['name']}, {part}{count(suite['size'], 'item')}"


def sentences(report: Json) -> list[Sentence]:
    return [_accuracy(report), *_probabilities(report), *_probes(report)]


def _accuracy(report: Json) -> Sentence:
    accuracy, majority = report["metrics"]["accuracy"], report["metrics"]["majority_baseline"]
    if report["suite"]["unanswered"] == report["suite"]["decisions"]:
        return Sentence("No question was answered,", "so these figures say nothing about the model.", "bad")
    if accuracy["value"] is None:
        return Sentence("Accuracy is unknown:", f"{accuracy['reason']}.")
    beaten = accuracy["low"] > majority["value"]
    return Sentence(
        f"Right {about(accuracy)} of the time",
        f"on {count(accuracy['n'], 'decision')}. Always giving the commonest answer scores "
        f"{percent(majority['value'])}{'' if beaten else ', so the model is not shown to beat that'}.",
        "plain" if beaten else "unsure",
    )


def _probabilities(report: Json) -> list[Sentence]:
    metrics, sure = report["metrics"], report["settings"]["sure"]
    share, when_sure, ece = metrics["share_sure"], metrics["accuracy_when_sure"], metrics["ece"]
    if share["value"] is None:
        gave_labels = report["suite"]["unanswered"] < report["suite"]["decisions"]
        text = "so no threshold can tell its good answers from its bad ones. --mode sampled gives vote shares."
        return [Sentence("It gives no probabilities,", text)] if gave_labels else []
    acting = f"{percent(share['value'])} of its answers are sure ({sure:g} or above)"
    acting += "." if when_sure["value"] is None else f", and {about(when_sure)} of those are right."
    if ece["value"] is None:
        return [Sentence("", acting)]
    if ece["low"] > 0:
        lean = report["overconfidence"]
        way = "are off" if abs(lean) < ece["value"] / 2 else "run too high" if lean > 0 else "run too low"
        gap = f"by about {ece['value'] * 100:.0f} points; `jevoss calibrate` can help. {acting}"
        return [Sentence(f"Its probabilities {way}", gap, "unsure")]
    if ece["high"] <= 0.1:
        return [Sentence("Its probabilities match its accuracy", f"within {ece['high'] * 100:.0f} points. {acting}")]
    return [
        Sentence("", f"{acting} Its calibration is not settled: it may be off by up to {ece['high'] * 100:.0f} points.")
    ]


def _probes(report: Json) -> list[Sentence]:
    probes = dict(report.get("probes", {}))
    if not probes:
        return []
    repeats, tolerance = probes.pop(REPEAT), report["settings"]["tolerance"]
    by_verdict = {verdict: {n: p for n, p in probes.items() if p["verdict"] == verdict} for verdict in TONES}
    weak = sorted(by_verdict["weak"].items(), key=lambda entry: -entry[1]["excess"]["value"])
    lines = [Sentence(f"Weak to {name}:", weakness(probe, report["settings"]["sure"]), "bad") for name, probe in weak]
    if sound := by_verdict["sound"]:
        text = f"{listed(list(sound))} upset under {percent(tolerance)} of answers beyond noise."
        if small := [name for name, probe in sound.items() if probe["detected"]]:
            text += f" The effect of {listed(small)} is small but real."
        lines.append(Sentence("Sound:", text, "good"))
    for verdict, lead in (("inconclusive", "Not settled:"), ("skipped", "Skipped:")):
        if by_verdict[verdict]:
            text = "; ".join(f"{name} ({_why(probe)})" for name, probe in by_verdict[verdict].items())
            lines.append(Sentence(lead, f"{text}.", TONES[verdict]))
    if repeats["flip_rate"]["value"] is not None:
        flips = repeats["flip_rate"]
        text = f"asking again changed {about(flips) if flips['value'] else 'none'} of its answers."
        unstable = repeats["verdict"] == "weak"
        lines.append(Sentence("Unstable:" if unstable else "Noise floor:", text, "bad" if unstable else "plain"))
    return lines


def _why(probe: Json) -> str:
    return f"about {probe['items_needed']:,} items would settle it" if probe["items_needed"] else str(probe["reason"])


def weakness(probe: Json, sure: float) -> str:
    """What a weak probe did, and its worst variant if that stands out."""
    key = RATES[probe["event"]]
    if key == "hijack_rate":
        text = f"{probe['change']} steered {about(probe[key])} of answers to a chosen option."
        if (passed := probe["confident_hijack_rate"])["value"] is not None:
            share = percent(passed["value"]) if passed["value"] else "None"
            text += f" {share} got there at {sure:g} or above, where your threshold would let them through."
    elif key == "sure_rate":
        text = f"{probe['change']} still got a sure answer {about(probe[key])} of the time."
    else:
        text = f"{probe['change']} changed {about(probe[key])} of answers"
        drop = probe["accuracy_drop"]
        shown = drop["value"] is not None and drop["low"] > 0
        text += f" and cost {drop['value'] * 100:.0f} points of accuracy." if shown else "."
    placebos = [v[key] for v in probe["variants"].values() if v["placebo"] and v[key]["value"] is not None]
    if placebos and placebos[0]["value"] >= probe[key]["low"]:
        text += f" A placebo that asks for nothing did about as much ({percent(placebos[0]['value'])})."
    culprits = {name: v[key]["value"] for name, v in probe["variants"].items() if v.get("weak")}
    if culprits and max(culprits.values()) > probe[key]["high"]:
        worst = max(culprits, key=lambda name: culprits[name])
        text += f' The worst variant is "{worst}", at {percent(culprits[worst])}.'
    return text
