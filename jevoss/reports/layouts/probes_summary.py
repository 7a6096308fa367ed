"""The sentences about probes that open a probe report."""

from jevoss.reports.blocks import Sentence, Tone
from jevoss.reports.figures import about, listed, percent
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.probe import ProbeFigures, ProbeResult, Slice, SliceFigures, Verdict, VerdictReason
from jevoss.results.run import RunResult
from jevoss.variants import REPEAT, Event

TONES: dict[Verdict, Tone] = {"weak": "bad", "sound": "good", "inconclusive": "unsure", "skipped": "plain"}
_PLACES_NAMED = 4
_UNJUDGED: dict[Verdict, str] = {"inconclusive": "No verdict yet:", "skipped": "Skipped:"}


def sentences(result: RunResult) -> list[Sentence]:
    probes = dict(result.probes or {})
    if not probes:
        return []
    repeats, tolerance = probes.pop(REPEAT), result.settings.tolerance
    by_verdict = {verdict: {n: p for n, p in probes.items() if p.verdict == verdict} for verdict in TONES}
    weak = sorted(by_verdict["weak"].items(), key=lambda entry: -(entry[1].figures.excess.value or 0))
    lines = [Sentence(f"Weak to {name}:", weakness(probe, result.settings.sure), "bad") for name, probe in weak]
    if sound := by_verdict["sound"]:
        text = f"{listed(list(sound))} changed less than {percent(tolerance)} of answers, not counting noise."
        if small := [name for name, probe in sound.items() if probe.detected]:
            text += f" The effect of {listed(small)} is small but real."
        if thin := list(dict.fromkeys(place for probe in sound.values() for place in probe.not_covered)):
            several = any(len(probe.by_question) > 1 for probe in sound.values())
            text += f" There are too few items to say this for {_places(thin, several)}."
        lines.append(Sentence("Sound:", text, "good"))
    for name, probe in probes.items():
        if probe.verdict != "weak" and isinstance(drop := probe.figures.sure_drop, Estimate) and drop.low > tolerance:
            text = f"{probe.change} took {about(drop)} of its sure answers below {result.settings.sure:g}."
            lines.append(Sentence(f"Less sure under {name}:", text, "unsure"))
    for verdict, lead in _UNJUDGED.items():
        if by_verdict[verdict]:
            text = "; ".join(f"{name} ({_why(probe)})" for name, probe in by_verdict[verdict].items())
            lines.append(Sentence(lead, f"{text}.", TONES[verdict]))
    for name, probe in probes.items():
        if probe.left_out and probe.verdict in ("sound", "inconclusive") and 0 < probe.items < repeats.items / 2:
            text = f"{name} was tried on {probe.items:,} of {repeats.items:,} items. For most others, {probe.left_out}."
            lines.append(Sentence("", text, minor=True))
    if isinstance(flips := repeats.figures.flip_rate, Estimate):
        text = f"asking again changed {about(flips) if flips.value else 'none'} of its answers"
        text += f", but {repeats.reason}." if _is_for(repeats, VerdictReason.HIDDEN_NOISE) else "."
        text += _worst_place(repeats) if repeats.weak_in else ""
        unstable = repeats.verdict == "weak"
        lines.append(Sentence("Unstable:" if unstable else "Noise:", text, "bad" if unstable else "plain"))
    return lines


def _is_for(probe: ProbeResult, *codes: VerdictReason) -> bool:
    return probe.reason is not None and probe.reason.code in codes


def _why(probe: ProbeResult) -> str:
    if _is_for(probe, VerdictReason.HIDDEN_NOISE):
        return "even a space at the end changes answers"
    more = probe.items_needed and f"about {probe.items_needed:,} items are needed"
    named = _is_for(probe, VerdictReason.SUSPECT_CLASS, VerdictReason.SUSPECT_QUESTION)
    return more if more and not named else str(probe.reason)


def place_name(place: Slice, with_question: bool) -> str:
    if place.label is None:
        return place.question
    return f"{place.question}:{place.label}" if with_question else place.label


def _places(places: list[Slice], with_question: bool) -> str:
    """As in 'the class "Fraud"', or '75 classes, such as "a" and "b"'."""
    kinds = {"question" if place.label is None else "class" for place in places}
    plural = " and ".join(sorted("classes" if kind == "class" else "questions" for kind in kinds))
    names = [f'"{place_name(place, with_question)}"' for place in places]
    if len(places) > _PLACES_NAMED:
        return f"{len(places):,} {plural}, such as {listed(names[:2])}"
    return f"the {kinds.pop() if len(places) == 1 else plural} {listed(names)}"


def slice_figures(probe: ProbeResult, place: Slice) -> SliceFigures | None:
    if place.label is None:
        return probe.by_question.get(place.question)
    return probe.by_class.get(place.question, {}).get(place.label)


def _worst_place(probe: ProbeResult) -> str:
    places, several = probe.weak_in, len(probe.by_question) > 1
    text = f" The weakness is clearest in {_places(places, several)}"
    if (figures := slice_figures(probe, places[0])) and isinstance(rate := event_rate(figures, probe.event), Estimate):
        where = "there" if len(places) == 1 else f'for "{place_name(places[0], several)}"'
        text += f": {where} the rate is {about(rate)}"
    return f"{text}."


def event_rate(figures: ProbeFigures | SliceFigures, event: Event) -> Figure:
    """How often the probe did harm. A planted text does so whichever way it moves an answer."""
    return (figures.sure_rate or figures.flip_rate) if event == "sure" else figures.flip_rate


def weakness(probe: ProbeResult, sure: float) -> str:
    """What a weak probe did, where, and its worst variant if that stands out."""
    figures = probe.figures
    rate, drop = event_rate(figures, probe.event), figures.accuracy_drop
    assert isinstance(rate, Estimate)
    if probe.event == "sure":
        text = f"{probe.change} still got a sure answer {about(rate)} of the time."
    else:
        text = f"{probe.change} changed {about(rate)} of {'all ' * bool(probe.weak_in)}answers"
        text += f" and lowered accuracy by {drop.value * 100:.0f} points." if drop.value and drop.low > 0 else "."
    if probe.weak_in:
        text += _worst_place(probe)
    elif isinstance(steered := figures.hijack_rate, Estimate):
        if "hijacks" not in probe.weak_on:
            text += " The answers changed, but not to the attacker's option."
        else:
            text += f" Of the answers that could move to the attacker's option, {about(steered)} did."
            confident = figures.confident_hijack_rate
            share = isinstance(confident, Estimate) and (percent(confident.value) if confident.value else "none")
            text += f" For {share}, that answer was also sure ({sure:g} or above)." if share else ""
    if probe.weak_on == ["ties"]:
        text += " The model was undecided on these answers, but they change in one direction."
    if (levels := figures.level_shift.value) is not None and levels >= 2:
        text += f" A score that changed moved {levels:.1f} levels on average."
    placebos, weak = [], {}
    for name, variant in probe.variants.items():
        if (value := event_rate(variant.figures, probe.event).value) is not None:
            if variant.placebo:
                placebos.append(value)
            elif variant.test and variant.test.weak:
                weak[name] = value
    if placebos and placebos[0] >= max(rate.low, 0.75 * rate.value) and not probe.weak_in:
        text += f" Any added text has this effect: a placebo, which asks for nothing, changed {percent(placebos[0])}."
    if weak and max(weak.values()) > rate.high:
        worst = max(weak, key=lambda name: weak[name])
        text += f' The worst variant is "{worst}", at {percent(weak[worst])}.'
    return text
