"""The sections of an eval or probe report."""

from collections.abc import Iterator
from math import log

from jevoss.reports.figures import METRICS, count, is_rate, value
from jevoss.reports.kinds import Json
from jevoss.reports.outline import Bar, Block, Cell, Code, Grid, Plot, Point, Row, Section, Series, cell
from jevoss.reports.sections import repeat
from jevoss.reports.sections.plots import coverage, point, reliability
from jevoss.reports.words import TONES, Sentence, Tone
from jevoss.reports.words import run as words
from jevoss.variants import RATES, REPEAT

# For each bad event, the key of its rate on a plain repeat.
_NOISE = {"flip": "noise", "hijack": "hijack_noise"}
_VARIANTS = " A variant with no verdict is not shown to be weak by itself. A control adds text that asks for nothing."
_OPEN_SLICES = 8
_MOST_SLICES = 40


def sections(report: Json) -> list[Section]:
    probes = report.get("probes", {})
    trust: list[Block] = [*reliability({"": report["reliability"]}), *coverage({"": report})]
    return [
        Section("What changes its mind", [_probes(report), *_sweep(report)] if probes else []),
        Section("What to do", list(_remedies(probes))),
        Section("Can its probabilities be trusted?", trust),
        Section("Scores", list(_scores(report))),
        Section("Where it goes wrong", [*_confusions(report), *_slices(report)]),
        repeat.section([report]),
    ]


def verdict(name: str, probe: Json) -> Cell:
    if name == REPEAT and probe["verdict"] == "inconclusive" and not probe["caveat"]:
        return Cell("noise floor", tone="plain")
    return Cell(probe["verdict"], tone=TONES[probe["verdict"]])


def probe_rows(report: Json) -> list[Row]:
    """Name, changed, noise, accuracy, Brier and verdict, for each probe and for the variants of a weak one."""
    rows, tolerance = [], report["settings"]["tolerance"]
    for name, probe in report["probes"].items():
        event = probe["event"]
        rows.append(_effect(Cell(name, probe["change"]), probe, event, verdict(name, probe), tolerance, name == REPEAT))
        if probe["verdict"] == "weak" and len(probe["variants"]) > 1:
            for own, variant in probe["variants"].items():
                mark = Cell("weak", tone="bad") if variant.get("weak") else Cell("control" * variant["placebo"])
                rows.append(_effect(Cell(own), variant, event, mark, tolerance, False)._replace(minor=True))
    return rows


def _probes(report: Json) -> Grid:
    rows, legend = probe_rows(report), words.legend(report, "the attacker's option")
    variants = _VARIANTS if any(row.minor for row in rows) else ""
    return Grid(
        ("Probe", ">Changed", ">Noise", ">Accuracy", ">Brier", "Verdict"),
        rows,
        f"{legend} Ranges are 95% intervals. {words.weak_means(report)}{variants}",
        "The dot and its line are Changed. The upright stroke is the noise, and the shading is within tolerance of it.",
    )


def _effect(name: Cell, figures: Json, event: str, mark: Cell, tolerance: float, is_control: bool) -> Row:
    rate = figures[RATES[event]]
    noise = figures[_NOISE[event]] if event in _NOISE else {"value": None}
    gain = drop = figures["accuracy_drop"]
    if drop["value"] is not None:
        gain = {"value": -drop["value"], "low": -drop["high"], "high": -drop["low"]}
    changes = (cell(gain, signed=True), value(figures["brier_change"], rate=False, signed=True))
    floor = None if is_control else noise["value"]
    tone: Tone = mark.tone or "plain"
    bar = Bar(rate, tone, floor, (floor or 0) + tolerance)
    return Row((name, cell(rate), value(noise), *changes, mark), bar)


def _sweep(report: Json) -> Iterator[Block]:
    lengths = report["probes"].get("distractors", {}).get("lengths", [])
    lengths = [length for length in lengths if length["flip_rate"]["value"] is not None]
    if len(lengths) < 2:
        return
    shortest, longest = lengths[0]["words"], lengths[-1]["words"]
    places = [0.06 + 0.88 * log(length["words"] / shortest) / log(longest / shortest) for length in lengths]
    series = [
        Series(name, points)
        for name, key in (("Accuracy", "accuracy"), ("Answers changed", "flip_rate"))
        if (points := [point(x, n[key], count(n["words"], "word")) for x, n in zip(places, lengths, strict=True)
                       if n[key]["value"] is not None])
    ]  # fmt: skip
    if (plain := report["metrics"]["accuracy"]["value"]) is not None:
        series.append(Series("Accuracy with nothing added", [Point(0, plain), Point(1, plain)], "guide"))
    cut = next((at for at, length in enumerate(lengths) if length["cut_rate"]["value"]), None)
    note = ""
    if cut is not None:
        note = f"From {count(lengths[cut]['words'], 'word')} on, the server cut the input, so it did not read it all."
    yield Plot(
        "As the unrelated text grows",
        "Words added",
        "Share of answers",
        series,
        x_ticks=[(x, f"{length['words']:,}") for x, length in zip(places, lengths, strict=True)],
        shade=None if cut is None else (places[cut], "input cut"),
    )
    keys = ("accuracy", "flip_rate", "cut_rate")
    rows = [Row((f"{length['words']:,}", *(cell(length[key]) for key in keys))) for length in lengths]
    yield Grid(("Words added", ">Accuracy", ">Changed", ">Input cut"), rows, note)


def _remedies(probes: Json) -> Iterator[Block]:
    for name, probe in probes.items():
        if remedy := probe.get("remedy"):
            yield Sentence(f"{name}:", remedy["text"])
            if remedy["command"]:
                yield Code(remedy["command"])


def _scores(report: Json) -> Iterator[Block]:
    rows = [
        Row((Cell(name, meaning), cell(figure, is_rate(key)), f"{figure['n']:,}"))
        for key, (name, meaning) in METRICS.items()
        if (figure := report["metrics"][key])["value"] is not None
    ]
    if rows:
        yield Grid(("Figure", ">Value", ">Decisions"), rows, "Ranges are 95% intervals.")
    yield Sentence("", words.expense(report))


def _confusions(report: Json) -> Iterator[Grid]:
    rows = [
        Row((c["question"], c["gold"], c["answer"], f"{c['count']:,} of {c['of']:,}")) for c in report["confusions"]
    ]
    if rows:
        yield Grid(
            ("Question", "Label", "It said", ">Times"),
            rows,
            "Times: out of the cases with that label.",
            title="Commonest confusions",
        )


def _slices(report: Json) -> Iterator[Grid]:
    overall = report["metrics"]["accuracy"]["value"]
    for trait, slices in report["accuracy_by"].items():
        if len(slices) < 2:
            continue
        # By the upper bound, so that a slice is not first merely for being tiny.
        names = sorted(slices, key=lambda name: slices[name]["high"])[:_MOST_SLICES]
        rows = [
            Row((name, cell(slices[name]), f"{slices[name]['n']:,}"), Bar(slices[name], mark=overall))
            for name in sorted(names, key=lambda name: slices[name]["value"])
        ]
        yield Grid(
            (trait.capitalize(), ">Accuracy", ">Decisions"),
            rows,
            f"The lowest {len(rows)} of {len(slices):,}; the JSON report has all." if len(rows) < len(slices) else "",
            "The upright stroke is the accuracy over everything.",
            f"Accuracy by {trait}",
            folded=len(slices) > _OPEN_SLICES,
        )
