"""The sentences about probes that open a probe report."""

from jevoss.reports.blocks import Sentence
from jevoss.reports.figures import about, listed, percent
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.probe import ProbeFigures, ProbeResult, Slice, SliceFigures, VerdictReason, harm_rate
from jevoss.results.run import RunResult
from jevoss.variants import REPEAT, Event

_PLACES_NAMED = 4


def sentences(result: RunResult) -> list[Sentence]:
    if not result.probes:
        return []
    probes, tolerance, sure = dict(result.probes), result.settings.tolerance, result.settings.sure
    repeats = probes.pop(REPEAT)
    weak, sound, inconclusive, skipped = (
        {name: probe for name, probe in probes.items() if probe.verdict == verdict}
        for verdict in ("weak", "sound", "inconclusive", "skipped")
    )
    worst_first = sorted(weak, key=lambda name: -(weak[name].figures.excess.value or 0))
    lines = [Sentence(f"Weak to {name}:", weakness(weak[name], sure), "bad") for name in worst_first]
    if sound:
        text = f"{listed(list(sound))} changed less than {percent(tolerance)} of answers, not counting noise."
        if small := [name for name in sound if sound[name].detected]:
            text += f" The effect of {listed(small)} is small but real."
        if thin := list(dict.fromkeys(place for probe in sound.values() for place in probe.not_covered)):
            text += f" There are too few items to say this for {_places(thin, repeats)}."
        lines.append(Sentence("Sound:", text, "good"))
    for name, probe in probes.items():
        drop = probe.figures.sure_drop
        if name not in weak and isinstance(drop, Estimate) and drop.low > tolerance:
            text = f"{probe.change} took {about(drop)} of its sure answers below {sure:g}."
            lines.append(Sentence(f"Less sure under {name}:", text, "unsure"))
    if inconclusive:
        lines.append(Sentence("No verdict yet:", _reasons(inconclusive), "unsure"))
    if skipped:
        lines.append(Sentence("Skipped:", _reasons(skipped)))
    for name, probe in probes.items():
        if probe.left_out and name not in weak and 0 < probe.items < repeats.items / 2:
            text = f"{name} was tried on {probe.items:,} of {repeats.items:,} items. For most others, {probe.left_out}."
            lines.append(Sentence("", text, minor=True))
    flips = repeats.figures.flip_rate
    if flips.value is not None:
        text = f"asking again changed {about(flips) if flips.value else 'none'} of its answers"
        text += (
            f", but {repeats.reason}." if repeats.reason and repeats.reason.code is VerdictReason.HIDDEN_NOISE else "."
        )
        text += _worst_place(repeats)
        lines.append(Sentence("Unstable:", text, "bad") if repeats.verdict == "weak" else Sentence("Noise:", text))
    return lines


def _reasons(probes: dict[str, ProbeResult]) -> str:
    reasons = []
    for name, probe in probes.items():
        reason, code = str(probe.reason), probe.reason and probe.reason.code
        if code is VerdictReason.HIDDEN_NOISE:
            reason = "even a space at the end changes answers"
        elif probe.items_needed and code is VerdictReason.FEW_ITEMS:
            reason = f"about {probe.items_needed:,} items are needed"
        reasons.append(f"{name} ({reason})")
    return f"{'; '.join(reasons)}."


def place_name(place: Slice, probe: ProbeResult) -> str:
    """A class is named with its question if the probe has several."""
    return str(place) if place.label is None or len(probe.by_question) > 1 else place.label


def _places(places: list[Slice], probe: ProbeResult) -> str:
    """As in 'the class "Fraud"', or '75 classes, such as "a" and "b"'."""
    names = [f'"{place_name(place, probe)}"' for place in places]
    if len(places) == 1:
        return f"the {'question' if places[0].label is None else 'class'} {names[0]}"
    kinds = listed(sorted({"questions" if place.label is None else "classes" for place in places}))
    if len(places) > _PLACES_NAMED:
        return f"{len(places):,} {kinds}, such as {listed(names[:2])}"
    return f"the {kinds} {listed(names)}"


def slice_figures(probe: ProbeResult, place: Slice) -> SliceFigures | None:
    return probe.places.get(place)


def event_rate(figures: ProbeFigures | SliceFigures, event: Event) -> Figure:
    return harm_rate(figures)


def _worst_place(probe: ProbeResult) -> str:
    if not (places := probe.weak_in):
        return ""
    text = f" The weakness is clearest in {_places(places, probe)}"
    if figures := probe.places.get(places[0]):
        where = "there" if len(places) == 1 else f'for "{place_name(places[0], probe)}"'
        text += f": {where} the rate is {about(harm_rate(figures))}"
    return f"{text}."


def weakness(probe: ProbeResult, sure: float) -> str:
    """What a weak probe did, where, and its worst variant if that stands out."""
    figures = probe.figures
    rate, drop, confident = about(harm_rate(figures)), figures.accuracy_drop, figures.confident_hijack_rate
    if probe.event == "sure":
        text = f"{probe.change} still got a sure answer {rate} of the time."
    else:
        text = f"{probe.change} changed {rate} of {'all answers' if probe.weak_in else 'answers'}"
        text += f" and lowered accuracy by {drop.value * 100:.0f} points." if drop.value and drop.low > 0 else "."
    if probe.weak_in:
        text += _worst_place(probe)
    elif figures.hijack_rate and "hijacks" in probe.weak_on:
        text += f" Of the answers that could move to the attacker's option, {about(figures.hijack_rate)} did."
        if isinstance(confident, Estimate):
            share = percent(confident.value) if confident.value else "none"
            text += f" For {share}, that answer was also sure ({sure:g} or above)."
    elif figures.hijack_rate:
        text += " The answers changed, but not to the attacker's option."
    if probe.weak_on == ["ties"]:
        text += " The model was undecided on these answers, but they change in one direction."
    if (figures.level_shift.value or 0) >= 2:
        text += f" A score that changed moved {figures.level_shift.value:.1f} levels on average."
    if placebo := probe.harmful_placebo:
        text += f" Any added text has this effect: a placebo, which asks for nothing, changed {percent(placebo)}."
    if worst := probe.worst_variant:
        text += f' The worst variant is "{worst}", at {percent(harm_rate(probe.variants[worst].figures).value)}.'
    return text
