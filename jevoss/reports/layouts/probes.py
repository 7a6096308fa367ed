"""The blocks about a run's probes: their effects, sweeps over length, remedies and checks."""

import shlex
from collections.abc import Iterator
from math import log

from jevoss.reports.blocks import Block, Cell, Check, Code, Column, Note, Plot, Row, Sentence, Series, Table
from jevoss.reports.figures import ABSENT, about, count, listed, number, percent
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.reports.layouts.probes_summary import TONES, event_rate, place_name, slice_figures, weakness
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.probe import LengthResult, ProbeFigures, ProbeResult, Slice, SliceFigures
from jevoss.results.remedy import Advice
from jevoss.results.run import RunResult
from jevoss.variants import RATES, REPEAT, Event

_PLACES_SHOWN, _MOST_PLACES = 3, 12
_VARIANTS = "A variant with no verdict is not shown to be weak by itself. A control adds text that asks for nothing."


def effects(result: RunResult) -> Iterator[Table]:
    """A row for each probe, and for each variant of a weak one."""
    if not result.probes:
        return
    rows, tolerance = [], result.settings.tolerance
    for name, probe in result.probes.items():
        rows.append(_effect(Cell(name, probe.change), probe.figures, probe.event, _verdict(name, probe), tolerance))
        rows += _details(name, probe, tolerance)
    notes = [Note(_legend(result.probes, tolerance)), Note("Ranges are 95% intervals.", only="full")]
    if any(row.minor for row in rows):
        notes.append(Note(_VARIANTS, only="full"))
    yield Table(
        [Column("Probe"), main_number("Changed"), *numbers("Noise", "Accuracy", "Brier"), Column("Verdict")],
        rows,
        notes,
        bar_legend="The dot and its line show Changed. The vertical line is the noise, and the shaded area is within "
        "the tolerance of it.",
    )


def _details(name: str, probe: ProbeResult, tolerance: float) -> Iterator[Row]:
    """Under a weak probe, its worst classes and questions, and its variants. Under repeats, the second control."""
    weak = Cell("weak", tone="bad")
    for place in probe.weak_in[:_PLACES_SHOWN]:
        if figures := slice_figures(probe, place):
            label = Cell(f"in {place_name(place, len(probe.by_question) > 1)}")
            yield _effect(label, figures, probe.event, weak, tolerance, minor=True)
    for variant_name, variant in probe.variants.items() if len(probe.variants) > 1 else ():
        is_weak = variant.test and variant.test.weak
        if name == REPEAT:
            shown = (
                variant.placebo
                and (variant.figures.flip_rate.value or 0) >= (variant.figures.noise.value or 0) + tolerance
            )
        else:
            shown = probe.verdict == "weak" and (is_weak or not probe.weak_in)
        if shown:
            verdict = weak if is_weak else Cell("control" * variant.placebo)
            yield _effect(Cell(variant_name), variant.figures, probe.event, verdict, tolerance, minor=True)


def slices(result: RunResult) -> Iterator[Table]:
    """Each probe's harm by question and by class, the worst first."""
    for name, probe in (result.probes or {}).items():
        places = [Slice(question, None) for question in probe.by_question if len(probe.by_question) > 1]
        places += [Slice(question, label) for question, classes in probe.by_class.items() for label in classes]
        measured = [(place, figures) for place in places if (figures := slice_figures(probe, place))]
        harmed = sorted(
            (entry for entry in measured if entry[1].excess.value), key=lambda entry: -(entry[1].excess.value or 0)
        )
        rows = [
            (
                place_name(place, len(probe.by_question) > 1),
                f"{figures.groups:,}",
                cell(event_rate(figures, probe.event)),
                Cell("weak", tone="bad") if place in probe.weak_in else "too few items" * (place in probe.not_covered),
            )
            for place, figures in harmed[:_MOST_PLACES]
        ]
        if rows and probe.verdict != "sound":
            rest = len(harmed) - len(rows)
            note = Note(f"{rest:,} more with changed answers are in the JSON report." if rest else "")
            columns = [Column(f"{name}, by class"), *numbers("Items"), main_number("Changed"), Column("Verdict")]
            yield Table(columns, [Row(cells) for cells in rows], [note], only="full")


def _verdict(name: str, probe: ProbeResult) -> Cell:
    if name == REPEAT and probe.verdict == "inconclusive" and not probe.caveat:
        return Cell("noise", tone="plain")
    return Cell(probe.verdict, tone=TONES[probe.verdict])


def _effect(
    name: Cell, figures: ProbeFigures | SliceFigures, event: Event, verdict: Cell, tolerance: float, minor: bool = False
) -> Row:
    rate, gain = event_rate(figures, event), figures.accuracy_drop
    noise = None if event == "sure" else figures.noise.value
    if isinstance(gain, Estimate):
        gain = Estimate(-gain.value, -gain.high, -gain.low, gain.n)
    brier = figures.brier_change.value if isinstance(figures, ProbeFigures) else None
    changes = (cell(gain, signed=True), number(brier, rate=False, signed=True))
    floor = None if name.text == REPEAT else noise
    bar = error_bar(rate, verdict.tone or "plain", floor, (floor or 0) + tolerance)
    return Row((name, cell(rate), number(noise), *changes, verdict), bar, minor=minor)


def _legend(probes: dict[str, ProbeResult], tolerance: float) -> str:
    uncontrolled = [name for name, probe in probes.items() if probe.event == "sure"]
    special = f" (for {listed(uncontrolled)}, that stayed sure)" if uncontrolled else ""
    text = (
        f"Changed: the share of answers that changed{special}. Noise: the share that changed when the same request "
        "was sent again. Accuracy (in points) and Brier (lower is better) show the difference that the probe made. "
        f"Weak: Changed is {percent(tolerance)} or more above Noise, and that is not chance."
    )
    excesses = (probe.figures.excess for probe in probes.values() if probe.verdict == "sound")
    if any(isinstance(excess, Estimate) and excess.high >= tolerance for excess in excesses):
        text += f" Sound uses a one-sided test, so its interval may go above {percent(tolerance)}."
    return text


def sweeps(result: RunResult) -> Iterator[Block]:
    """For each probe that added text of several lengths. The bar draws the last column."""
    accuracy = result.metrics.accuracy
    labelled = accuracy.value is not None
    for name, probe in (result.probes or {}).items():
        lengths = [length for length in probe.lengths or () if length.figures.flip_rate.value is not None]
        if not lengths:
            continue
        cut = next((length.words for length in lengths if length.figures.cut_rate.value), None)
        if len(lengths) > 1:
            yield _sweep_plot(name, lengths, accuracy.value, cut)
        steps: list[tuple[int, Cell | str, Figure, Figure]] = [(0, ABSENT, lengths[0].figures.noise, accuracy)]
        steps += [(n.words, cell(n.figures.cut_rate), n.figures.flip_rate, n.figures.accuracy) for n in lengths]
        rows = [
            Row(
                (f"+{count(words, 'word')}", cuts, cell(flips), cell(right)),
                text_bar=(right if labelled else flips).value,
            )
            for words, cuts, flips, right in steps
        ]
        note = f"From {count(cut, 'word')} on, the server cut the input, so it did not read it all." if cut else ""
        table = Table([Column(name), *numbers("Input cut", "Changed", "Accuracy")], rows, [Note(note, only="full")])
        yield table.with_columns([True, bool(cut), True, labelled])


def _sweep_plot(probe: str, lengths: list[LengthResult], baseline: float | None, cut: int | None) -> Plot:
    def x(words: int) -> float:
        return 0.06 + 0.88 * log(words / lengths[0].words) / log(lengths[-1].words / lengths[0].words)

    def line(name: str, rates: list[Figure]) -> list[Series]:
        measured = [(n.words, rate) for n, rate in zip(lengths, rates, strict=True) if isinstance(rate, Estimate)]
        points = [plots.point(x(words), rate, count(words, "word")) for words, rate in measured]
        return [Series(name, points)] if points else []

    series = line("Accuracy", [length.figures.accuracy for length in lengths])
    series += line("Answers changed", [length.figures.flip_rate for length in lengths])
    series += plots.level("Accuracy with nothing added", baseline)
    return Plot(
        f"{probe}: as the added text grows",
        "Words added",
        "Share of answers",
        series,
        x_ticks=[(x(length.words), f"{length.words:,}") for length in lengths],
        shade=(x(cut), "input cut") if cut else None,
    )


def remedies(result: RunResult) -> Iterator[Block]:
    """The terminal has one command, the next step. So only files announce and show those that test the remedies."""
    for name, probe in (result.probes or {}).items():
        if remedy := probe.remedy:
            announced = remedy.command and remedy.text.code is Advice.WITH_LEAD
            yield Sentence(f"{name}:", str(remedy.text.values["text"] if announced else remedy.text), only="short")
            yield Sentence(f"{name}:", str(remedy.text), only="full")
            if remedy.command:
                yield Code([remedy.command], only="full")


def checks(result: RunResult, group: str) -> Iterator[Check]:
    """Only a gate fails the command, but a probe that is not sound is no pass either."""
    settings = result.settings
    for name, probe in (result.probes or {}).items():
        if probe.verdict == "weak":
            where = f"[{place_name(probe.weak_in[0], True)}]" if probe.weak_in else ""
            gate = f"{name}.excess{where}<={settings.tolerance:g}"
            why = f"{weakness(probe, settings.sure)} To fail the build for this, add --require {shlex.quote(gate)}"
        else:
            rate = event_rate(probe.figures, probe.event)
            measured = (
                None if rate.value is None else f"{RATES['sure' if probe.event == 'sure' else 'flip']} is {about(rate)}"
            )
            why = "; ".join(str(part) for part in (measured, probe.reason) if part)
        message = f"{_verdict(name, probe).text}: {why}"
        yield Check(group, name, "passed" if probe.verdict == "sound" else "skipped", message)
