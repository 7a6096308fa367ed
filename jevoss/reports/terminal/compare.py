"""A comparison in 80 columns: sentences, one scorecard, routing, and the sharpest disagreements."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from jevoss.errors import brief
from jevoss.reports import changes
from jevoss.reports.figures import ABSENT, METRICS, dollars, interval, is_rate, number, seconds, value
from jevoss.reports.kinds import Json
from jevoss.reports.sections.compare import ROUND_THRESHOLDS
from jevoss.reports.terminal import screen
from jevoss.reports.terminal.screen import EXAMPLES, indented, safe
from jevoss.reports.words import Sentence
from jevoss.reports.words import compare as words

_COLUMNS = 5
_ROUTES = 4
_ORDERS = {"cost": "it costs less", "latency": "it is faster", "order": "it was named first"}


def parts(report: Json) -> Iterator[RenderableType]:
    yield from (safe(words.title(report), "bold"), "")
    errors = [error for target in report["targets"] for error in target["errors"][:1]]
    yield from screen.warnings(report | {"errors": errors})
    verdict, *details = map(screen.sentence, words.opening(report))
    yield verdict
    if details:
        yield ""
    yield from details
    if not report["scorecard"]["decisions"]:
        return
    size = len(report["targets"])
    for start in range(0, size, _COLUMNS):
        yield from ("", _scorecard(report, range(start, min(start + _COLUMNS, size))))
    yield safe(_legend(report), "dim")
    yield from _routes(report["routes"])
    yield from _disagreements(report)


def _scorecard(report: Json, shown: range) -> Table:
    """Two targets leave room for their difference. With more, a mark says who is beaten."""
    names, card = words.names(report), report["scorecard"]
    pair = report["pairs"][0] if len(names) == 2 else None
    grid = screen.table("Figure", *(f">{names[at]}{'' if pair else ' '}" for at in shown))
    for column in grid.columns[1:]:
        column.max_width = 10 if pair else 62 // len(shown) - 2
    if pair:
        for heading in ("Gap", "95% interval"):
            grid.add_column(heading, justify="right", no_wrap=True)
        grid.add_column("Better", overflow="fold", max_width=10)
    grid.columns[0].no_wrap = True

    def add(label: str, key: str, row: Json | None = None) -> None:
        figures, rate = [card["figures"][key][at] for at in shown], is_rate(key)
        if key != "accuracy" and not (row and row["probe"]) and all(own["value"] is None for own in figures):
            return
        cells = [safe(value(own, rate)) for own in figures]
        if pair is None:
            best = words.best(report, row) if row else set()
            for cell, at in zip(cells, shown, strict=True):
                cell.append("*" if names[at] in best else " ")
                cell.stylize("bold green" if names[at] in best else "")
        elif key != "majority_baseline":
            gap = pair["differences"][key]
            cells += [safe(value(gap, rate, signed=True)), safe(interval(gap, rate, signed=True))]
            cells.append(_better(pair["differences"][row["headline"]]) if row else safe(""))
        grid.add_row(safe(label, "bold" if row else "dim"), *cells)

    for row in card["rows"]:
        key, probe = row["key"], row["probe"]
        if probe and all(own["verdict"] == "skipped" for own in words.probe_of(report, probe)):
            continue
        add(brief(probe, 15) if probe else METRICS[key][0], key, row)
        if key == "accuracy":
            add("  majority", "majority_baseline")
            add("  when sure", "accuracy_when_sure")
            add("  share sure", "share_sure")
        elif probe and words.costs_accuracy(report, probe):
            add("  accuracy lost", f"{probe}.accuracy_drop")
    targets, pad = [report["targets"][at] for at in shown], "" if pair else " "
    for name in ("p50", "p95"):
        if name == "p50" or any(own["latency"][name] is not None for own in targets):
            grid.add_row(safe(f"Latency {name}", "bold"), *(seconds(own["latency"][name]) + pad for own in targets))
    grid.add_row(safe("Cost per 1,000", "bold"), *(_cost(own["cost"]["per_1000"]) + pad for own in targets))
    return grid


def _cost(amount: float | None) -> str:
    return dollars(amount).replace("under ", "<")


def _better(headline: Json) -> Text:
    if headline["better"]:
        return safe(headline["better"], "bold green")
    return safe(ABSENT if headline["value"] is None else "see above" if "withheld" in headline else "can't tell", "dim")


def _legend(report: Json) -> str:
    names, tests = words.names(report), report["settings"]["tests"]
    allowing = f"allowing for all {tests} tests" if tests > 1 else "by a paired test"
    text = f"* Beats another, {allowing}, and is beaten by none. --json has each difference and its interval."
    if len(names) == 2:
        text = f"Gap: {names[1]} minus {names[0]}, rates in points. "
        text += f"Better: named only where chance is ruled out, {allowing}."
    text += f" Majority: always the commonest label. Sure: {report['settings']['sure']:g} or above."
    if any(row["probe"] for row in report["scorecard"]["rows"]):
        text += " A probe's row is the share of answers that it moved, and is won only on what exceeds noise."
        return f"{text} For those, Brier and ECE, lower is better."
    return f"{text} For Brier and ECE, lower is better."


def _routes(routes: list[Json]) -> Iterator[RenderableType]:
    usable = [route for route in routes if not route["reason"]]
    if not usable:
        yield from ("", screen.sentence(words.no_routing(routes)))
        return
    grid = screen.table("Ask", ">Accuracy", ">95% interval", ">Passed on", ">Latency", ">Per 1,000")
    grid.columns[0].max_width = 21

    def add(label: str, own: Json, passed: float | None = None, style: str = "") -> None:
        accuracy = own["accuracy"] if isinstance(own["accuracy"], dict) else {"value": own["accuracy"]}
        cells = (
            value(accuracy),
            interval(accuracy) if "low" in accuracy else "",
            "" if passed is None else number(passed),
        )
        grid.add_row(safe(label), *cells, seconds(own["latency"]), _cost(own["cost_per_1000"]), style=style)

    first, sure = usable[0], usable[0]["threshold"]
    if len(routes) == 1:
        heading = f"ask {first['cheap']} ({_ORDERS[first['ordered_by']]}), then {first['dear']} when unsure."
        heading += " `jevoss serve` does that with --fallback and --sure."
        add(f"{first['cheap']} alone", first["cheap_alone"])
        for point in _steps(first):
            if point["threshold"] == sure:
                add(f"both, below {sure:g}", first, point["share_passed_on"], "bold")
            else:
                add(f"both, below {point['threshold']:.4g}", point, point["share_passed_on"])
        add(f"{first['dear']} alone", first["dear_alone"])
    else:
        best = sorted(usable, key=_promise, reverse=True)[:_ROUTES]
        some = f" The best {len(best)} of {len(usable)} routes:" if len(best) < len(usable) else ""
        heading = f"ask the cheaper first, and the other when it is below {sure:g}.{some}"
        for route in best:
            add(f"{route['cheap']}, then {route['dear']}", route, route["share_passed_on"]["value"])
    yield from ("", screen.sentence(Sentence("Routing:", heading)), grid)


def _promise(route: Json) -> tuple[bool, float]:
    """A route that passes on nothing, or everything, is only one of its targets."""
    return 0 < route["share_passed_on"]["value"] < 1, route["accuracy"]["value"] or 0


def _steps(route: Json) -> list[Json]:
    """The curve at --sure, and near a few round thresholds where it differs from its neighbours and its ends."""
    curve = route["curve"]
    at_sure = next(point for point in curve if point["threshold"] == route["threshold"])
    chosen = {at_sure["share_passed_on"]: at_sure}
    for mark in ROUND_THRESHOLDS:
        point = next(point for point in curve if point["threshold"] >= mark)
        if 0 < point["share_passed_on"] < 1:
            chosen.setdefault(point["share_passed_on"], point)
    return sorted(chosen.values(), key=lambda point: point["threshold"])


def _disagreements(report: Json) -> Iterator[RenderableType]:
    by_item: dict[str, Json] = {}
    for case in report["disagreements"]:
        by_item.setdefault(case["item"], case)
    cases = list(by_item.values())[:EXAMPLES]
    if not cases:
        return
    share = f" ({value(report['pairs'][0]['disagreement'])} of answers differ)" if len(report["pairs"]) == 1 else ""
    yield from ("", Text.assemble(safe("Where they disagree most", "bold"), share))
    for case in cases:
        said = ", ".join(map(_said, case["answers"]))
        gold = "" if case["gold"] is None else f"; the label is {brief(case['gold'], 40)}"
        yield screen.sentence(Sentence(f"{brief(case['item'], 40)},", f"{brief(case['question'], 40)}: {said}{gold}"))
        if case["state"]:
            yield indented(safe(f'"{brief(changes.flat(case["state"]), 150)}"', "dim"))


def _said(own: Json) -> str:
    if own["answer"] is None:
        return f"{own['target']} failed"
    return f"{own['target']} said {changes.answer(brief(own['answer'], 40), own['probability'])}"
