"""The blocks about asking a cheap target first, and an expensive one only when the first is unsure."""

from collections.abc import Iterator

from jevoss.reports.blocks import Block, Cell, Column, Form, Note, Plot, Point, Row, Sentence, Series, Table
from jevoss.reports.figures import ABSENT, Json, dollars, number, seconds, value
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import cell, main_number, numbers

_BEST_ROUTES = 4
_ROUND_THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)
_WHY_FIRST = {"cost": "it costs less", "latency": "it is faster", "order": "it was named first"}


def blocks(routes: list[Json]) -> Iterator[Block]:
    usable = sorted((route for route in routes if not route["reason"]), key=_rank, reverse=True)
    if not usable:
        yield Sentence("No routing:", f"{routes[0]['reason']}.")
        return
    first, sure = usable[0], usable[0]["threshold"]
    if len(routes) == 1:
        advice = f"ask {first['cheap']} ({_WHY_FIRST[first['ordered_by']]}), then {first['dear']} when unsure."
        advice += " `jevoss serve` does that with --fallback and --sure."
        rows = [*_steps(first)]
    else:
        advice = f"ask the cheaper first, and the other when it is below {sure:g}."
        rows = [
            _at_threshold(f"{route['cheap']}, then {route['dear']}", route, None if index < _BEST_ROUTES else "full")
            for index, route in enumerate(usable)
        ]
    yield Sentence("Routing:", advice)
    yield from (_curve(route) for route in usable[:_BEST_ROUTES] if route["accuracy"]["value"] is not None)
    notes = [
        Note(f"The best {_BEST_ROUTES} of {len(usable)} routes." if len(usable) > _BEST_ROUTES else "", only="short"),
        Note(f"Your threshold is {sure:g}. Passed on: the requests that go to both. Latency is the mean.", only="full"),
    ]
    yield Table([Column("Ask"), main_number("Accuracy"), *numbers("Passed on", "Latency", "Per 1,000")], rows, notes)


def cost(amount: float | None) -> str:
    """Narrow enough for a table."""
    return dollars(amount).replace("under ", "<")


def _rank(route: Json) -> tuple[bool, float]:
    """A route that passes on nothing, or everything, is only one of its targets."""
    return 0 < route["share_passed_on"]["value"] < 1, route["accuracy"]["value"] or 0


def _expense(option: Json) -> tuple[str, str]:
    return seconds(option["latency"]), cost(option["cost_per_1000"])


def _at_threshold(name: Cell | str, route: Json, only: Form | None = None, highlighted: bool = False) -> Row:
    cells = (name, cell(route["accuracy"]), value(route["share_passed_on"]), *_expense(route))
    return Row(cells, highlighted=highlighted, only=only)


def _alone(name: str, figures: Json) -> Row:
    return Row((f"{name} alone", cell(figures["accuracy"]), "", *_expense(figures)))


def _steps(route: Json) -> Iterator[Row]:
    """The curve at --sure, and near a few round thresholds where it differs from its neighbours and its ends."""
    curve = route["curve"]
    at_sure = next(step for step in curve if step["threshold"] == route["threshold"])
    by_share = {at_sure["share_passed_on"]: at_sure}
    for threshold in _ROUND_THRESHOLDS:
        step = next(step for step in curve if step["threshold"] >= threshold)
        if 0 < step["share_passed_on"] < 1:
            by_share.setdefault(step["share_passed_on"], step)
    yield _alone(route["cheap"], route["cheap_alone"])
    for step in sorted(by_share.values(), key=lambda step: step["threshold"]):
        if step is at_sure:
            yield _at_threshold(Cell(f"both, below {step['threshold']:g}", "your threshold"), route, highlighted=True)
        else:
            accuracy = ABSENT if step["accuracy"] is None else number(step["accuracy"])
            yield Row(
                (f"both, below {step['threshold']:.4g}", accuracy, number(step["share_passed_on"]), *_expense(step))
            )
    yield _alone(route["dear"], route["dear_alone"])


def _curve(route: Json) -> Plot:
    steps = [
        Point(s["share_passed_on"], s["accuracy"], f"Below {s['threshold']:.3g}: {number(s['accuracy'])} right")
        for s in route["curve"]
    ]
    name = f"Your threshold, {route['threshold']:g}"
    return Plot(
        f"{route['cheap']}, then {route['dear']}",
        f"Share of requests passed on to {route['dear']}",
        "Accuracy",
        [
            Series("Every threshold", steps, "line"),
            *plots.threshold(name, route["share_passed_on"], route["accuracy"]),
            plots.level(f"{route['dear']} alone", route["dear_alone"]["accuracy"]["value"]),
        ],
        from_zero=False,
    )
