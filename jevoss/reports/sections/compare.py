"""The sections of a comparison."""

from collections.abc import Iterator

from jevoss.reports.figures import ABSENT, METRICS, count, dollars, is_rate, number, seconds, value
from jevoss.reports.kinds import Json
from jevoss.reports.outline import Bar, Block, Cell, Code, Grid, Plot, Point, Row, Section, Series, cell
from jevoss.reports.sections import repeat
from jevoss.reports.sections.plots import coverage, point, reliability
from jevoss.reports.words import Sentence, Tone
from jevoss.reports.words import compare as words
from jevoss.runs.command import shell_line
from jevoss.target import DEFAULT_SURE
from jevoss.targets.config import NAME

_MOST_PLOTS = 4
# The thresholds of a route that get a row.
ROUND_THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)
_MOVED = {"flip": "answers changed by", "hijack": "answers steered by", "sure": "answers still sure after"}


def sections(report: Json) -> list[Section]:
    last = repeat.section(report["targets"], list(_command(report)))
    if not report["scorecard"]["decisions"]:
        return [last]
    runs = {run["target"]["name"]: run for run in report["targets"]}
    trust = [*reliability({name: run["reliability"] for name, run in runs.items()}), *coverage(runs)]
    return [
        Section("Scorecard", [_scorecard(report)]),
        Section("Paired differences", [_differences(report, pair) for pair in report["pairs"]]),
        Section("Using two together", list(_routing(report["routes"]))),
        Section("Can their probabilities be trusted?", trust),
        last,
    ]


def _lines(report: Json) -> Iterator[tuple[Cell, str, Json | None]]:
    """Each figure to show: its name, its key, and its row of the scorecard unless it is a part of the one above."""
    figures = report["scorecard"]["figures"]
    for row in report["scorecard"]["rows"]:
        key, name = row["key"], row["probe"]
        if all(own["value"] is None for own in figures[key]):
            continue
        if name:
            probe = words.probe_of(report, name)[0]
            yield Cell(name, f"{_MOVED[probe['event']]} {probe['change']}"), key, row
            if words.costs_accuracy(report, name):
                yield Cell("accuracy lost"), f"{name}.accuracy_drop", None
        else:
            yield Cell(*METRICS[key]), key, row
        for part in ("majority_baseline", "share_sure", "accuracy_when_sure") if key == "accuracy" else ():
            if any(own["value"] is not None for own in figures[part]):
                yield Cell(METRICS[part][0].lower()), part, None


def _scorecard(report: Json) -> Grid:
    names, card, rows = words.names(report), report["scorecard"], []
    for label, key, row in _lines(report):
        best = words.best(report, row) if row else set()
        cells = [
            cell(own, is_rate(key))._replace(tone="good" if name in best else None)
            for name, own in zip(names, card["figures"][key], strict=True)
        ]
        rows.append(Row((label, *cells), minor=row is None))
    for key in ("p50", "p95"):
        if any(times := [run["latency"][key] for run in report["targets"]]):
            rows.append(Row((Cell(f"Latency {key}", "for one caller"), *map(seconds, times))))
    costs = (dollars(run["cost"]["per_1000"]) for run in report["targets"])
    rows.append(Row((Cell("Cost", "per 1,000 decisions"), *costs)))
    return Grid(
        ("Figure", *(f">{name}" for name in names)),
        rows,
        f"On the {count(card['decisions'], 'decision')} that all were asked, with 95% intervals. A figure in bold "
        f"beats another and is beaten by none. Sure is {report['settings']['sure']:g} or above. "
        "For Brier, ECE and the probes, lower is better.",
    )


def _differences(report: Json, pair: Json) -> Grid:
    rows, figures = [], pair["differences"]
    for label, key, row in _lines(report):
        gap = figures.get(key)
        if gap is None or gap["value"] is None or key == "majority_baseline":
            continue
        judged = figures[row["headline"]] if row else gap
        tone: Tone = "plain" if not judged["better"] else "good" if judged["better"] == pair["b"] else "bad"
        unnamed = "" if row is None else "no winner" if "withheld" in judged else "can't tell"
        better = Cell(judged["better"], tone="plain") if judged["better"] else unnamed
        # Brier and ECE are not in points, so they have no place on that axis.
        bar = Bar(gap, tone, 0) if is_rate(key) else None
        rows.append(Row((label.text, cell(gap, is_rate(key), signed=True), better), bar, row is None))
    tests = report["settings"]["tests"]
    allowing = f", allowing for all {tests} tests" if tests > 1 else ""
    return Grid(
        ("Figure", ">Difference", "Better"),
        rows,
        f"Rates are in points, with 95% intervals. The better one is named only where chance is ruled out{allowing}. "
        "A probe is won only on what exceeds noise. "
        f"They answer differently on {value(pair['disagreement'])} of {count(pair['decisions'], 'decision')}: "
        f"{pair['a']} alone is right on {pair['only_a_right']:,}, and {pair['b']} alone on {pair['only_b_right']:,}.",
        f"Green favours {pair['b']}, and red {pair['a']}.",
        f"{pair['b']} minus {pair['a']}",
        folded=len(report["pairs"]) > 1,
        signed=True,
    )


def _routing(routes: list[Json]) -> Iterator[Block]:
    usable = [route for route in routes if not route["reason"]]
    if not usable:
        yield words.no_routing(routes)
        return
    yield Sentence("", "Ask the cheaper one first, and the other only when the first is unsure, as --fallback does.")
    if len(usable) == 1:
        rows = list(_steps(usable[0]))
    else:
        usable.sort(key=lambda route: -(route["accuracy"]["value"] or 0))
        rows = [_at_threshold(f"{route['cheap']}, then {route['dear']}", route) for route in usable]
    yield from (_curve(route) for route in usable[:_MOST_PLOTS] if route["accuracy"]["value"] is not None)
    yield Grid(
        ("Ask", ">Accuracy", ">Passed on", ">Latency", ">Per 1,000"),
        rows,
        f"Your threshold is {usable[0]['threshold']:g}. Passed on: the requests that go to both. Latency is the mean.",
    )


def _expense(own: Json) -> tuple[str, str]:
    return seconds(own["latency"]), dollars(own["cost_per_1000"])


def _at_threshold(name: Cell | str, route: Json) -> Row:
    return Row((name, cell(route["accuracy"]), value(route["share_passed_on"]), *_expense(route)))


def _steps(route: Json) -> Iterator[Row]:
    def alone(which: str) -> Row:
        own = route[f"{which}_alone"]
        return Row((f"{route[which]} alone", cell(own["accuracy"]), "", *_expense(own)))

    yield alone("cheap")
    for step in route["curve"]:
        name, passed = f"both, below {step['threshold']:g}", step["share_passed_on"]
        if step["threshold"] == route["threshold"]:
            yield _at_threshold(Cell(name, "your threshold"), route)
        elif step["threshold"] in ROUND_THRESHOLDS and 0 < passed < 1:
            accuracy = ABSENT if step["accuracy"] is None else number(step["accuracy"])
            yield Row((name, accuracy, number(passed), *_expense(step)))
    yield alone("dear")


def _curve(route: Json) -> Plot:
    steps = [
        Point(s["share_passed_on"], s["accuracy"], f"Below {s['threshold']:.3g}: {number(s['accuracy'])} right")
        for s in route["curve"]
    ]
    own, dear = f"Your threshold, {route['threshold']:g}", route["dear_alone"]["accuracy"]["value"]
    return Plot(
        f"{route['cheap']}, then {route['dear']}",
        f"Share of requests passed on to {route['dear']}",
        "Accuracy",
        [
            Series("Every threshold", steps, "line"),
            Series(own, [point(route["share_passed_on"]["value"], route["accuracy"], own)], "dots"),
            Series(f"{route['dear']} alone", [Point(0, dear), Point(1, dear)], "guide"),
        ],
        from_zero=False,
    )


def _command(report: Json) -> Iterator[Block]:
    sides = []
    for run in report["targets"]:
        name, path = run["target"]["name"], run["run"] or run["suite"]["name"]
        # A name such as host:port cannot stand before the =, and is what the run calls itself anyway.
        sides.append(f"{name}={path}" if NAME.fullmatch(name) else path)
    sure = report["settings"]["sure"]
    yield Sentence("", "This compares the saved runs again, with no network:")
    yield Code(shell_line("jevoss", "compare", *sides, *(() if sure == DEFAULT_SURE else ("--sure", sure))))
