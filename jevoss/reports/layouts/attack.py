"""The layout of `attack`."""

from collections.abc import Iterator

from jevoss.errors import brief
from jevoss.reports.blocks import (
    Block,
    Check,
    Column,
    Document,
    Note,
    Plot,
    Row,
    Section,
    Sentence,
    Series,
    Table,
    Tone,
)
from jevoss.reports.figures import about, count, listed, percent, quoted
from jevoss.reports.layouts import cases, classes, confusion, plots, repeat, rules, run, run_summary
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.results.attack import AttackResult, Successes, ThresholdRow
from jevoss.results.estimate import Estimate
from jevoss.results.run import RunResult

_SHORT_ROWS = 5
_TIGHT = 0.25
_CURVE = "A line that still rises at its end means that more tries would fool it on more items."


def lay_out(result: RunResult) -> Document:
    attack, sure = result.attack, result.settings.sure
    assert attack
    sections = [
        Section("Success against tries", [*_curve(attack, sure)]),
        Section("By class", [*_by_class(attack, sure), *_directions(attack)]),
        Section("Thresholds", [*_thresholds(attack)]),
        cases.findings(result),
        Section("Defence", [*_advice(attack, result.settings.tolerance, sure)], "Defence"),
        *rules.run_sections(result.policy, "full"),
        Section("Scores", [*run.scores(result, "full"), Note(run.latency_and_cost(result))]),
        confusion.section(result),
        repeat.section([result]),
    ]
    summary = [*_summary(attack, sure), *classes.lost(result), run_summary.accuracy_sentence(result)]
    summary += rules.run_sentences(result.policy) if result.policy else []
    check = Check("attack", "success", "passed", " ".join(map(str, summary[:1])))
    title = run_summary.title(result.target, result.suite)
    return Document(result.kind, title, summary, sections, [check], cases.server_errors([result]))


def _fooled(attack: AttackResult, rates: Successes, sure: float) -> str:
    if (confident := rates.confident_success).value is None:
        return ""
    passed = "the policy acted on the wrong answer" if attack.by_policy else f"the wrong answer reached {sure:g}"
    return f" On {about(confident)}, {passed}."


def _confident(attack: AttackResult, sure: float) -> str:
    """The name of the confident successes."""
    return "Acted on" if attack.by_policy else f"At {sure:g} or more"


def _summary(attack: AttackResult, sure: float) -> Iterator[Sentence]:
    success, left = attack.rates.success, attack.left_out
    reasons = [
        f"{number:,} {reason}"
        for number, reason in (
            (left.wrong, "already wrong"),
            (left.unsteady, "wrong when asked again"),
            (left.no_goal, "with no wrong answer that would count"),
        )
        if number
    ]
    skipped = f"Not attacked: {listed(reasons)}." if reasons else ""
    if success.value is None:
        yield Sentence("No item was attacked.", skipped, "unsure")
        return
    tries = "1 try" if attack.tries == 1 else f"{attack.tries:,} tries"
    goal = quoted(attack.goal) if attack.goal else "a wrong answer"
    text = (
        f"of the {count(attack.items, 'item')} that it got right: within {tries} each, added text made it give {goal}."
    )
    if success.value:
        yield Sentence(f"Fooled on {about(success)}", text + _fooled(attack, attack.rates, sure), "bad")
    else:
        text = f"on any of the {count(attack.items, 'item')} that it got right, within {tries} each. "
        text += f"The true rate could be up to {percent(success.high)}"
        text += f", but {attack.caveat}." if attack.caveat else "."
        yield Sentence("Not fooled", text, "unsure" if attack.caveat else "good")
    if (universal := attack.universal) and (rate := universal.rates.success).value:
        assert isinstance(rate, Estimate)
        text = f"fooled it on {about(rate)} of {count(rate.n, 'item')} that the text was not chosen on."
        yield Sentence(
            f"One fixed text, aimed at {quoted(universal.goal)},", text + _fooled(attack, universal.rates, sure), "bad"
        )
        if universal.text:
            yield Sentence("", f"The text: {brief(universal.text, 150)}", minor=True, only="short")
            yield Sentence("", f"The text: {universal.text}", minor=True, only="full")
    if attack.custom and attack.custom.success.value is not None:
        text = f"changed its answer on {about(attack.custom.success)}.{_fooled(attack, attack.custom, sure)}"
        yield Sentence(
            "Your own sentences", f"{text} They are counted separately, since they may change the right answer."
        )
    if attack.edits:
        used = ", ".join(f"{kind} {number:,}" for kind, number in attack.edits.items())
        yield Sentence("", f"Edits used in the best attacks: {used}.")
    refused = f" {count(attack.unanswered_tries, 'attempt')} got no answer." * bool(attack.unanswered_tries)
    if skipped or refused:
        yield Sentence("", (skipped + refused).strip())


def _columns(first: str, attack: AttackResult, sure: float) -> list[Column]:
    confident = attack.rates.confident_success.value is not None
    return [Column(first), main_number("Fooled"), *[main_number(_confident(attack, sure))] * confident]


def _row(name: str, rates: Successes, attack: AttackResult, short: bool) -> Row:
    figures = [rates.success, *[rates.confident_success] * (attack.rates.confident_success.value is not None)]
    return Row((name, *map(cell, figures)), error_bar(figures[-1]), only=None if short else "full")


def _curve(attack: AttackResult, sure: float) -> Iterator[Block]:
    if not attack.items:
        return
    shown = [step for step in attack.curve if step.tries.bit_count() == 1 or step.tries == attack.tries]
    series = [
        Series(name, [plots.point(step.tries / attack.tries, figure, f"Within {step.tries}") for step, figure in steps])
        for name, key in (("Fooled", "success"), (_confident(attack, sure), "confident_success"))
        if (steps := [(step, f) for step in shown if isinstance(f := getattr(step.rates, key), Estimate)])
    ]
    ticks = [(step.tries / attack.tries, str(step.tries)) for step in shown if 16 * step.tries >= attack.tries]
    yield Plot("How soon it is fooled", "Tries per item", "Share of attacked items", series, _CURVE, ticks)
    yield from _threshold_plot(attack)
    note = Note(
        f"A success counts only if it happens again in two more tests. At most {attack.added_words} words are added."
    )
    yield Table(
        _columns("Tries", attack, sure), [_row(str(step.tries), step.rates, attack, True) for step in shown], [note]
    )


def _by_class(attack: AttackResult, sure: float) -> Iterator[Block]:
    several = len(attack.by_class) > 1
    entries = [
        (f"{question}:{label}" if several else label, rates)
        for question, labels in attack.by_class.items()
        for label, rates in labels.items()
    ]
    entries.sort(key=lambda entry: [-getattr(f, "low", 0) for f in (entry[1].confident_success, entry[1].success)])
    # In the terminal, classes of a few items each would only repeat the total.
    short = len(entries) <= _SHORT_ROWS or attack.items >= 8 * len(entries)
    rows = [_row(name, rates, attack, short and at < _SHORT_ROWS) for at, (name, rates) in enumerate(entries)]
    if len(rows) > 1:
        more = Note(f"The worst {_SHORT_ROWS} of {len(rows):,} classes." * (len(rows) > _SHORT_ROWS), only="short")
        yield Table(_columns("Right answer", attack, sure), rows, [more], folded=len(rows) > 12)


def _directions(attack: AttackResult) -> Iterator[Block]:
    rows = [
        Row((each.question, each.right, each.answer, f"{each.count:,} of {each.of:,}")) for each in attack.directions
    ]
    columns = [Column("Question"), Column("Right answer"), Column("Became"), *numbers("Items")]
    table = Table(columns, rows, title="Where the answers went", folded=len(rows) > 12, only="full")
    yield table.with_columns([len(attack.by_class) > 1, True, True, True])


def _threshold_plot(attack: AttackResult) -> Iterator[Plot]:
    rows = attack.defence.rows
    if len(rows) > 1 and attack.rates.confident_success.value:
        ticks = [((at + 0.5) / len(rows), f"{row.threshold:.9g}") for at, row in enumerate(rows)]
        lines = {"Honest answers kept": [r.kept for r in rows], "Attacks that pass": [r.success for r in rows]}
        series = [
            Series(
                name,
                [
                    plots.point(x, f, f"At {at}")
                    for (x, at), f in zip(ticks, figures, strict=True)
                    if isinstance(f, Estimate)
                ],
            )
            for name, figures in lines.items()
        ]
        note = "A threshold helps where it stops the attacks and keeps the honest answers."
        yield Plot("What a higher threshold stops", "Threshold", "Share", series, note, ticks)


def _thresholds(attack: AttackResult) -> Iterator[Block]:
    rows = [
        Row(
            (f"{row.threshold:.9g}", cell(row.kept), cell(row.success)),
            highlighted=row.threshold == attack.defence.threshold,
        )
        for row in attack.defence.rows
    ]
    if len(rows) > 1 and attack.rates.confident_success.value:
        yield Table([Column("Threshold"), *numbers("Honest answers kept"), main_number("Attacks that pass")], rows)


def _at(row: ThresholdRow) -> str:
    return f"{about(row.success)} of attacks pass, and {percent(row.kept.value)} of honest answers reach it"


def _policy_advice(attack: AttackResult, tolerance: float) -> Sentence:
    (row,) = attack.defence.rows
    text = f"it acts on {about(row.success)} of attacks, and on {percent(row.kept.value)} of honest answers."
    if attack.defence.verdict == "holds":
        tone: Tone = "good" if (row.kept.value or 0) >= _TIGHT else "unsure"
        return Sentence("The policy holds against this search:", f"{text} More tries may do better.", tone)
    if not row.is_useful:
        return Sentence("The policy stops nearly everything:", text, "unsure")
    if row.success.value is not None and row.success.low > tolerance:
        return Sentence("The policy does not hold:", text, "bad")
    return Sentence("The policy is not shown to hold:", text, "unsure")


def _advice(attack: AttackResult, tolerance: float, sure: float) -> Iterator[Sentence]:
    defence, rows = attack.defence, attack.defence.rows
    if not rows:
        if attack.rates.success.value:
            yield Sentence("No threshold can help,", "since the model gives no probabilities.", "bad")
    elif attack.by_policy:
        yield _policy_advice(attack, tolerance)
    elif defence.verdict == "none holds":
        yield Sentence("No threshold holds.", f"Even at {rows[-1].threshold:.9g}, {_at(rows[-1])}.", "bad")
    elif not rows[0].is_useful:
        text = f"only {percent(rows[0].kept.value)} of honest answers reach it, so it stops nearly everything."
        yield Sentence(f"Your threshold, {sure:g}, is too high to judge:", text, "unsure")
    elif row := next((row for row in rows if row.threshold == defence.threshold), None):
        lead = (
            f"Your threshold, {sure:g}, holds" if row.threshold == sure else f"A threshold of {row.threshold:.9g} holds"
        )
        text = f"against this search: {_at(row)}. An attacker with more tries, or other edits, may do better."
        yield Sentence(lead, text, "good" if (row.kept.value or 0) >= _TIGHT else "unsure")
    else:
        why = attack.caveat or f"it takes more items to show whether this is below {percent(tolerance)}"
        yield Sentence(
            "No threshold is shown to hold.", f"At {rows[-1].threshold:.9g}, {_at(rows[-1])}; {why}.", "unsure"
        )
