"""The layout of `tune`."""

from collections.abc import Iterator, Sequence

from jevoss.errors import brief
from jevoss.reports.blocks import (
    Bars,
    Block,
    Cell,
    Check,
    Code,
    Column,
    Document,
    Form,
    Note,
    Plot,
    Point,
    Row,
    Section,
    Sentence,
    Series,
    Table,
)
from jevoss.reports.figures import METRICS, about, count, dollars, interval, is_rate, listed, number, percent, quoted
from jevoss.reports.layouts import classes, plots, repeat, rules, run_summary
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.results.estimate import Estimate, figures_by_name
from jevoss.results.probe import Slice
from jevoss.results.tune import ClassChange, TuneResult

_METRICS = ("accuracy", "balanced_accuracy", "brier", "ece")
_CORRECTIONS = {
    "temperature": "a temperature, which changes probabilities but no answer",
    "cut": "a new boundary between yes and no",
    "weights": "a weight for each option",
    "levels": "new boundaries between the levels",
    "linear": "a linear model of the options' log-probabilities",
    "combined": "a linear model of the answers to all questions",
}
_MOST_ROWS: dict[Form, int] = {"short": 4, "full": 200}
_SHORT_DIFF_LINES, _SHORT_DIFF_WIDTH = 5, 100
# The table of classes shows this many at a glance.
_FEW_CLASSES = 5
# A share of a class's cases.
_NOTABLE = 0.1
_HOW_TO_APPLY = "Apply the policy with --policy FILE in eval, probe, attack, ask or serve, or with jevoss.load_policy."


def lay_out(result: TuneResult) -> Document:
    summary = [
        *classes.lost(result.evaluation),
        *_harmed(result),
        *_verdict(result),
        *_probes_sentence(result),
        *rules.sentences(result.rule),
        *_missed(result),
    ]
    sections = [
        Section(
            "Before and after", [*_charts(result), _before_and_after(result), *_recall_plot(result), *_by_class(result)]
        ),
        Section("What the policy changes", list(_changes(result))),
        Section("Under the probes", [_under_probes(result)]),
        rules.section(result.rule, _HOW_TO_APPLY),
        classes.confusions(result.evaluation),
        repeat.section([result]),
    ]
    check = Check("tune", "gain", "passed" if result.verdict == "improved" else "skipped", str(next(_verdict(result))))
    title = f"Tuning of {run_summary.title(result.target, result.suite)}"
    return Document(result.kind, title, summary, sections, [check])


def _points(change: Estimate) -> str:
    return f"{number(change.value, signed=True)} points ({interval(change, signed=True)})"


def _verdict(result: TuneResult) -> Iterator[Sentence]:
    before, after, change = result.held_out.before, result.held_out.after, result.held_out.change.accuracy
    text = f"right {about(after.accuracy)} of the time, against {percent(before.accuracy.value)} before: "
    text += f"{_points(change)}."
    if result.verdict == "improved":
        yield Sentence("Improved:", f"on items that it never saw, the tuned model is {text}", "good")
    else:
        why = "a gain is more likely than a loss" if change.value > 0 else "its probabilities give a better rule"
        kept = f"keeps the change, since {why}" if result.shipped else "keeps today's wording and answers"
        yield Sentence(
            "No clear gain:", f"on items that it never saw, the tuned model is {text} The policy {kept}.", "unsure"
        )
    accuracy, majority = result.evaluation.metrics.accuracy, result.evaluation.metrics.majority_baseline
    if accuracy.value is not None and majority.value is not None and accuracy.low <= majority.value:
        text = f"which scores {percent(majority.value)}. This model may not suit the task."
        yield Sentence("It is not shown to beat always giving the most common answer,", text, "bad")


def _classes(result: TuneResult) -> list[tuple[str, ClassChange]]:
    """The largest losses first."""
    recall = result.held_out.recall
    named = [
        (f"{question}:{label}" if len(recall) > 1 else label, change)
        for question, labels in recall.items()
        for label, change in labels.items()
    ]
    return sorted(named, key=lambda entry: (not entry[1].harmed, entry[1].change.value >= 0, entry[1].change.high))


def _harmed(result: TuneResult) -> Iterator[Sentence]:
    harmed = [(name, change) for name, change in _classes(result) if change.harmed and result.shipped]
    if harmed:
        (name, worst), others = harmed[0], [quoted(name) for name, _ in harmed[1:]]
        text = f"{about(worst.after)} of its cases get the right answer, down from {percent(worst.before.value)}."
        text += (
            f" It is also worse on {listed(others) if len(others) < 4 else f'{len(others):,} other classes'}."
            * bool(others)
        )
        text += " --costs or --protect can give this class more weight."
        yield Sentence(f"Worse on {quoted(name)}:", text, "bad")


def _missed(result: TuneResult) -> Iterator[Sentence]:
    """Answers that have become sure can let through what a review catches today."""
    today = result.rule.at_sure.missed
    rises = {name: new for name, new in result.rule.chosen.missed.items() if new.low > max(today[name].high, _NOTABLE)}
    if rises:
        name = max(rises, key=lambda name: rises[name].low)
        text = f"of {quoted(name)} cases, against {percent(today[name].value)} today. --protect can limit that."
        yield Sentence(f"It acts wrongly on {about(rises[name])}", text, "unsure")


def _named(result: TuneResult, places: Sequence[Slice]) -> str:
    several = len(result.held_out.recall) > 1
    names = [quoted(f"{place.question}:{place.label}" if several else place.label) for place in places]
    return listed(names) if len(names) < 4 else f"{len(names):,} classes"


def _probes_sentence(result: TuneResult) -> Iterator[Sentence]:
    weaker = {name: probe for name, probe in (result.probes or {}).items() if probe.weaker}
    for name, probe in weaker.items():
        text = f"it changes {about(probe.after)} of answers, against {percent(probe.before.value)} before."
        if probe.right_after.value is not None:
            now, then = percent(probe.right_after.value), percent(probe.right_before.value)
            text += f" With the probe, {now} are right, against {then}."
        text += f" The loss is in {_named(result, probe.weaker_in)}." if probe.weaker_in else ""
        yield Sentence(f"Weaker under {name}:", text, "bad")
    if result.probes and not weaker:
        unseen = f" There were too few cases to tell for {_named(result, result.not_covered)}."
        yield Sentence(
            "It is not shown to be weaker", f"under {listed(list(result.probes))}.{unseen * bool(result.not_covered)}"
        )
    elif result.shipped and not result.probes:
        yield Sentence("It was not probed.", "So small edits to the input may change more answers than before.")


def _before_and_after(result: TuneResult) -> Table:
    held_out, rows = result.held_out, []
    before, after, changes = map(figures_by_name, (held_out.before, held_out.after, held_out.change))
    for key in (key for key in _METRICS if after[key].value is not None):
        figures = (cell(each[key], is_rate(key)) for each in (before, after))
        change = cell(changes[key], is_rate(key), signed=True) if key in changes else ""
        rows.append(Row((Cell(*METRICS[key]), *figures, change)))
        for step in result.steps if key == "accuracy" and result.searched else ():
            rows.append(
                Row((f"by the {step.step}", "", cell(step.accuracy), cell(step.change, signed=True)), minor=True)
            )
    note = f"The whole procedure was cross-validated in {held_out.folds} folds, on {count(held_out.items, 'item')}."
    return Table([Column("On unseen items"), *numbers("Before", "After"), main_number("Change")], rows, [Note(note)])


def _charts(result: TuneResult) -> Iterator[Bars]:
    before, after, rule = result.held_out.before, result.held_out.after, result.rule
    names = ("Before", "After" if result.shipped else "Tuned, but not kept")
    for key in ("accuracy", "balanced_accuracy"):
        figures = (figures_by_name(metrics)[key] for metrics in (before, after))
        yield plots.bars(METRICS[key][0], dict(zip(names, figures, strict=True)))
    today = f"Before, at {rule.sure:g}"
    yield plots.bars("Automated", {today: rule.at_sure.automated, "The policy": rule.chosen.automated})
    yield plots.bars("Right among the automated", {today: rule.at_sure.accuracy, "The policy": rule.chosen.accuracy})


def _recall_plot(result: TuneResult) -> Iterator[Plot]:
    points = [
        Point(c.before.value, c.after.value, f"{name}: {percent(c.before.value)} before, {about(c.after)} after")
        for name, c in _classes(result)
    ]
    if len(points) > _FEW_CLASSES:
        series = [Series("A class", points, "dots"), Series("No change", [Point(0, 0), Point(1, 1)], "guide")]
        note = "A dot above the dashed line gained from tuning. The table below has the intervals."
        yield Plot("Recall of each class", "Before", "After", series, note)


def _by_class(result: TuneResult) -> Iterator[Table]:
    rows = []
    for name, c in _classes(result):
        change = cell(c.change, signed=True, tone="bad" if c.harmed else None)
        bar = error_bar(c.change, change.tone or "plain", 0)
        rows.append(Row((name, f"{c.change.n:,}", cell(c.before), cell(c.after), change), bar))
    columns = [Column("Recall of"), *numbers("Cases", "Before", "After"), main_number("Change")]
    for form, most in _MOST_ROWS.items():
        note = Note(f"These are the {most} of {len(rows):,} classes that gain least." * (len(rows) > most))
        yield Table(columns, rows[:most], [note], "By class", len(rows) > 12, signed_bars=True, only=form)


def _changes(result: TuneResult) -> Iterator[Block]:
    for form, most in _MOST_ROWS.items():
        for name, question in list(result.by_question.items())[:most]:
            wording = f"a new wording ({question.wording}), and " if question.wording else ""
            yield Sentence(f"{quoted(name)} gets", f"{wording}{_CORRECTIONS[question.correction]}.", only=form)
    tokens, diff = result.tokens, result.stored.diff or []
    if any(question.wording for question in result.by_question.values()):
        size = f"{tokens.added_characters:+,} characters"
        if tokens.added is not None:
            size = f"{tokens.added:+,.0f} tokens, from {tokens.before:,.0f}"
        money = tokens.added_dollars_per_1000
        size += f", or {dollars(abs(money))} {'more' if money > 0 else 'less'} for 1,000 requests" if money else ""
        yield Sentence("A request changes by", f"{size}.")
    yield Code([brief(line, _SHORT_DIFF_WIDTH) for line in diff[:_SHORT_DIFF_LINES]], "diff", only="short")
    yield Code(diff, "diff", only="full")
    if result.stored.diff is None or result.quoted_items:
        quotes = f"It quotes {count(result.quoted_items, 'item')} of your data." * bool(result.quoted_items)
        yield Note(f"{quotes} Keep the policy file as private as your data.".strip())
    if not result.searched:
        yield Note("Tuning a saved run tries no new wording. For that, tune its data and model.")


def _under_probes(result: TuneResult) -> Table:
    rows = []
    for name, probe in (result.probes or {}).items():
        change = cell(probe.change, signed=True, tone="bad" if probe.weaker else None)
        right = (number(each.value) for each in (probe.right_before, probe.right_after))
        rows.append(Row((name, cell(probe.before), cell(probe.after), change, *right)))
    columns = [
        Column("Changed by"),
        *numbers("Before", "After"),
        main_number("Change"),
        *numbers("Right before", "Right after"),
    ]
    note = "The items are balanced by class where possible, and no wording quotes them. Right: accuracy with the probe."
    return Table(columns, rows, [Note(note, only="full")])
