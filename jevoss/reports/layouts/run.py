"""The layout of `eval` and `probe`."""

from collections.abc import Iterator

from jevoss.reports.blocks import Block, Cell, Column, Document, Form, Note, Row, Section, Table
from jevoss.reports.figures import METRICS, Json, count, dollars, interval, is_rate, percent, seconds, value
from jevoss.reports.layouts import cases, plots, probes, repeat, run_summary
from jevoss.reports.layouts.common import cell, document, error_bar, main_number, numbers

_SHORT_SLICES = 6
_UNFOLDED_SLICES = 8
_MOST_SLICES = 40


def lay_out(report: Json) -> Document:
    # The terminal gives a probe report's room to its probes.
    baseline_form: Form | None = "full" if "probes" in report else None
    calibration = [*plots.reliability({"": report["reliability"]}), *plots.coverage({"": report})]
    sections = [
        Section("What changes its mind", [*probes.effects(report), *probes.sweeps(report)]),
        cases.findings(report),
        Section("What to do", [*probes.remedies(report)], "What to do"),
        Section("Can its probabilities be trusted?", calibration),
        Section("Scores", [*_scores(report, baseline_form), Note(_latency_and_cost(report))]),
        Section("Where it goes wrong", [_confusions(report), *_slice_tables(report)], only="full"),
        cases.mistakes(report, baseline_form),
    ]
    return document(
        report,
        run_summary.title(report),
        run_summary.sentences(report),
        [*(sections if report["suite"]["decisions"] else []), repeat.section([report])],
        [*probes.checks(report, "probes")],
    )


def _scores(report: Json, only: Form | None) -> Iterator[Block]:
    metrics, rows = report["metrics"], []
    for key, (name, meaning) in METRICS.items():
        if (figure := metrics[key])["value"] is not None:
            rows.append(Row((Cell(name, meaning), cell(figure, is_rate(key)), f"{figure['n']:,}")))
        if key == "accuracy":
            rows += _slice_rows(report)
    columns = [
        Column("Figure", details="Meaning"),
        main_number("Value"),
        Column("Decisions", numeric=True, only="full"),
    ]
    yield Table(columns, rows, [Note("Ranges are 95% intervals.", only="full")], only=only)
    if only and metrics["brier"]["value"] is not None:
        brier, ece = (f"{value(metrics[key], False)} ({interval(metrics[key], False)})" for key in ("brier", "ece"))
        by_chance = value(metrics["ece_if_calibrated"], False)
        yield Note(f"Brier {brier}. ECE {ece}; a calibrated model would show {by_chance}.", only="short")


def _lowest(slices: Json, most: int) -> list[str]:
    """By the upper bound, so that a slice is not chosen merely for being tiny."""
    return sorted(slices, key=lambda name: slices[name]["high"])[:most] if len(slices) > 1 else []


def _slice_rows(report: Json) -> Iterator[Row]:
    """All slices of a trait that has few, and the two worst of one that has many."""
    for trait, slices in report["accuracy_by"].items():
        many = len(slices) > _SHORT_SLICES
        for name in _lowest(slices, 2) if many else slices if len(slices) > 1 else ():
            meaning = f"{f'low {trait} of {len(slices)}' if many else trait}, n = {slices[name]['n']:,}"
            yield Row((Cell(name, meaning), cell(slices[name]), ""), minor=True, only="short")


def _slice_tables(report: Json) -> Iterator[Table]:
    overall = report["metrics"]["accuracy"]["value"]
    for trait, slices in report["accuracy_by"].items():
        rows = [
            Row((name, cell(slices[name]), f"{slices[name]['n']:,}"), error_bar(slices[name], reference=overall))
            for name in sorted(_lowest(slices, _MOST_SLICES), key=lambda name: slices[name]["value"])
        ]
        note = f"The lowest {len(rows)} of {len(slices):,}; the JSON report has all." if len(rows) < len(slices) else ""
        yield Table(
            [Column(trait.capitalize()), *numbers("Accuracy", "Decisions")],
            rows,
            [Note(note)],
            title=f"Accuracy by {trait}",
            folded=len(slices) > _UNFOLDED_SLICES,
            bar_legend="The upright stroke is the accuracy over everything.",
        )


def _confusions(report: Json) -> Table:
    return Table(
        [Column("Question"), Column("Label"), Column("It said"), *numbers("Times")],
        [Row((c["question"], c["gold"], c["answer"], f"{c['count']:,} of {c['of']:,}")) for c in report["confusions"]],
        [Note("Times: out of the cases with that label.")],
        title="Commonest confusions",
    )


def _latency_and_cost(report: Json) -> str:
    latency, cost, parts = report["latency"], report["cost"], []
    if latency["p50"] is not None:
        parts.append(f"Latency for one caller: {_percentiles(latency)} ({count(latency['n'], 'call')}).")
    if (load := latency["under_load"]) and load["p50"] is not None:
        parts.append(f"Latency with {load['concurrency']} in flight: {_percentiles(load)}.")
    if cost["total"]:
        cached = f"; {percent(cost['cached_share'])} of input came from cache" if cost["cached_share"] else ""
        parts.append(f"Cost: {dollars(cost['total'])}, or {dollars(cost['per_1000'])} per 1,000 decisions{cached}.")
    else:
        parts.append(f"Cost: {dollars(cost['total'])}.")
    return " ".join(parts)


def _percentiles(latency: Json) -> str:
    return f"p50 {seconds(latency['p50'])}" + ("" if latency["p95"] is None else f", p95 {seconds(latency['p95'])}")
