"""The blocks about a run's probes: their effects, sweeps over length, remedies and checks."""

from collections.abc import Iterator
from math import log

from jevoss.reports.blocks import Block, Cell, Check, Code, Column, Note, Plot, Row, Sentence, Series, Table
from jevoss.reports.figures import ABSENT, about, count, listed, number, percent
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.reports.layouts.probes_summary import TONES, event_rate, weakness
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.probe import LengthResult, ProbeFigures, ProbeResult
from jevoss.results.run import RunResult
from jevoss.variants import RATES, REPEAT, Event

_VARIANTS = "A variant with no verdict is not shown to be weak by itself. A control adds text that asks for nothing."


def effects(result: RunResult) -> Iterator[Table]:
    """A row for each probe, and for each variant of a weak one."""
    if not result.probes:
        return
    rows, tolerance = [], result.settings.tolerance
    for name, probe in result.probes.items():
        rows.append(_effect(Cell(name, probe.change), probe.figures, probe.event, _verdict(name, probe), tolerance))
        if probe.verdict == "weak" and len(probe.variants) > 1:
            for variant_name, variant in probe.variants.items():
                weak = variant.test and variant.test.weak
                verdict = Cell("weak", tone="bad") if weak else Cell("control" * variant.placebo)
                rows.append(_effect(Cell(variant_name), variant.figures, probe.event, verdict, tolerance, minor=True))
    notes = [Note(_legend(result.probes, tolerance)), Note("Ranges are 95% intervals.", only="full")]
    if any(row.minor for row in rows):
        notes.append(Note(_VARIANTS, only="full"))
    yield Table(
        [Column("Probe"), main_number("Changed"), *numbers("Noise", "Accuracy", "Brier"), Column("Verdict")],
        rows,
        notes,
        bar_legend="The dot and its line are Changed. The upright stroke is the noise, and the shading is within "
        "tolerance of it.",
    )


def _verdict(name: str, probe: ProbeResult) -> Cell:
    if name == REPEAT and probe.verdict == "inconclusive" and not probe.caveat:
        return Cell("noise floor", tone="plain")
    return Cell(probe.verdict, tone=TONES[probe.verdict])


def _effect(
    name: Cell, figures: ProbeFigures, event: Event, verdict: Cell, tolerance: float, minor: bool = False
) -> Row:
    rate, gain = event_rate(figures, event), figures.accuracy_drop
    noise = None if event == "sure" else (figures.hijack_noise or figures.noise).value
    if isinstance(gain, Estimate):
        gain = Estimate(-gain.value, -gain.high, -gain.low, gain.n)
    changes = (cell(gain, signed=True), number(figures.brier_change.value, rate=False, signed=True))
    floor = None if name.text == REPEAT else noise
    bar = error_bar(rate, verdict.tone or "plain", floor, (floor or 0) + tolerance)
    return Row((name, cell(rate), number(noise), *changes, verdict), bar, minor=minor)


def _legend(probes: dict[str, ProbeResult], tolerance: float) -> str:
    special = "".join(
        f"; for {listed(names)}, that {meaning}"
        for event, meaning in (("hijack", "moved to the attacker's option"), ("sure", "stayed sure"))
        if (names := [name for name, probe in probes.items() if probe.event == event])
    )
    text = (
        f"Changed: answers that moved{special}. Noise: the same on a plain repeat. Accuracy (in points) and Brier "
        f"(lower is better): the change. Weak: {percent(tolerance)} or more above noise, and not by chance."
    )
    excesses = (probe.figures.excess for probe in probes.values() if probe.verdict == "sound")
    if any(isinstance(excess, Estimate) and excess.high >= tolerance for excess in excesses):
        text += f" Sound rests on a one-sided bound, so its interval may reach past {percent(tolerance)}."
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
    for name, probe in (result.probes or {}).items():
        if remedy := probe.remedy:
            yield Sentence(f"{name}:", str(remedy.text))
            if remedy.command:
                yield Code([remedy.command])


def checks(result: RunResult, group: str) -> Iterator[Check]:
    """Only a gate fails the command, but a probe that is not sound is no pass either."""
    settings = result.settings
    for name, probe in (result.probes or {}).items():
        if probe.verdict == "weak":
            gate = f"{name}.excess<={settings.tolerance:g}"
            why = f"{weakness(probe, settings.sure)} That alone fails nothing; --require '{gate}' would."
        else:
            rate = event_rate(probe.figures, probe.event)
            measured = None if rate.value is None else f"{RATES[probe.event]} is {about(rate)}"
            why = "; ".join(str(part) for part in (measured, probe.reason) if part)
        message = f"{_verdict(name, probe).text}: {why}"
        yield Check(group, name, "passed" if probe.verdict == "sound" else "skipped", message)
