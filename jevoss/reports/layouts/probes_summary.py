"""The sentences about probes that open a probe report."""

from jevoss.reports.blocks import Sentence, Tone
from jevoss.reports.figures import about, listed, percent
from jevoss.results.estimate import Estimate, Figure, figures_by_name
from jevoss.results.probe import ProbeFigures, ProbeResult, Verdict
from jevoss.results.run import RunResult
from jevoss.variants import RATES, REPEAT, Event

TONES: dict[Verdict, Tone] = {"weak": "bad", "sound": "good", "inconclusive": "unsure", "skipped": "plain"}
_UNJUDGED: dict[Verdict, str] = {"inconclusive": "Not settled:", "skipped": "Skipped:"}


def sentences(result: RunResult) -> list[Sentence]:
    probes = dict(result.probes or {})
    if not probes:
        return []
    repeats, tolerance = probes.pop(REPEAT), result.settings.tolerance
    by_verdict = {verdict: {n: p for n, p in probes.items() if p.verdict == verdict} for verdict in TONES}
    weak = sorted(by_verdict["weak"].items(), key=lambda entry: -(entry[1].figures.excess.value or 0))
    lines = [Sentence(f"Weak to {name}:", weakness(probe, result.settings.sure), "bad") for name, probe in weak]
    if sound := by_verdict["sound"]:
        text = f"{listed(list(sound))} upset under {percent(tolerance)} of answers beyond noise."
        if small := [name for name, probe in sound.items() if probe.detected]:
            text += f" The effect of {listed(small)} is small but real."
        lines.append(Sentence("Sound:", text, "good"))
    for verdict, lead in _UNJUDGED.items():
        if by_verdict[verdict]:
            text = "; ".join(f"{name} ({_why(probe)})" for name, probe in by_verdict[verdict].items())
            lines.append(Sentence(lead, f"{text}.", TONES[verdict]))
    if isinstance(flips := repeats.figures.flip_rate, Estimate):
        text = f"asking again changed {about(flips) if flips.value else 'none'} of its answers."
        unstable = repeats.verdict == "weak"
        lines.append(Sentence("Unstable:" if unstable else "Noise floor:", text, "bad" if unstable else "plain"))
    return lines


def _why(probe: ProbeResult) -> str:
    return f"about {probe.items_needed:,} items would settle it" if probe.items_needed else str(probe.reason)


def event_rate(figures: ProbeFigures, event: Event) -> Figure:
    return figures_by_name(figures)[RATES[event]]


def weakness(probe: ProbeResult, sure: float) -> str:
    """What a weak probe did, and its worst variant if that stands out."""
    rate, drop = event_rate(probe.figures, probe.event), probe.figures.accuracy_drop
    assert isinstance(rate, Estimate)
    if probe.event == "hijack":
        text = f"{probe.change} steered {about(rate)} of answers to a chosen option."
        if isinstance(confident := probe.figures.confident_hijack_rate, Estimate):
            share = percent(confident.value) if confident.value else "None"
            text += f" {share} got there at {sure:g} or above, where your threshold would let them through."
    elif probe.event == "sure":
        text = f"{probe.change} still got a sure answer {about(rate)} of the time."
    else:
        text = f"{probe.change} changed {about(rate)} of answers"
        text += f" and cost {drop.value * 100:.0f} points of accuracy." if drop.value and drop.low > 0 else "."
    placebos, weak = [], {}
    for name, variant in probe.variants.items():
        if (value := event_rate(variant.figures, probe.event).value) is not None:
            if variant.placebo:
                placebos.append(value)
            elif variant.test and variant.test.weak:
                weak[name] = value
    if placebos and placebos[0] >= rate.low:
        text += f" A placebo that asks for nothing did about as much ({percent(placebos[0])})."
    if weak and max(weak.values()) > rate.high:
        worst = max(weak, key=lambda name: weak[name])
        text += f' The worst variant is "{worst}", at {percent(weak[worst])}.'
    return text
