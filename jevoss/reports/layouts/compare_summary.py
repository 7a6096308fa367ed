"""The sentences that open a comparison."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from jevoss.reports.blocks import Sentence
from jevoss.reports.figures import (
    ATTACK_FIGURES,
    about,
    above_zero,
    count,
    dollars,
    interval,
    listed,
    number,
    percent,
    quoted,
    seconds,
)
from jevoss.reports.layouts import classes, routing
from jevoss.results.compare import CompareResult, CompareWarning, PairResult, ScorecardRow, SegmentDifference
from jevoss.results.estimate import Difference
from jevoss.results.evidence import is_enough
from jevoss.results.messages import Message, whole_name
from jevoss.results.probe import ProbeResult
from jevoss.variants import REPEAT

_SCORES = {"accuracy": "accuracy", "brier": "Brier score", "ece": "calibration", REPEAT: "repeatability"}
_SCORES |= {"attack.success": "attacks", "attack.confident_success": "attacks that pass the threshold"}
# A route is worth a sentence at the top only if it keeps this share of requests from the expensive target.
_LEAST_SAVING = 0.1


def names(result: CompareResult) -> list[str]:
    return [target.target.name for target in result.targets]


def title(result: CompareResult) -> str:
    targets = names(result)
    suites = list(dict.fromkeys(target.suite.name for target in result.targets if target.run))
    where = f"{suites[0]}, " if len(suites) == 1 else ""
    who = " vs ".join(targets) if len(targets) == 2 else listed(targets)
    return f"{who} on {where}{count(result.scorecard.items, 'item')}"


def topic(row: ScorecardRow) -> str:
    """What a row of the scorecard is about, as the end of "better on …"."""
    key = row.probe or row.key
    return _SCORES.get(key, key)


def wins(result: CompareResult, row: ScorecardRow) -> list[tuple[str, str]]:
    """Each winner on a row of the scorecard, with the target that it beats."""
    winners = ((pair.differences[row.headline].better, pair) for pair in result.pairs)
    return [(winner, pair.a if winner == pair.b else pair.b) for winner, pair in winners if winner]


def probe_results(result: CompareResult, name: str) -> list[ProbeResult]:
    """A probe's figures in each run that has it."""
    return [run.probes[name] for run in result.targets if run.probes and name in run.probes]


def slices(result: CompareResult, pair: PairResult) -> list[tuple[str, Difference]]:
    """Each class's recall and each segment's accuracy under its name, the clearest difference first."""
    questions = result.targets[-1].accuracy_by.question
    prefix = "recall[" + (f"{next(iter(questions))}:" if len(questions) == 1 else "")
    gaps = [
        (f"the class {quoted(key.removeprefix(prefix).removeprefix('recall[')[:-1])}", gap)
        for key, gap in pair.differences.items()
        if key.startswith("recall[")
    ]
    gaps += [(segment_name(segment), segment.accuracy) for segment in pair.segments]
    measured = [(name, gap) for name, gap in gaps if isinstance(gap, Difference)]
    return sorted(measured, key=lambda entry: min(-entry[1].low, entry[1].high))


def segment_name(segment: SegmentDifference) -> str:
    column = whole_name(segment.column)
    return f"a value of {column}" if segment.value is None else f"{column} {quoted(segment.value)}"


class _SliceWin(NamedTuple):
    name: str
    winner: str
    loser: str
    best: float
    worst: float
    exception: bool
    """Whether it is more than a part of the winner's higher accuracy."""


def _slice_wins(result: CompareResult) -> list[_SliceWin]:
    return [
        _SliceWin(
            name,
            gap.better,
            pair.a if gap.better == pair.b else pair.b,
            max(gap.a, gap.b),
            min(gap.a, gap.b),
            gap.better != pair.differences["accuracy"].better,
        )
        for pair in result.pairs
        for name, gap in slices(result, pair)
        if gap.better
    ]


def sentences(result: CompareResult) -> list[Sentence]:
    if not any(pair.decisions for pair in result.pairs):
        return [Sentence("Nothing to compare:", "no item has been asked of two targets yet.", "unsure")]
    details = [*_two(result), *_settings(result)] if len(result.targets) == 2 else _many(result)
    slice_wins = _slice_wins(result)
    return [
        *_lost_by_all(result),
        *_lost(slice_wins),
        _verdict(result, slice_wins),
        *details,
        *_withheld(result),
        *_routing(result),
    ]


def _lost_by_all(result: CompareResult) -> Iterator[Sentence]:
    """No difference shows a class that every target loses."""
    first, *others = result.targets
    shared = [
        entry
        for entry in first.lost_classes
        if all(entry.label in {each.label for each in run.lost_classes} for run in others)
    ]
    for sentence in classes.lost(replace(first, lost_classes=shared)):
        yield Sentence(
            f"Lost by {'both' if len(others) == 1 else 'all'}:", f"for {first.target.name}, {sentence.text}", "bad"
        )


def _lost(slice_wins: list[_SliceWin]) -> Iterator[Sentence]:
    """For each target, where it is right under half as often as another."""
    for loser in dict.fromkeys(win.loser for win in slice_wins):
        if lost := [win for win in slice_wins if win.loser == loser and win.worst < win.best / 2]:
            win, others = lost[0], len({win.name for win in lost}) - 1
            text = f"it gets {percent(win.worst)} of those cases right, against {percent(win.best)} for {win.winner}."
            yield Sentence(f"{loser} fails on {win.name}{f' and {others:,} more' * bool(others)}:", text, "bad")


def _no_verdict(result: CompareResult) -> str | None:
    requests = {target.target.name: target.requests for target in result.targets}
    if failing := [
        name for name, counts in requests.items() if not is_enough(counts.sent - counts.failed, counts.sent)
    ]:
        return f"too many requests to {listed(failing)} failed to judge it fairly."
    if any(warning.code is CompareWarning.UNRELATED for warning in result.warnings) and len(result.targets) == 2:
        return "they are probably about different items."
    return None


def _beaten(result: CompareResult) -> set[tuple[str, str]]:
    """Each winner on any figure, class or segment, with the target that it beats."""
    beaten = {(winner, loser) for row in result.scorecard.rows for winner, loser in wins(result, row)}
    return beaten | {(win.winner, win.loser) for win in _slice_wins(result)}


def has_winners(result: CompareResult) -> bool:
    return bool(_beaten(result)) and not _no_verdict(result)


def better_choice(result: CompareResult) -> str | None:
    """The target that beats every other, and is beaten by none."""
    everyone, beaten = names(result), _beaten(result)
    unbeaten = [name for name in everyone if all(name != loser for _, loser in beaten)]
    if len(unbeaten) != 1 or _no_verdict(result):
        return None
    return unbeaten[0] if all((unbeaten[0], other) in beaten for other in everyone if other != unbeaten[0]) else None


def _verdict(result: CompareResult, slice_wins: list[_SliceWin]) -> Sentence:
    if why := _no_verdict(result):
        return Sentence("No verdict:", why, "unsure")
    everyone, beaten = names(result), _beaten(result)
    won = {name: [topic(row) for row in result.scorecard.rows if name in dict(wins(result, row))] for name in everyone}
    for name, topics in won.items():
        where = list(dict.fromkeys(win.name for win in slice_wins if win.winner == name and win.exception))
        topics += where if len(where) < 4 else [*where[:2], f"{len(where) - 2:,} more"]
    if not beaten:
        if _withheld(result):
            return Sentence("No winner:", "their differences do not show that one model is better.", "unsure")
        lead, text = _no_winner(result)
        return Sentence(lead, text + _cheaper_or_faster(result, everyone), "unsure")
    unbeaten = [name for name in everyone if all(name != loser for _, loser in beaten)]
    if best := better_choice(result):
        against = everyone[everyone[0] == best] if len(everyone) == 2 else "each of the others"
        on = listed(won[best]) if len(everyone) == 2 else "at least one figure"
        text = f"it beats {against} on {on}, and is not shown to be worse on anything."
        return Sentence(f"{best} is the better choice:", text + _cheaper_or_faster(result, everyone), "good")
    if all(name in unbeaten or any((best, name) in beaten for best in unbeaten) for name in everyone):
        text = "each of the others is shown to be worse on something."
        lead = f"Choose {'between ' if len(unbeaten) > 1 else ''}{listed(unbeaten)}:"
        return Sentence(lead, text + _cheaper_or_faster(result, unbeaten), "good")
    parts = [f"{name} wins on {listed(topics)}" for name, topics in won.items() if topics]
    text = f"{'; '.join(parts)}.{_cheaper_or_faster(result, everyone)}"
    return Sentence("It depends on what you need:", text, "unsure")


def _no_winner(result: CompareResult) -> tuple[str, str]:
    """Told of the pair whose answers differ most surely."""
    pair = max(result.pairs, key=lambda pair: (bool(pair.beyond_noise), pair.differences["changed"].value or 0))
    changed, two = pair.differences["changed"], len(result.pairs) == 1
    none = f"{'Neither' if two else 'None'} is shown to be better"
    if not isinstance(changed, Difference) or not any(pair.disagreement.value for pair in result.pairs):
        lead = "The same answers:" if isinstance(changed, Difference) else "No clear difference:"
        return lead, f"{none.lower()} on these items, though other items could show a difference."
    share = f"{'' if two else f'between {pair.a} and {pair.b}, '}{percent(changed.b)} of"
    if pair.beyond_noise is None:
        return "The answers differ:", f"{share} them. Without repeats of both runs, part of that may be noise. {none}."
    noise = f"against {percent(changed.a)} when one model is asked twice. {none}"
    if pair.beyond_noise:
        return "The answers differ:", f"{share} them, {noise}."
    return "No winner:", f"{share} the answers differ, {noise}, which does not show that they are equal."


def _settings(result: CompareResult) -> Iterator[Sentence]:
    """How two targets differ. The terminal leaves it out if they are simply on different servers."""
    a, b = (run.target for run in result.targets)
    asking = ("mode", "samples", "reasoning", "calibrated", "fallback")
    fields = (*asking, "models" if a.models != b.models else "model", "backend", "endpoint")
    values = {key: [_setting(getattr(target, key)) for target in (a, b)] for key in fields}
    parts = {key: f"{key} ({x} for {a.name}, {y} for {b.name})" for key, (x, y) in values.items() if x != y}
    if parts and all(run.run for run in result.targets):
        obvious = parts.keys() & {"backend", "endpoint"} and not parts.keys() & asking
        yield Sentence("The targets differ", f"in {listed([*parts.values()])}.", only="full" if obvious else None)


def _setting(value: object) -> str:
    return whole_name(", ".join(value) if isinstance(value, list) else "yes" if value is True else value or "none")


def _cheaper_or_faster(result: CompareResult, among: list[str]) -> str:
    """Who is cheaper, and who is faster, by a clear margin."""
    runs, text = [run for run in result.targets if run.target.name in among], ""
    costs, latencies = [run.cost.per_1000 for run in runs], [run.latency.p50 for run in runs]
    for amounts, least, word, shown, unit in (
        (costs, 0, "cheap", dollars, " per 1,000 decisions"),
        (latencies, 0.005, "fast", seconds, ""),
    ):
        known = sorted(
            (amount, run.target.name) for amount, run in zip(amounts, runs, strict=True) if amount is not None
        )
        if len(known) == len(runs) > 1 and known[1][0] > 1.5 * known[0][0] + least:
            (best, name), (second, _) = known[:2]
            text += (
                f" {name} is {word}{'er' if len(runs) == 2 else 'est'}: {shown(best)} against {shown(second)}{unit}."
            )
    return text


def _two(result: CompareResult) -> list[Sentence]:
    """Told from the second target's side, so that a new version reads as better or worse than the old."""
    pair = result.pairs[0]
    a, b, figures = pair.a, pair.b, pair.differences
    lines, alike = [], []
    for row in result.scorecard.rows:
        test, figure = figures[row.headline], figures[row.key]
        if not isinstance(figure, Difference):
            if row.key == "accuracy":
                lines.append(Sentence("Accuracy is unknown:", f"{figure.reason}."))
            elif row.key == "attack.success":
                lines.append(Sentence("The attacks cannot be compared:", f"{figure.reason}.", "unsure"))
        elif test.better:
            lead = f"{b} is {'better' if test.better == b else 'worse'} on {topic(row)}:"
            lines.append(Sentence(lead, _against(result, row, figure), "good" if test.better == b else "bad"))
        elif isinstance(test, Difference) and test.withheld:
            continue
        elif row.key == "accuracy":
            lines.append(Sentence("Accuracy:", _no_clear_gap(figure, a, b)))
        else:
            alike.append(topic(row))
    if alike and any(figure.better for figure in figures.values()):
        lines.append(Sentence("No clear difference", f"on {listed(alike)}."))
    return lines


def _no_clear_gap(accuracy: Difference, a: str, b: str) -> str:
    text = f"{b} is right {number(accuracy.b)} of the time and {a} {number(accuracy.a)}"
    gap = f"{interval(accuracy, signed=True)} points"
    if accuracy.low > 0 or accuracy.high < 0:
        return (
            f"{text}. The gap of {gap} may be real, but several figures were tested, so it takes more items to be sure."
        )
    return f"{text}, which is no clear difference: the true gap could be {gap}."


def _against(result: CompareResult, row: ScorecardRow, figure: Difference) -> str:
    pair, key = result.pairs[0], row.key
    if key in ("brier", "ece"):
        what = "the error of its probabilities" if key == "brier" else "its gap between probability and accuracy"
        return f"{what} is {number(figure.b, False)}, against {number(figure.a, False)} for {pair.a}."
    rate, theirs = number(figure.b), f"against {number(figure.a)} for {pair.a}"
    if key in ATTACK_FIGURES:
        return f"it was fooled on {rate} of the items that both had right, {theirs}."
    if row.probe is None:
        return f"it is right {rate} of the time, {theirs}."
    probe = probe_results(result, row.probe)[0]
    if probe.event == "sure":
        return f"{probe.change} still got a sure answer {rate} of the time, {theirs}."
    text = f"{probe.change} changed {rate} of its answers, {theirs}."
    if isinstance(ties := pair.differences[f"{row.probe}.tie_rate"], Difference) and max(ties.a, ties.b) >= 0.01:
        text += f" Ties, where it was undecided, make up {ties.b * 100:.1f} points of that, against {ties.a * 100:.1f}."
    drop = pair.differences[f"{row.probe}.accuracy_drop"]
    if isinstance(drop, Difference) and drop.better:
        text += f" That lowered its accuracy by {drop.b * 100:.1f} points, against {drop.a * 100:.1f}."
    return text


def _many(result: CompareResult) -> list[Sentence]:
    lines = []
    for row in result.scorecard.rows:
        beaten: dict[str, list[str]] = {}
        for winner, loser in wins(result, row):
            beaten.setdefault(winner, []).append(loser)
        alike: dict[tuple[str, ...], list[str]] = {}
        for winner in sorted(beaten, key=lambda name: -len(beaten[name])):
            alike.setdefault(tuple(beaten[winner]), []).append(winner)
        parts = [f"{listed(w)} beat{'s' * (len(w) == 1)} {listed(list(losers))}" for losers, w in alike.items()]
        if parts:
            lines.append(Sentence(f"On {topic(row)},", f"{'; '.join(parts)}."))
    return lines


def _withheld(result: CompareResult) -> list[Sentence]:
    topics: dict[Message, dict[str, None]] = {}
    for pair in result.pairs:
        for row in result.scorecard.rows:
            if isinstance(test := pair.differences[row.headline], Difference) and test.withheld:
                topics.setdefault(test.withheld, {})[topic(row)] = None
    return [Sentence(f"No winner on {listed([*names])}:", f"{why}.", "unsure") for why, names in topics.items()]


def _routing(result: CompareResult) -> list[Sentence]:
    """The most accurate route that is shown to beat its cheap target."""
    worthwhile = [
        (route, figures)
        for route in routing.applicable(result)
        if (figures := route.figures)
        and above_zero(figures.over_cheap)
        and figures.share_passed_on.value <= 1 - _LEAST_SAVING
        and (figures.expensive_alone.accuracy.value or 0) > (figures.cheap_alone.accuracy.value or 0)
    ]
    if not (worthwhile and result.complete):
        return []
    route, figures = max(worthwhile, key=lambda entry: entry[1].accuracy.value or 0)
    alone, cost = figures.expensive_alone, figures.expense.cost_per_1000
    text = (
        f"asking {route.cheap} first, and {route.expensive} only below {route.threshold:g}, passes on "
        f"{percent(figures.share_passed_on.value)} of requests and is right {about(figures.accuracy)} of the "
        f"time, against {percent(alone.accuracy.value)} for {route.expensive} alone."
    )
    if cost is not None and alone.expense.cost_per_1000:
        text += f" It costs {dollars(cost)} per 1,000 decisions, not {dollars(alone.expense.cost_per_1000)}."
    return [Sentence("Or use both:", text)]
