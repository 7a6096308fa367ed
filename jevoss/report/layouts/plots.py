"""The plots that several commands share. Each function yields none when there is nothing to draw."""

from collections.abc import Iterator, Mapping, Sequence

from jevoss.report.blocks import Bars, Cell, Plot, Point, Series
from jevoss.report.figures import about, interval, number, percent
from jevoss.report.layouts import error_bar
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.run import RunResult
from jevoss.results.run_parts import CoveragePoint, ReliabilityBin


def point(x: float, figure: Estimate, name: str) -> Point:
    tooltip = f"{name}: {number(figure.value)} ({interval(figure)}), n = {figure.n:,}"
    return Point(x, figure.value, tooltip, figure.low, figure.high)


def level(name: str, y: float | None) -> list[Series]:
    return [] if y is None else [Series(name, [Point(0, y), Point(1, y)], "guide")]


def bars(title: str, figures: Mapping[str, Figure], reference: float | None = None, note: str = "") -> Bars:
    drawn = {name: bar for name, figure in figures.items() if (bar := error_bar(figure, reference=reference))}
    return Bars(title, [(Cell(name, about(figures[name])), bar) for name, bar in drawn.items()], note)


def reliability(diagrams: dict[str, list[ReliabilityBin]], title: str = "Reliability") -> Iterator[Plot]:
    series = [
        Series(name, [point(b.probability, b.accuracy, f"Said {b.low:g} to {b.high:g}") for b in bins])
        for name, bins in diagrams.items()
        if bins
    ]
    if series:
        yield Plot(
            title,
            "Probability that it gave to its answer",
            "How often it was right",
            [*series, Series("Perfectly calibrated", [Point(0, 0), Point(1, 1)], "guide")],
            "A dot under the dashed line is overconfident. Vertical lines are 95% intervals.",
        )


def coverage(runs: dict[str, RunResult]) -> Iterator[Plot]:
    """The curve of each named run. A single one has its threshold marked."""
    series = [line for name, run in runs.items() for line in curve(name, run.coverage_curve)]
    if len(series) == len(runs) == 1:
        (run,) = runs.values()
        metrics, name = run.metrics, f"Your threshold, {run.settings.sure:g}"
        series += threshold(name, metrics.share_sure, metrics.accuracy_when_sure)
    return coverage_plot(series)


def curve(name: str, steps: Sequence[CoveragePoint]) -> list[Series]:
    points = [
        Point(step.coverage, step.accuracy, f"From {step.threshold:.3g}: {percent(step.accuracy, 1)} right")
        for step in steps
    ]
    return [Series(name, points, "line")] if points else []


def threshold(name: str, share: Figure, accuracy: Figure) -> list[Series]:
    if share.value is None or accuracy.value is None:
        return []
    return [Series(name, [point(share.value, accuracy, name)], "dots")]


def coverage_plot(series: list[Series], *guides: Series) -> Iterator[Plot]:
    if series:
        yield Plot(
            "Accuracy against coverage",
            "Share of answers acted on, surest first",
            "How often those were right",
            [*series, *guides],
            "A higher threshold moves you left. If the line falls, surer answers are more often right.",
            from_zero=False,
        )
