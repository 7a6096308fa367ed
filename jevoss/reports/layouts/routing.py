"""The blocks about asking a cheap target first, and an expensive one only when the first is unsure."""

from collections.abc import Iterator

from msgspec.structs import replace

from jevoss.backends import FUNCTION_BACKEND
from jevoss.reports.blocks import Block, Cell, Column, Form, Note, Plot, Point, Row, Sentence, Series, Table
from jevoss.reports.figures import dollars, number, seconds
from jevoss.reports.layouts import plots
from jevoss.reports.layouts.common import cell, main_number, numbers
from jevoss.results.compare import CompareResult, Expense, PairResult, Route, RouteFigures, WithoutRouting

_BEST_ROUTES = 4
_ROUND_THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)
_WHY_FIRST = {"cost": "it costs less", "latency": "it is faster", "order": "it was named first"}


def applicable(result: CompareResult) -> list[Route]:
    """`--fallback` sends one request to two models, so it cannot join two wordings, a policy or one model twice."""
    runs = {run.target.name: run for run in result.targets}

    def applies(pair: PairResult) -> bool:
        a, b = runs[pair.a], runs[pair.b]
        # Only their names tell two functions, or two decisions files, apart.
        is_known = a.run and b.run and a.target.backend != FUNCTION_BACKEND
        one_model = is_known and replace(a.target, name=b.target.name) == b.target
        # Without labels, nothing shows what a route gains.
        is_unjudged = a.log and not a.suite.labelled
        return not (is_unjudged or pair.question_changes or a.policy or b.policy or one_model)

    return [route for route, pair in zip(result.routes, result.pairs, strict=True) if applies(pair)]


def blocks(routes: list[Route]) -> Iterator[Block]:
    if not routes:
        return
    usable = [(route, route.figures) for route in routes if route.figures]
    usable.sort(key=lambda entry: _rank(entry[1]), reverse=True)
    if not usable:
        yield Sentence("No routing:", f"{routes[0].reason}.")
        return
    first, sure = usable[0][0], routes[0].threshold
    if len(routes) == 1:
        advice = f"ask {first.cheap} ({_WHY_FIRST[first.ordered_by]}), then {first.expensive} when the first is unsure."
        advice += " `jevoss serve` does that with --fallback and --sure."
        rows = [*_steps(*usable[0])]
    else:
        advice = f"ask the cheaper first, and the other when it is below {sure:g}."
        rows = [
            _at_threshold(f"{route.cheap}, then {route.expensive}", figures, None if index < _BEST_ROUTES else "full")
            for index, (route, figures) in enumerate(usable)
        ]
    yield Sentence("Routing:", advice)
    yield from (_curve(*entry) for entry in usable[:_BEST_ROUTES] if entry[1].accuracy.value is not None)
    notes = [
        Note(f"The best {_BEST_ROUTES} of {len(usable)} routes." if len(usable) > _BEST_ROUTES else "", only="short"),
        Note(f"Your threshold is {sure:g}. Passed on: the requests that go to both. Latency is the mean.", only="full"),
    ]
    yield Table([Column("Ask"), main_number("Accuracy"), *numbers("Passed on", "Latency", "Per 1,000")], rows, notes)


def cost(amount: float | None) -> str:
    """Narrow enough for a table."""
    return dollars(amount).replace("under ", "<")


def _rank(figures: RouteFigures) -> tuple[bool, float]:
    """A route that passes on nothing, or everything, is only one of its targets."""
    return 0 < figures.share_passed_on.value < 1, figures.accuracy.value or 0


def _expense(expense: Expense) -> tuple[str, str]:
    return seconds(expense.latency), cost(expense.cost_per_1000)


def _at_threshold(name: Cell | str, figures: RouteFigures, only: Form | None = None, highlighted: bool = False) -> Row:
    cells = (name, cell(figures.accuracy), number(figures.share_passed_on.value), *_expense(figures.expense))
    return Row(cells, highlighted=highlighted, only=only)


def _alone(name: str, figures: WithoutRouting) -> Row:
    return Row((f"{name} alone", cell(figures.accuracy), "", *_expense(figures.expense)))


def _steps(route: Route, figures: RouteFigures) -> Iterator[Row]:
    """The curve at --sure, and near a few round thresholds where it differs from its neighbours and its ends."""
    curve = figures.curve
    at_sure = next(step for step in curve if step.threshold == route.threshold)
    by_share = {at_sure.share_passed_on: at_sure}
    for threshold in _ROUND_THRESHOLDS:
        step = next(step for step in curve if step.threshold >= threshold)
        if 0 < step.share_passed_on < 1:
            by_share.setdefault(step.share_passed_on, step)
    yield _alone(route.cheap, figures.cheap_alone)
    for step in sorted(by_share.values(), key=lambda step: step.threshold):
        name = f"both, below {step.threshold:{'g' if step is at_sure else '.4g'}}"
        if step is at_sure:
            yield _at_threshold(Cell(name, "your threshold"), figures, highlighted=True)
        else:
            yield Row((name, number(step.accuracy), number(step.share_passed_on), *_expense(step.expense)))
    yield _alone(route.expensive, figures.expensive_alone)


def _curve(route: Route, figures: RouteFigures) -> Plot:
    steps = [
        Point(s.share_passed_on, s.accuracy, f"Below {s.threshold:.3g}: {number(s.accuracy)} right")
        for s in figures.curve
        if s.accuracy is not None
    ]
    name = f"Your threshold, {route.threshold:g}"
    return Plot(
        f"{route.cheap}, then {route.expensive}",
        f"Share of requests passed on to {route.expensive}",
        "Accuracy",
        [
            Series("Every threshold", steps, "line"),
            *plots.threshold(name, figures.share_passed_on, figures.accuracy),
            *plots.level(f"{route.expensive} alone", figures.expensive_alone.accuracy.value),
        ],
        from_zero=False,
    )
