"""The layout of `compare`."""

from collections.abc import Iterator

from jevoss.reports.blocks import Block, Cell, Code, Column, Document, Note, Row, Section, Sentence, Table, Tone
from jevoss.reports.figures import ABSENT, METRICS, Json, count, is_rate, seconds, value
from jevoss.reports.layouts import cases, compare_summary, plots, probes, repeat, routing
from jevoss.reports.layouts.common import INTERVAL, cell, document, error_bar, numbers
from jevoss.reports.layouts.compare_summary import names, probe_results, wins
from jevoss.runs.command import shell_line
from jevoss.target import DEFAULT_SURE
from jevoss.targets.config import NAME

_ACCURACY_PARTS = {"majority_baseline": "majority", "accuracy_when_sure": "when sure", "share_sure": "share sure"}
_EVENTS = {"flip": "answers changed by", "hijack": "answers steered by", "sure": "answers still sure after"}


def lay_out(report: Json) -> Document:
    runs = {run["target"]["name"]: run for run in report["targets"]}
    calibration = [*plots.reliability({name: run["reliability"] for name, run in runs.items()}), *plots.coverage(runs)]
    sections = []
    if report["scorecard"]["decisions"]:
        sections = [
            Section("Scorecard", [_scorecard(report)]),
            Section("Paired differences", [_differences(report, pair) for pair in report["pairs"]], only="full"),
            Section("Using two together", [*routing.blocks(report["routes"])]),
            Section("Can their probabilities be trusted?", calibration),
            cases.disagreements(report),
        ]
    sections.append(repeat.section(report["targets"], _command(report)))
    checks = [check for name, run in runs.items() for check in probes.checks(run, f"probes.{name}")]
    return document(report, compare_summary.title(report), compare_summary.sentences(report), sections, checks)


def _figures(report: Json) -> Iterator[tuple[Cell, str, Json | None]]:
    """Each figure to show: its name, its key, and its row of the scorecard unless it is a part of the one above."""
    figures = report["scorecard"]["figures"]

    def measured(key: str) -> bool:
        return any(figure["value"] is not None for figure in figures[key])

    for row in report["scorecard"]["rows"]:
        key, name = row["key"], row["probe"]
        if key == "accuracy":
            yield Cell(*METRICS[key]), key, row
            yield from ((Cell(label), part, None) for part, label in _ACCURACY_PARTS.items() if measured(part))
        elif not name:
            if measured(key):
                yield Cell(*METRICS[key]), key, row
        elif any(probe["verdict"] != "skipped" for probe in probe_results(report, name)):
            probe = probe_results(report, name)[0]
            yield Cell(name, f"{_EVENTS[probe['event']]} {probe['change']}"), key, row
            if any(drop.get("low", 0) > 0 for drop in figures[f"{name}.accuracy_drop"]):
                yield Cell("accuracy lost"), f"{name}.accuracy_drop", None


def _gap(pair: Json, key: str, row: Json | None) -> tuple[Cell | str, Cell | str]:
    """A pair's difference on a figure, and the better of the two."""
    if key == "majority_baseline":
        return "", ""
    gap = cell(pair["differences"][key], is_rate(key), signed=True)
    if row is None:
        return gap, ""
    test = pair["differences"][row["headline"]]
    if test["better"]:
        return gap, Cell(test["better"], tone="plain")
    return gap, ABSENT if test["value"] is None else "no winner" if "withheld" in test else "can't tell"


def _scorecard(report: Json) -> Table:
    """With two targets, the terminal has room for their difference. With more, a star marks the best."""
    targets, runs, rows = names(report), report["targets"], []
    pair = report["pairs"][0] if len(targets) == 2 else None
    width = 10 if pair else 62 // min(len(targets), 5) - 2
    columns = [Column("Figure"), *(Column(name, numeric=True, starred=not pair, width=width) for name in targets)]
    if pair:
        columns += [
            Column("Gap", numeric=True, details=INTERVAL, only="short"),
            Column("Better", width=10, only="short"),
        ]
    for label, key, row in _figures(report):
        results = wins(report, row) if row else []
        best = {winner for winner, _ in results} - {loser for _, loser in results}
        cells = [
            cell(figure, is_rate(key), tone="good" if name in best else None)
            for name, figure in zip(targets, report["scorecard"]["figures"][key], strict=True)
        ]
        rows.append(Row((label, *cells, *(_gap(pair, key, row) if pair else ())), minor=row is None))
    no_gap = ("", "") if pair else ()
    for key in ("p50", "p95"):
        if any(times := [run["latency"][key] for run in runs]):
            rows.append(Row((Cell(f"Latency {key}", "for one caller"), *map(seconds, times), *no_gap)))
    costs = (routing.cost(run["cost"]["per_1000"]) for run in runs)
    rows.append(Row((Cell("Cost per 1,000", "decisions"), *costs, *no_gap)))
    return Table(columns, rows, [*_legend(report)])


def _legend(report: Json) -> Iterator[Note]:
    targets, test = names(report), _test(report)
    if len(targets) == 2:
        text = f"Gap: {targets[1]} minus {targets[0]}, rates in points. "
        text += f"Better: named only where chance is ruled out, {test}."
    else:
        text = f"* Beats another, {test}, and is beaten by none. --json has each difference and its interval."
    yield Note(text, only="short")
    yield Note(
        f"On the {count(report['scorecard']['decisions'], 'decision')} that all were asked, with 95% intervals. "
        "A figure in bold beats another and is beaten by none.",
        only="full",
    )
    yield Note(f"Majority: always the commonest label. Sure: {report['settings']['sure']:g} or above.")
    if any(row["probe"] for row in report["scorecard"]["rows"]):
        yield Note("A probe's row is the share of answers that it moved, and is won only on what exceeds noise.")
        yield Note("For those, Brier and ECE, lower is better.")
    else:
        yield Note("For Brier and ECE, lower is better.")


def _test(report: Json) -> str:
    tests = report["settings"]["tests"]
    return f"allowing for all {tests} tests" if tests > 1 else "by a paired test"


def _differences(report: Json, pair: Json) -> Table:
    a, b, rows = pair["a"], pair["b"], []
    for label, key, row in _figures(report):
        if key != "majority_baseline" and (gap := pair["differences"][key])["value"] is not None:
            better = row and pair["differences"][row["headline"]]["better"]
            tone: Tone = "plain" if not better else "good" if better == b else "bad"
            # Brier and ECE are not in points, so they have no place on that axis.
            bar = error_bar(gap, tone, 0) if is_rate(key) else None
            rows.append(Row((label.text, *_gap(pair, key, row)), bar, minor=row is None))
    note = (
        f"Rates are in points, with 95% intervals. The better one is named only where chance is ruled out, "
        f"{_test(report)}. They answer differently on {value(pair['disagreement'])} of "
        f"{count(pair['decisions'], 'decision')}: "
        f"{a} alone is right on {pair['only_a_right']:,}, and {b} alone on {pair['only_b_right']:,}."
    )
    return Table(
        [Column("Figure"), *numbers("Difference"), Column("Better")],
        rows,
        [Note(note)],
        title=f"{b} minus {a}",
        folded=len(report["pairs"]) > 1,
        bar_legend=f"Green favours {b}, and red {a}.",
        signed_bars=True,
    )


def _command(report: Json) -> list[Block]:
    sides = []
    for run in report["targets"]:
        name, path = run["target"]["name"], run["run"] or run["suite"]["name"]
        # A name such as host:port cannot stand before the =, and is what the run calls itself anyway.
        sides.append(f"{name}={path}" if NAME.fullmatch(name) else path)
    sure = report["settings"]["sure"]
    command = shell_line("jevoss", "compare", *sides, *(() if sure == DEFAULT_SURE else ("--sure", sure)))
    return [Sentence("", "This compares the saved runs again, with no network:"), Code([command])]
