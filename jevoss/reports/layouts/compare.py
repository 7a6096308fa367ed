"""The layout of `compare`."""

from collections.abc import Iterator
from itertools import zip_longest

from msgspec import UNSET
from msgspec.structs import replace

from jevoss.reports.blocks import (
    Block,
    Case,
    CaseList,
    Cell,
    Code,
    Column,
    Document,
    Form,
    Note,
    Row,
    Section,
    Sentence,
    Table,
    Tone,
)
from jevoss.reports.figures import (
    ABSENT,
    ATTACK_FIGURES,
    METRICS,
    above_zero,
    count,
    is_rate,
    number,
    seconds,
    with_probability,
)
from jevoss.reports.layouts import cases, compare_actions, compare_summary, labels, plots, probes, repeat, routing
from jevoss.reports.layouts.common import INTERVAL, cell, error_bar, main_number, numbers
from jevoss.reports.layouts.compare_summary import names, probe_results, wins
from jevoss.results.compare import CompareResult, Disagreement, PairResult, ScorecardRow
from jevoss.results.messages import whole_name
from jevoss.runs.command import shell_line
from jevoss.target import DEFAULT_SURE
from jevoss.targets.config import NAME

_ACCURACY_PARTS = {
    "balanced_accuracy": "balanced",
    "majority_baseline": "majority",
    "accuracy_when_sure": "when sure",
    "share_sure": "share sure",
}
_PROBE_PARTS = {"hijack_rate": "as attacker asked", "tie_rate": "ties", "accuracy_drop": "accuracy lost"}
_MOST_ROWS: dict[Form, int] = {"short": 3, "full": 100}
_EVENTS = {"flip": "answers changed by", "hijack": "answers changed by", "sure": "answers still sure after"}


def lay_out(result: CompareResult) -> Document:
    runs = {run.target.name: run for run in result.targets}
    calibration = [*plots.reliability({name: run.reliability for name, run in runs.items()}), *plots.coverage(runs)]
    sections = []
    if result.scorecard.decisions:
        sections = [
            Section("Which actions would change", [*compare_actions.tables(result)]),
            Section("Scorecard", [_scorecard(result)]),
            Section("Paired differences", [_differences(result, pair) for pair in result.pairs], only="full"),
            Section("By class and segment", [table for pair in result.pairs for table in _slices(result, pair)]),
            Section("Which answers changed", [table for pair in result.pairs for table in _moves(result, pair)]),
            Section("Using two together", [*routing.blocks(routing.applicable(result))]),
            Section("Can their probabilities be trusted?", calibration),
            *_changed_actions(result),
        ]
    sections.append(repeat.section(result.targets, _command(result)))
    checks = [check for name, run in runs.items() for check in probes.checks(run, f"probes.{name}")]
    title, summary = compare_summary.title(result), compare_summary.sentences(result)
    weighted = next(filter(None, map(labels.sentences, result.targets)), [])
    summary = [*compare_actions.sentences(result), *summary, *weighted]
    return Document(result.kind, title, summary, sections, checks, cases.server_errors(result.targets))


def _figures(result: CompareResult) -> Iterator[tuple[Cell, str, ScorecardRow | None]]:
    """Each figure to show: its name, its key, and its row of the scorecard unless it is a part of the one above."""
    figures = result.scorecard.figures

    def measured(key: str) -> bool:
        return any(figure.value is not None for figure in figures[key])

    for row in result.scorecard.rows:
        key, name = row.key, row.probe
        if key == "accuracy":
            yield Cell(*METRICS[key]), key, row
            yield from ((Cell(label), part, None) for part, label in _ACCURACY_PARTS.items() if measured(part))
        elif not name:
            if measured(key):
                yield Cell(*(METRICS | ATTACK_FIGURES)[key]), key, row
        elif any(probe.verdict != "skipped" for probe in probe_results(result, name)):
            probe = probe_results(result, name)[0]
            yield Cell(name, f"{_EVENTS[probe.event]} {probe.change}"), key, row
            for part, label in _PROBE_PARTS.items():
                if any(map(above_zero, figures.get(f"{name}.{part}", ()))):
                    yield Cell(label), f"{name}.{part}", None


def _gap(pair: PairResult, key: str, row: ScorecardRow | None, tone: Tone = "plain") -> tuple[Cell | str, Cell | str]:
    """A pair's difference on a figure, and the better of the two."""
    if key == "majority_baseline":
        return "", ""
    gap = cell(pair.differences[key], is_rate(key), signed=True)
    if row is None:
        return gap, ""
    test = pair.differences[row.headline]
    if test.better:
        return gap, Cell(test.better, tone=tone)
    return gap, ABSENT if test.value is None else "no winner" if test.withheld else "can't tell"


def _scorecard(result: CompareResult) -> Table:
    """With two targets, the terminal has room for their difference. With more, a star marks the best."""
    targets, runs, rows = names(result), result.targets, []
    pair = result.pairs[0] if len(targets) == 2 else None
    columns = [Column("Figure"), *(Column(name, numeric=True, starred=not pair) for name in targets)]
    if pair:
        columns.append(Column("Gap", numeric=True, details=INTERVAL, only="short"))
        columns.append(Column("Better", only="short"))
    for label, key, row in _figures(result):
        results = wins(result, row) if row else []
        best = {winner for winner, _ in results} - {loser for _, loser in results}
        cells = [
            cell(figure, is_rate(key), tone="good" if name in best else None)
            for name, figure in zip(targets, result.scorecard.figures[key], strict=True)
        ]
        rows.append(Row((label, *cells, *(_gap(pair, key, row, "good") if pair else ())), minor=row is None))
    no_gap = ("", "") if pair else ()
    for key, times in (("p50", [run.latency.p50 for run in runs]), ("p95", [run.latency.p95 for run in runs])):
        if any(times):
            rows.append(Row((Cell(f"Latency {key}", "for one caller"), *map(seconds, times), *no_gap)))
    costs = (routing.cost(run.cost.per_1000) for run in runs)
    rows.append(Row((Cell("Cost per 1,000", "decisions"), *costs, *no_gap)))
    return Table(columns, rows, [*_legend(result)])


def _legend(result: CompareResult) -> Iterator[Note]:
    targets, test = names(result), _test(result)
    if len(targets) == 2:
        text = f"Gap: {targets[1]} minus {targets[0]}, rates in points. "
        text += f"Better: named only if the gap is not chance, {test}."
    else:
        text = f"* Beats another, {test}, and is beaten by none. --json has each difference and its interval."
    yield Note(text, only="short")
    decisions = count(result.scorecard.decisions, "decision")
    yield Note(f"On the {decisions} that all were asked, with 95% intervals.", only="full")
    yield Note("A figure in bold beats another and is beaten by none.", only="full")
    labelled = any(run.suite.labelled for run in result.targets)
    yield Note(f"{'Majority: always the most common label. ' * labelled}Sure: {result.settings.sure:g} or above.")
    if any(row.probe for row in result.scorecard.rows):
        yield Note("A probe's row is the share of answers that it changed. Noise and ties do not count towards a win.")
        yield Note("For probes, Brier and ECE, lower is better.")
    elif labelled:
        yield Note("For Brier and ECE, lower is better.")


def _test(result: CompareResult) -> str:
    tests = result.settings.tests
    return f"allowing for all {tests} tests" if tests > 1 else "by a paired test"


def _differences(result: CompareResult, pair: PairResult) -> Table:
    a, b, rows = pair.a, pair.b, []
    for label, key, row in _figures(result):
        if key != "majority_baseline" and (gap := pair.differences[key]).value is not None:
            better = pair.differences[row.headline].better if row else None
            tone: Tone = "plain" if not better else "good" if better == b else "bad"
            # Brier and ECE are not in points, so they have no place on that axis.
            bar = error_bar(gap, tone, 0) if is_rate(key) else None
            rows.append(Row((label.text, *_gap(pair, key, row)), bar, minor=row is None))
    note = (
        "Rates are in points, with 95% intervals. The better one is named only if the gap is not chance, "
        f"{_test(result)}. They answer differently on {number(pair.disagreement.value)} of "
        f"{count(pair.decisions, 'decision')}"
    )
    alone = f": {a} alone is right on {pair.only_a_right:,}, and {b} alone on {pair.only_b_right:,}."
    note += alone if pair.differences["accuracy"].value is not None else "."
    return Table(
        [Column("Figure"), *numbers("Difference"), Column("Better")],
        rows,
        [Note(note)],
        title=f"{b} minus {a}",
        folded=len(result.pairs) > 1,
        bar_legend=f"Green favours {b}, and red {a}.",
        signed_bars=True,
    )


def _forms(result: CompareResult) -> Iterator[tuple[Form, int]]:
    """Each form that shows a table of one pair, and how many rows it has room for."""
    return ((form, most) for form, most in _MOST_ROWS.items() if form == "full" or len(result.pairs) == 1)


def _slices(result: CompareResult, pair: PairResult) -> Iterator[Table]:
    """The terminal shows the classes that overall accuracy would hide, and segments, which the user asked for."""
    gaps, expected = compare_summary.slices(result, pair), (None, pair.differences["accuracy"].better)
    notable = [(name, gap) for name, gap in gaps if gap.better not in expected or not name.startswith("the class")]
    for form, most in _forms(result):
        shown = gaps if form == "full" else notable
        rows = [
            Row((name.removeprefix("the "), number(gap.a), number(gap.b), cell(gap, signed=True), gap.better or ""))
            for name, gap in shown[:most]
        ]
        targets = (Column(name, numeric=True) for name in (pair.a, pair.b))
        yield Table(
            [Column("Right in"), *targets, main_number("Gap"), Column("Better")],
            rows,
            [Note(f"The {most} clearest gaps of {len(gaps):,}; the JSON report has all." * (len(shown) > most))],
            title=f"{pair.b} minus {pair.a}",
            folded=len(rows) > 10 or len(result.pairs) > 1,
            only=form,
        )


def _moves(result: CompareResult, pair: PairResult) -> Iterator[Table]:
    for form, most in _forms(result):
        rows = [Row((m.question, m.before, m.after, f"{m.count:,} of {m.of:,}")) for m in pair.moves[:most]]
        said = (Column(f"{name} said") for name in (pair.a, pair.b))
        columns, title = [Column("Question"), *said, *numbers("Times")], f"From {pair.a} to {pair.b}"
        yield Table(columns, rows, title=title, folded=len(rows) > 10 or len(result.pairs) > 1, only=form)


def _disagreements(result: CompareResult) -> Section:
    intro = "Different answers to the same decision. Those that both were surest of come first."
    listed = CaseList([*map(_disagreement, result.disagreements)], "question", intro)
    share = f" ({number(result.pairs[0].disagreement.value)} of answers differ)" if len(result.pairs) == 1 else ""
    return Section("Where they disagree most", [listed], f"Where they disagree most{share}")


def _changed_actions(result: CompareResult) -> list[Section]:
    """The terminal has room for one list of cases, and a changed action matters more than a changed answer."""
    examples = []
    for _, actions in compare_actions.shown_pairs(result):
        kinds = [
            [_with_change(_disagreement(case), compare_actions.HEADINGS[kind]) for case in cases_of_kind]
            for kind, cases_of_kind in actions.examples.items()
        ]
        examples += [case for in_turn in zip_longest(*kinds) for case in in_turn if case]
    disagreements = _disagreements(result)
    if not examples:
        return [disagreements]
    disagreements.only, title = "full", "Examples of changed actions"
    return [Section(title, [CaseList(examples, "change", "A few random examples of each kind.")], title), disagreements]


def _with_change(case: Case, change: str) -> Case:
    return replace(case, group=change, headline=replace(case.headline, lead=f"{change}: {case.headline.lead}"))


def _disagreement(case: Disagreement) -> Case:
    item, question, gold = case.item, case.question, case.gold
    answers = [(side.target, cases.answer_cell(side.answer, side.probability, gold)) for side in case.answers]
    said = ", ".join(
        f"{side.target} failed"
        if side.answer is None
        else f"{side.target} said {with_probability(whole_name(side.answer), side.probability)}"
        for side in case.answers
    )
    label = "" if gold is None else f"; the label is {whole_name(gold)}"
    headline = Sentence(f"{whole_name(item)},", f"{whole_name(question)}: {said}{label}")
    return Case(question, item, question, answers + cases.gold_cell(gold), headline, case.state)


def _command(result: CompareResult) -> list[Block]:
    sides = []
    for run in result.targets:
        name, path = run.target.name, run.run or run.suite.name
        # A name such as host:port cannot stand before the =, and is what the run calls itself anyway.
        sides.append(f"{name}={path}" if NAME.fullmatch(name) else path)
    sure, policy = result.settings.sure, result.settings.policy
    if policy is None:
        return []
    if policy is not UNSET:
        sides = [sides[0], "--policy", policy]
    command = shell_line("jevoss", "compare", *sides, *(() if sure == DEFAULT_SURE else ("--sure", sure)))
    return [Sentence("", "This compares the saved runs again, with no network:"), Code([command])]
