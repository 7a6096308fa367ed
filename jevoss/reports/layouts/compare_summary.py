"""The sentences that open a comparison."""

from jevoss.analysis.evaluation.warnings import MOST_FAILED
from jevoss.reports.blocks import Sentence
from jevoss.reports.figures import Json, about, count, dollars, interval, listed, number, percent, seconds
from jevoss.variants import REPEAT

_SCORES = {"accuracy": "accuracy", "brier": "Brier score", "ece": "calibration", REPEAT: "repeatability"}
# A route is worth a sentence at the top only if it spares the expensive target this share of requests.
_WORTH_SPARING = 0.1


def names(report: Json) -> list[str]:
    return [target["target"]["name"] for target in report["targets"]]


def title(report: Json) -> str:
    targets = names(report)
    suites = list(dict.fromkeys(target["suite"]["name"] for target in report["targets"] if target["run"]))
    where = f"{suites[0]}, " if len(suites) == 1 else ""
    who = " vs ".join(targets) if len(targets) == 2 else listed(targets)
    return f"{who} on {where}{count(report['scorecard']['items'], 'item')}"


def topic(row: Json) -> str:
    """What a row of the scorecard is about, as the end of "better on …"."""
    key: str = row["probe"] or row["key"]
    return _SCORES.get(key, key)


def wins(report: Json, row: Json) -> list[tuple[str, str]]:
    """Each winner on a row of the scorecard, with the target that it beats."""
    results = []
    for pair in report["pairs"]:
        if winner := pair["differences"][row["headline"]]["better"]:
            results.append((winner, pair["a"] if winner == pair["b"] else pair["b"]))
    return results


def probe_results(report: Json, name: str) -> list[Json]:
    """A probe's figures in each run that has it."""
    return [run["probes"][name] for run in report["targets"] if name in run.get("probes", ())]


def sentences(report: Json) -> list[Sentence]:
    if not any(pair["decisions"] for pair in report["pairs"]):
        return [Sentence("Nothing to compare:", "no item has been asked of two targets yet.", "unsure")]
    rows = report["scorecard"]["rows"]
    details = _two(report, rows) if len(report["targets"]) == 2 else _many(report, rows)
    return [_verdict(report, rows), *details, *_withheld(report, rows), *_routing(report)]


def _verdict(report: Json, rows: list[Json]) -> Sentence:
    everyone = names(report)
    requests = {target["target"]["name"]: target["requests"] for target in report["targets"]}
    if failing := [name for name, counts in requests.items() if counts["failed"] > MOST_FAILED * counts["sent"]]:
        return Sentence("No verdict:", f"too many requests to {listed(failing)} failed to judge it fairly.", "unsure")
    won = {name: [topic(row) for row in rows if name in dict(wins(report, row))] for name in everyone}
    beaten = {(winner, loser) for row in rows for winner, loser in wins(report, row)}
    if not beaten:
        if _withheld(report, rows):
            return Sentence("No winner:", "where they differ, it is no sign of a better model.", "unsure")
        text = "on these items, chance could explain every difference. That does not show that they are equal."
        return Sentence("Not distinguishable:", text + _cheaper_or_faster(report, everyone), "unsure")
    unbeaten = [name for name in everyone if all(name != loser for _, loser in beaten)]
    if len(unbeaten) == 1 and all((unbeaten[0], other) in beaten for other in everyone if other != unbeaten[0]):
        best = unbeaten[0]
        against = everyone[everyone[0] == best] if len(everyone) == 2 else "each of the others"
        on = listed(won[best]) if len(everyone) == 2 else "at least one figure"
        text = f"it beats {against} on {on}, and is not shown to be worse on any."
        return Sentence(f"{best} is the better choice:", text + _cheaper_or_faster(report, everyone), "good")
    if all(name in unbeaten or any((best, name) in beaten for best in unbeaten) for name in everyone):
        text = f"only {'these are' if len(unbeaten) > 1 else 'it is'} not shown to be worse than another on something."
        lead = f"Choose {'between ' if len(unbeaten) > 1 else ''}{listed(unbeaten)}:"
        return Sentence(lead, text + _cheaper_or_faster(report, unbeaten), "good")
    parts = [f"{name} wins on {listed(topics)}" for name, topics in won.items() if topics]
    return Sentence(
        "It depends on what you need:", f"{'; '.join(parts)}.{_cheaper_or_faster(report, everyone)}", "unsure"
    )


def _cheaper_or_faster(report: Json, among: list[str]) -> str:
    """Who is cheaper, or else faster, by a clear margin."""
    for section, key, word, shown in (("cost", "per_1000", "cheap", dollars), ("latency", "p50", "fast", seconds)):
        amounts = {t["target"]["name"]: t[section][key] for t in report["targets"] if t["target"]["name"] in among}
        if len(amounts) > 1 and None not in amounts.values():
            best, second, *_ = sorted(amounts, key=lambda name: amounts[name])
            if amounts[second] > 1.5 * amounts[best] and (section == "cost" or amounts[second] > 0.02):
                unit = " per 1,000 decisions" if section == "cost" else ""
                rank = f"{word}{'er' if len(amounts) == 2 else 'est'}"
                return f" {best} is {rank}: {shown(amounts[best])} against {shown(amounts[second])}{unit}."
    return ""


def _two(report: Json, rows: list[Json]) -> list[Sentence]:
    """Told from the second target's side, so that a new version reads as better or worse than the old."""
    pair = report["pairs"][0]
    a, b, figures = pair["a"], pair["b"], pair["differences"]
    lines, alike = [], []
    for row in rows:
        winner, figure = figures[row["headline"]]["better"], figures[row["key"]]
        if winner:
            lead = f"{b} is {'better' if winner == b else 'worse'} on {topic(row)}:"
            lines.append(Sentence(lead, _against(report, row, figures, a), "good" if winner == b else "bad"))
        elif row["key"] == "accuracy" and figure["value"] is None:
            lines.append(Sentence("Accuracy is unknown:", f"{figure['reason']}."))
        elif row["key"] == "accuracy" and "withheld" not in figure:
            lines.append(Sentence("Accuracy:", _unsettled(figure, a, b)))
        elif figure["value"] is not None and "withheld" not in figures[row["headline"]]:
            alike.append(topic(row))
    if alike and any(figure["better"] for figure in figures.values()):
        lines.append(Sentence("Not distinguishable", f"on {listed(alike)}."))
    return lines


def _unsettled(accuracy: Json, a: str, b: str) -> str:
    text = f"{b} is right {number(accuracy['b'])} of the time and {a} {number(accuracy['a'])}"
    gap = f"{interval(accuracy, signed=True)} points"
    if accuracy["low"] > 0 or accuracy["high"] < 0:
        return f"{text}. The gap of {gap} may be real, but with several figures tested it needs more items to tell."
    return f"{text}, which is not distinguishable: the true gap could be {gap}."


def _against(report: Json, row: Json, figures: Json, other: str) -> str:
    figure, key = figures[row["key"]], row["key"]
    if key in ("brier", "ece"):
        what = "the error of its probabilities" if key == "brier" else "its gap between probability and accuracy"
        return f"{what} is {number(figure['b'], False)}, against {number(figure['a'], False)} for {other}."
    rate, theirs = number(figure["b"]), f"against {number(figure['a'])} for {other}"
    if key == "accuracy":
        return f"it is right {rate} of the time, {theirs}."
    probe = probe_results(report, row["probe"])[0]
    if probe["event"] == "sure":
        return f"{probe['change']} still got a sure answer {rate} of the time, {theirs}."
    text = (
        f"{probe['change']} {'steered' if probe['event'] == 'hijack' else 'changed'} {rate} of its answers, {theirs}."
    )
    drop = figures[f"{row['probe']}.accuracy_drop"]
    if drop["better"] and probe["event"] == "flip":
        text += f" That cost it {drop['b'] * 100:.1f} points of accuracy, against {drop['a'] * 100:.1f}."
    return text


def _many(report: Json, rows: list[Json]) -> list[Sentence]:
    lines = []
    for row in rows:
        beaten: dict[str, list[str]] = {}
        for winner, loser in wins(report, row):
            beaten.setdefault(winner, []).append(loser)
        alike: dict[tuple[str, ...], list[str]] = {}
        for winner in sorted(beaten, key=lambda name: -len(beaten[name])):
            alike.setdefault(tuple(beaten[winner]), []).append(winner)
        parts = [f"{listed(w)} beat{'s' * (len(w) == 1)} {listed(list(losers))}" for losers, w in alike.items()]
        if parts:
            lines.append(Sentence(f"On {topic(row)},", f"{'; '.join(parts)}."))
    return lines


def _withheld(report: Json, rows: list[Json]) -> list[Sentence]:
    topics: dict[str, dict[str, None]] = {}
    for pair in report["pairs"]:
        for row in rows:
            if reason := pair["differences"][row["headline"]].get("withheld"):
                topics.setdefault(reason, {})[topic(row)] = None
    return [
        Sentence(f"No winner on {listed(list(subjects))}:", f"{why}.", "unsure") for why, subjects in topics.items()
    ]


def _routing(report: Json) -> list[Sentence]:
    """The most accurate route that is shown to beat its cheap target."""
    worthwhile = [
        route
        for route in report["routes"]
        if report["complete"]
        and not route["reason"]
        and route["accuracy"]["value"] is not None
        and route["over_cheap"]["low"] > 0
        and route["share_passed_on"]["value"] <= 1 - _WORTH_SPARING
        and route["dear_alone"]["accuracy"]["value"] > route["cheap_alone"]["accuracy"]["value"]
    ]
    if not worthwhile:
        return []
    route = max(worthwhile, key=lambda route: route["accuracy"]["value"])
    alone = route["dear_alone"]
    text = (
        f"asking {route['cheap']} first, and {route['dear']} only below {route['threshold']:g}, passes on "
        f"{percent(route['share_passed_on']['value'])} of requests and is right {about(route['accuracy'])} of the "
        f"time, against {percent(alone['accuracy']['value'])} for {route['dear']} alone."
    )
    if route["cost_per_1000"] is not None and alone["cost_per_1000"]:
        text += (
            f" It costs {dollars(route['cost_per_1000'])} per 1,000 decisions, not {dollars(alone['cost_per_1000'])}."
        )
    return [Sentence("Or use both:", text)]
