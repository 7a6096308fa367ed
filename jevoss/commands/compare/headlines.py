"""The sentences that open a comparison."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from jevoss.commands.compare.result import ActionChanges, CompareResult, PairResult, ScorecardRow
from jevoss.report.blocks import Sentence
from jevoss.report.figures import about, count, dollars, interval, is_rate, listed, number, percent, quoted, seconds
from jevoss.report.layouts import classes
from jevoss.results.estimate import Difference
from jevoss.results.messages import Message, whole_name
from jevoss.variants import REPEAT

_TOPICS = {
    "brier": "Brier score",
    "ece": "calibration",
    REPEAT: "repeatability",
    "attack.success": "attacks",
    "attack.confident_success": "attacks that pass the threshold",
}
_MOST_SLICES = 3
# A target is called cheaper or faster only by this factor, and faster only by this many seconds more.
_CLEAR_MARGIN = 1.5
_LEAST_SECONDS = 0.005


def _topic(row: ScorecardRow) -> str:
    """What a row of the scorecard is about, as the end of "better on …"."""
    key = row.probe or row.key
    return _TOPICS.get(key, key)


def wins(result: CompareResult, row: ScorecardRow) -> list[tuple[str, str]]:
    """Each winner on a row of the scorecard, with the target that it beats."""
    winners = ((pair.differences[row.headline].better, pair) for pair in result.pairs)
    return [(winner, pair.a if winner == pair.b else pair.b) for winner, pair in winners if winner]


def slices(result: CompareResult, pair: PairResult) -> list[tuple[str, Difference]]:
    """Each class's recall and each segment's accuracy under its name, the clearest difference first."""
    questions = result.targets[-1].accuracy_by.question
    prefix = f"{next(iter(questions))}:" if len(questions) == 1 else ""
    gaps = [
        (f"the class {quoted(key.removeprefix('recall[').removeprefix(prefix)[:-1])}", gap)
        for key, gap in pair.differences.items()
        if key.startswith("recall[")
    ]
    for segment in pair.segments:
        column = whole_name(segment.column)
        name = f"a value of {column}" if segment.value is None else f"{column} {quoted(segment.value)}"
        gaps.append((name, segment.accuracy))
    measured = [(name, gap) for name, gap in gaps if isinstance(gap, Difference)]
    return sorted(measured, key=lambda entry: min(-entry[1].low, entry[1].high))


def action_changes(result: CompareResult) -> list[tuple[PairResult, ActionChanges]]:
    """The first target is what runs today."""
    return [(pair, pair.actions) for pair in result.pairs if pair.actions and pair.a == result.pairs[0].a]


def sentences(result: CompareResult) -> list[Sentence]:
    if not any(pair.decisions for pair in result.pairs):
        return [Sentence("Nothing to compare:", "no item has been asked of two targets yet.", "unsure")]
    details = [*_of_two(result), *_settings(result)] if len(result.pairs) == 1 else _of_many(result)
    return [*_actions(result), *_lost(result), _verdict(result), *details, *_withheld(result)]


def _actions(result: CompareResult) -> Iterator[Sentence]:
    for pair, actions in action_changes(result):
        shares, changed = actions.shares, actions.shares.changed
        if not changed.value:
            text = f"on {count(changed.n, 'decision')}. On more cases, up to {percent(changed.high)} could change."
            yield Sentence(f"With {pair.b}, no action would change", text)
            continue
        parts = {
            "would go to review": shares.act_to_review.value,
            "would no longer be reviewed": shares.review_to_act.value,
            "would be acted on with another answer": shares.other_answer.value,
        }
        text = (
            f"{listed([f'{percent(share)} {phrase}' for phrase, share in parts.items() if share])}. The share that is "
            f"acted on goes from {percent(actions.acted_a.value)} to {percent(actions.acted_b.value)}."
        )
        yield Sentence(f"With {pair.b}, {about(changed)} of actions would change:", text, "unsure")


def _lost(result: CompareResult) -> Iterator[Sentence]:
    shared, first = result.verdict.lost_by_all, result.targets[0]
    for sentence in classes.lost(replace(first, lost_classes=shared)):
        lead = "Lost by both:" if len(result.pairs) == 1 else "Lost by all:"
        yield Sentence(lead, f"for {first.target.name}, {sentence.text}", "bad")
    for run in result.targets:
        if len(run.lost_classes) > len(shared):
            yield from (replace(sentence, lead=f"Lost by {run.target.name}:") for sentence in classes.lost(run))


def _verdict(result: CompareResult) -> Sentence:
    verdict, names = result.verdict, [run.target.name for run in result.targets]
    if verdict.outcome == "incomplete":
        unfinished = [run.target.name for run in result.targets if not run.complete]
        return Sentence("No verdict:", f"too much is missing from the run of {listed(unfinished)}.", "unsure")
    if verdict.outcome == "unrelated":
        return Sentence("No verdict:", "they are probably about different items.", "unsure")
    if best := verdict.better_choice:
        others = listed([name for name in names if name != best])
        text = f"it beats {others}, on {listed(_won(result, best))}, and is not shown to be worse on anything."
        sentence = Sentence(f"{best} is the better choice:", text, "good")
    elif verdict.outcome == "mixed":
        text = "; ".join(f"{name} wins on {listed(won)}" for name in names if (won := _won(result, name)))
        sentence = Sentence("It depends on what you need:", f"{text}.", "unsure")
    else:
        sentence = Sentence(*_no_winner(result), "unsure")
    return replace(sentence, text=" ".join([sentence.text, *_cheaper_or_faster(result)]))


def _won(result: CompareResult, name: str) -> list[str]:
    """A class or segment is named only if it is more than a part of a higher accuracy."""
    topics = [_topic(row) for row in result.scorecard.rows if name in dict(wins(result, row))]
    pairs = (pair for pair in result.pairs if pair.differences["accuracy"].better != name)
    places = list(dict.fromkeys(place for pair in pairs for place, gap in slices(result, pair) if gap.better == name))
    more = [f"{len(places) - _MOST_SLICES:,} more"] if len(places) > _MOST_SLICES else []
    return [*topics, *places[:_MOST_SLICES], *more]


def _no_winner(result: CompareResult) -> tuple[str, str]:
    """Told of the pair whose answers differ most surely."""
    pair = max(result.pairs, key=lambda pair: (bool(pair.beyond_noise), pair.differences["changed"].value or 0))
    changed, none = pair.differences["changed"], "None is shown to be better"
    if result.verdict.outcome == "same_answers" or not isinstance(changed, Difference):
        lead = "The same answers:" if result.verdict.outcome == "same_answers" else "No clear difference:"
        return lead, f"{none.lower()} on these items, though other items could show a difference."
    share = f"{pair.a} and {pair.b} differ on {percent(changed.b)} of decisions"
    if pair.beyond_noise is None:
        return "The answers differ:", f"{share}. Without repeats of both runs, part of that may be noise. {none}."
    text = f"{share}, against {percent(changed.a)} when one model is asked twice. {none}"
    if pair.beyond_noise:
        return "The answers differ:", f"{text}."
    return "No winner:", f"{text}, which does not show that they are equal."


def _cheaper_or_faster(result: CompareResult) -> Iterator[str]:
    runs = result.targets
    costs = sorted((run.cost.per_1000, run.target.name) for run in runs if run.cost.per_1000 is not None)
    if len(costs) == len(runs) and costs[1][0] > _CLEAR_MARGIN * costs[0][0]:
        yield f"{costs[0][1]} is cheaper: {dollars(costs[0][0])} against {dollars(costs[1][0])} per 1,000 decisions."
    times = sorted((run.latency.p50, run.target.name) for run in runs if run.latency.p50 is not None)
    if len(times) == len(runs) and times[1][0] > _CLEAR_MARGIN * times[0][0] + _LEAST_SECONDS:
        yield f"{times[0][1]} is faster: {seconds(times[0][0])} against {seconds(times[1][0])}."


def _of_two(result: CompareResult) -> Iterator[Sentence]:
    """Told from the second target's side, so that a new version reads as better or worse than the old."""
    pair = result.pairs[0]
    for row in result.scorecard.rows:
        better, figure = pair.differences[row.headline].better, pair.differences[row.key]
        if not isinstance(figure, Difference):
            if row.key == "accuracy":
                yield Sentence("Accuracy is unknown:", f"{figure.reason}.")
            elif row.key == "attack.success":
                yield Sentence("The attacks cannot be compared:", f"{figure.reason}.", "unsure")
            continue
        text = f"{number(figure.b, is_rate(row.key))}, against {number(figure.a, is_rate(row.key))} for {pair.a}."
        ties = pair.differences.get(f"{row.probe}.tie_rate")
        if isinstance(ties, Difference) and max(ties.a, ties.b) >= 0.01:
            text += f" Ties, where it was undecided, make up {number(ties.b)}, against {number(ties.a)}."
        if better == pair.b:
            yield Sentence(f"{pair.b} is better on {_topic(row)}:", text, "good")
        elif better:
            yield Sentence(f"{pair.b} is worse on {_topic(row)}:", text, "bad")
        elif row.key == "accuracy" and not figure.withheld:
            gap = f"The true gap could be {interval(figure, signed=True)} points, which is too little to name a winner."
            yield Sentence(f"Accuracy of {pair.b}:", f"{text} {gap}")


def _settings(result: CompareResult) -> Iterator[Sentence]:
    """How two targets are asked differently."""
    a, b = (run.target for run in result.targets)
    parts = [
        f"{key} ({getattr(a, key) or 'none'} for {a.name}, {getattr(b, key) or 'none'} for {b.name})"
        for key in ("model", "mode", "samples", "reasoning", "calibrated", "fallback")
        if getattr(a, key) != getattr(b, key)
    ]
    if parts and all(run.run for run in result.targets):
        yield Sentence("The targets differ", f"in {listed(parts)}.")


def _of_many(result: CompareResult) -> Iterator[Sentence]:
    for row in result.scorecard.rows:
        beaten: dict[str, list[str]] = defaultdict(list)
        for winner, loser in wins(result, row):
            beaten[winner].append(loser)
        if beaten:
            text = "; ".join(f"{winner} beats {listed(losers)}" for winner, losers in beaten.items())
            yield Sentence(f"On {_topic(row)},", f"{text}.")


def _withheld(result: CompareResult) -> list[Sentence]:
    topics: dict[Message, dict[str, None]] = defaultdict(dict)
    for pair in result.pairs:
        for row in result.scorecard.rows:
            test = pair.differences[row.headline]
            if isinstance(test, Difference) and test.withheld:
                topics[test.withheld][_topic(row)] = None
    return [Sentence(f"No winner on {listed([*names])}:", f"{why}.", "unsure") for why, names in topics.items()]
