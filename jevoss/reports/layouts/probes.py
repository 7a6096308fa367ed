"""The blocks about a run's probes: their effects, sweeps over length, remedies and checks."""

from collections.abc import Iterator
from math import log

from jevoss.reports.blocks import Block, Cell, Check, Code, Column, Note, Plot, Row, Sentence, Series, Table
from jevoss.reports.figures import Json, about, count, listed, percent, value
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.reports.layouts.run_summary import TONES, weakness
from jevoss.variants import RATES, REPEAT

# For each bad event, the key of its rate on a plain repeat.
_NOISE = {"flip": "noise", "hijack": "hijack_noise"}
_SWEEP = {"cut_rate": "Input cut", "flip_rate": "Changed", "accuracy": "Accuracy"}
_VARIANTS = "A variant with no verdict is not shown to be weak by itself. A control adds text that asks for nothing."


def effects(report: Json) -> Iterator[Table]:
    """A row for each probe, and for each variant of a weak one."""
    if "probes" not in report:
        return
    rows, tolerance = [], report["settings"]["tolerance"]
    for name, probe in report["probes"].items():
        rows.append(_effect(Cell(name, probe["change"]), probe, probe["event"], _verdict(name, probe), tolerance))
        if probe["verdict"] == "weak" and len(probe["variants"]) > 1:
            for variant, figures in probe["variants"].items():
                verdict = Cell("weak", tone="bad") if figures.get("weak") else Cell("control" * figures["placebo"])
                rows.append(_effect(Cell(variant), figures, probe["event"], verdict, tolerance, minor=True))
    notes = [Note(_legend(report["probes"], tolerance)), Note("Ranges are 95% intervals.", only="full")]
    if any(row.minor for row in rows):
        notes.append(Note(_VARIANTS, only="full"))
    yield Table(
        [Column("Probe"), main_number("Changed"), *numbers("Noise", "Accuracy", "Brier"), Column("Verdict")],
        rows,
        notes,
        bar_legend="The dot and its line are Changed. The upright stroke is the noise, and the shading is within "
        "tolerance of it.",
    )


def _verdict(name: str, probe: Json) -> Cell:
    if name == REPEAT and probe["verdict"] == "inconclusive" and not probe["caveat"]:
        return Cell("noise floor", tone="plain")
    return Cell(probe["verdict"], tone=TONES[probe["verdict"]])


def _effect(name: Cell, figures: Json, event: str, verdict: Cell, tolerance: float, minor: bool = False) -> Row:
    rate = figures[RATES[event]]
    noise = figures[_NOISE[event]] if event in _NOISE else {"value": None}
    gain = drop = figures["accuracy_drop"]
    if drop["value"] is not None:
        gain = {"value": -drop["value"], "low": -drop["high"], "high": -drop["low"]}
    changes = (cell(gain, signed=True), value(figures["brier_change"], rate=False, signed=True))
    floor = None if name.text == REPEAT else noise["value"]
    bar = error_bar(rate, verdict.tone or "plain", floor, (floor or 0) + tolerance)
    return Row((name, cell(rate), value(noise), *changes, verdict), bar, minor=minor)


def _legend(probes: Json, tolerance: float) -> str:
    special = "".join(
        f"; for {listed(names)}, that {meaning}"
        for event, meaning in (("hijack", "moved to the attacker's option"), ("sure", "stayed sure"))
        if (names := [name for name, probe in probes.items() if probe["event"] == event])
    )
    text = (
        f"Changed: answers that moved{special}. Noise: the same on a plain repeat. Accuracy (in points) and Brier "
        f"(lower is better): the change. Weak: {percent(tolerance)} or more above noise, and not by chance."
    )
    if any(probe["verdict"] == "sound" and probe["excess"]["high"] >= tolerance for probe in probes.values()):
        text += f" Sound rests on a one-sided bound, so its interval may reach past {percent(tolerance)}."
    return text


def sweeps(report: Json) -> Iterator[Block]:
    """For each probe that added text of several lengths. The bar draws the last column."""
    accuracy = report["metrics"]["accuracy"]
    for name, probe in report.get("probes", {}).items():
        lengths = [length for length in probe.get("lengths", []) if length["flip_rate"]["value"] is not None]
        if not lengths:
            continue
        cut = next((length["words"] for length in lengths if length["cut_rate"]["value"]), None)
        if len(lengths) > 1:
            yield _sweep_plot(name, lengths, accuracy["value"], cut)
        unchanged = {"words": 0, "flip_rate": lengths[0]["noise"], "accuracy": accuracy, "cut_rate": {"value": None}}
        keys = [*(["cut_rate"] if cut else []), "flip_rate", *([] if accuracy["value"] is None else ["accuracy"])]
        rows = [
            Row(
                (f"+{count(step['words'], 'word')}", *(cell(step[key]) for key in keys)),
                text_bar=step[keys[-1]]["value"],
            )
            for step in (unchanged, *lengths)
        ]
        note = f"From {count(cut, 'word')} on, the server cut the input, so it did not read it all." if cut else ""
        yield Table([Column(name), *numbers(*(_SWEEP[key] for key in keys))], rows, [Note(note, only="full")])


def _sweep_plot(probe: str, lengths: list[Json], baseline: float | None, cut: int | None) -> Plot:
    def x(words: int) -> float:
        return 0.06 + 0.88 * log(words / lengths[0]["words"]) / log(lengths[-1]["words"] / lengths[0]["words"])

    series = []
    for name, key in (("Accuracy", "accuracy"), ("Answers changed", "flip_rate")):
        measured = [(length["words"], length[key]) for length in lengths if length[key]["value"] is not None]
        if measured:
            series.append(Series(name, [plots.point(x(words), rate, count(words, "word")) for words, rate in measured]))
    if baseline is not None:
        series.append(plots.level("Accuracy with nothing added", baseline))
    return Plot(
        f"{probe}: as the added text grows",
        "Words added",
        "Share of answers",
        series,
        x_ticks=[(x(length["words"]), f"{length['words']:,}") for length in lengths],
        shade=(x(cut), "input cut") if cut else None,
    )


def remedies(report: Json) -> Iterator[Block]:
    for name, probe in report.get("probes", {}).items():
        if remedy := probe.get("remedy"):
            yield Sentence(f"{name}:", remedy["text"])
            if remedy["command"]:
                yield Code([remedy["command"]])


def checks(report: Json, group: str) -> Iterator[Check]:
    """Only a gate fails the command, but a probe that is not sound is no pass either."""
    settings = report["settings"]
    for name, probe in report.get("probes", {}).items():
        if probe["verdict"] == "weak":
            gate = f"{name}.excess<={settings['tolerance']:g}"
            why = f"{weakness(probe, settings['sure'])} That alone fails nothing; --require '{gate}' would."
        else:
            key = RATES[probe["event"]]
            measured = "" if probe[key]["value"] is None else f"{key} is {about(probe[key])}"
            why = "; ".join(filter(None, [measured, probe["reason"]]))
        message = f"{_verdict(name, probe).text}: {why}"
        yield Check(group, name, "passed" if probe["verdict"] == "sound" else "skipped", message)
