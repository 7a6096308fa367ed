"""The layout of `calibrate`."""

from collections.abc import Iterator

from jevoss.reports.blocks import (
    Block,
    Cell,
    Check,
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
from jevoss.reports.figures import ABSENT, METRICS, about, count, exact_percent, number, percent
from jevoss.reports.layouts import calibrate_summary, classes, plots, repeat, rules, run_summary
from jevoss.reports.layouts.calibrate_summary import changes_little, class_rows, exact
from jevoss.reports.layouts.common import cell, error_bar, main_number, numbers
from jevoss.results.calibrate import CalibrateResult, ConformalCheck, FitSummary, Threshold, Thresholds
from jevoss.results.estimate import figures_by_name
from jevoss.runs.command import shell_line

_MOST_QUESTIONS: dict[Form, int] = {"short": 10, "full": 100}
_MOST_CLASSES: dict[Form, int] = {"short": 4, "full": 200}
_TONES: dict[str, Tone] = {"holds": "good", "broken": "bad", "unclear": "unsure", "skipped": "plain"}
_THRESHOLDS = "Act at: the threshold for the server's own probabilities. Calibrated: the one to use with --calibration."
_HOW_TO_APPLY = "To correct the probabilities, use --calibration FILE in eval, probe, ask or serve."
_HOW_TO_APPLY_RULE = (
    "Apply the rule with --policy FILE in eval, probe, attack, ask or serve, or with jevoss.load_policy."
)


def lay_out(result: CalibrateResult) -> Document:
    threshold, fit = result.threshold, result.fit
    fitted = fit.status == "fitted"
    # A rule with costs has a calibration for each class, so the temperatures are a side issue.
    only: Form | None = "full" if result.rule else None
    command = shell_line("jevoss", "calibrate", result.run, "--accuracy", threshold.accuracy)
    refit = [Code([line]) for line in [result.command if result.rule else command] if line]
    sections = [
        *([rules.section(result.rule, _HOW_TO_APPLY_RULE)] if result.rule else _threshold_sections(result)),
        Section("Before and after calibration", [_temperatures(fit), *_gains(result)] if fitted else [], only=only),
        Section("Conformal sets", [_conformal_sets(result.held_out.conformal)] if fitted else [], only=only),
        classes.confusions(result.evaluation),
        repeat.section(
            [result], [Sentence("", "This fits the saved run again, with no network:"), *refit] if refit else []
        ),
    ]
    check = Check("run", "fit", "passed" if fitted else "error", str(fit.reason or "The fit converged."))
    title = f"Calibration of {run_summary.title(result.target, result.suite)}"
    return Document(result.kind, title, calibrate_summary.sentences(result), sections, [check])


def _threshold_sections(result: CalibrateResult) -> list[Section]:
    threshold = result.threshold
    return [
        Section(
            "When to act",
            [*_by_class(threshold), *_by_question(threshold), *_pooled_code(threshold), *_coverage(result)],
        ),
        Section("The threshold under each probe", [_under_probes(threshold)]),
    ]


def _by_class(threshold: Thresholds) -> Iterator[Table]:
    """At the overall threshold, or without one at each question's."""
    overall = threshold.overall
    classes = class_rows(threshold, *([overall] if overall.value is not None else threshold.by_question.values()))
    at = "its threshold" if overall.value is None else exact(overall.value)
    note = f"Always giving the most common answer is {percent(overall.majority_baseline.value)} right."
    for form, most in _MOST_CLASSES.items():
        rows = [
            Row((name, f"{c.missed.n:,}", cell(c.automated), cell(c.missed, tone="bad" if c.lost else None)))
            for name, c in list(classes.items())[:most]
        ]
        worst = f"The worst {most} of {len(classes):,} classes; the file has all." * (len(classes) > most)
        columns = [Column(f"Class, at {at}"), *numbers("Cases"), *map(main_number, ("Acted on", "Missed"))]
        notes = [
            Note("Missed: acted on wrongly. Both are shares of all cases with that label."),
            Note(worst),
            Note(note),
        ]
        yield Table(columns, rows, notes, title="The threshold, class by class", folded=len(rows) > 10, only=form)


def _by_question(threshold: Thresholds) -> Iterator[Block]:
    """The thresholds that each form has room for, as a table and as code. Questions that have one come first."""
    questions = sorted(threshold.by_question.items(), key=lambda entry: entry[1].value is None)
    any_threshold = any(question.value is not None for _, question in questions)
    for form, most in _MOST_QUESTIONS.items():
        rest = len(questions) - most
        if len(questions) > 1 and (any_threshold or rest <= 0 or form == "full"):
            yield Table(
                [Column("Question", details=""), *numbers("Act at", "Acted on", "Right here", "Calibrated")],
                [_question_row(name, question) for name, question in questions[:most]],
                [Note(_THRESHOLDS, only="full"), Note(f"The file has {count(rest, 'more question')}." * (rest > 0))],
                title="A threshold for each question",
                folded=len(questions) > _MOST_QUESTIONS["short"],
                only=form,
            )
        if lines := [f"if {test}:" for _, question in questions[:most] for test in question.code.values()]:
            yield Sentence("In your code,", "with answers = reply['answers'] as the server sends it:", only=form)
            yield Code(lines, "python", only=form)


def _question_row(name: str, question: Threshold) -> Row:
    if question.value is not None:
        why_none = ""
    elif question.more_items:
        why_none = f"needs about {question.more_items:,} more different items"
    else:
        why_none = "not accurate enough" if question.cause == "not_accurate" else "does not look accurate enough"
    raw, calibrated = (ABSENT if at is None else exact(at) for at in (question.value, question.calibrated_value))
    right = number(question.observed_accuracy.value)
    return Row((Cell(name, why_none), raw, cell(question.coverage), right, calibrated))


def _pooled_code(threshold: Thresholds) -> Iterator[Block]:
    if len(threshold.by_question) > 1 and threshold.overall.code:
        yield Sentence("With one threshold,", "for each answer in reply['answers'].values():")
        yield Code([f"if {test}:  # {kind}" for kind, test in threshold.overall.code.items()], "python")


def _coverage(result: CalibrateResult) -> Iterator[Block]:
    threshold, series = result.threshold, plots.curve("", result.coverage_curve)
    if threshold.overall.value is not None:
        name = f"Act at {exact(threshold.overall.value)}"
        series += plots.threshold(name, threshold.overall.coverage, threshold.overall.observed_accuracy)
    promise = plots.level(f"The promise, {exact_percent(threshold.accuracy)}", threshold.accuracy)
    yield from plots.coverage_plot(series, *promise)
    yield Note(f"With no threshold, it is right {about(result.accuracy)} of the time.")


def _under_probes(threshold: Thresholds) -> Table:
    rows = []
    for name, probe in threshold.under_probes.items():
        tone = _TONES[probe.verdict]
        figures = (number(probe.coverage.value), cell(probe.accuracy), number(probe.baseline_accuracy.value))
        bar = error_bar(probe.accuracy, tone, threshold.accuracy)
        rows.append(Row((Cell(name, probe.change), *figures, Cell(probe.verdict, tone=tone)), bar))
    note = (
        "Pass: answers that reach the threshold after the change. Right: how many of those are right. "
        "Right before: the same without the change."
    )
    return Table(
        [
            Column("At the threshold"),
            *numbers("Pass"),
            main_number("Right"),
            *numbers("Right before"),
            Column("Promise"),
        ],
        rows,
        [Note(note, only="full")],
        bar_legend="The dot and its line show Right. The vertical line is the promise.",
    )


def _temperatures(fit: FitSummary) -> Table:
    rows = []
    for name, group in fit.groups.items():
        temperature = group.temperature
        effect = "was too sure" if temperature > 1 else "was too unsure"
        effect = "little change" if changes_little(temperature) else effect
        remark = effect if group.status == "fitted" else str(group.reason)
        rows.append(Row((Cell(name, remark), f"{temperature:.3g}", f"{group.items:,}")))
    # With one type of question, the default group is the same as that type's.
    rows = rows[1:] if len(rows) == 2 else rows
    return Table([Column("Group", details=""), *numbers("Temperature", "Items")], rows, title="Temperatures")


def _gains(result: CalibrateResult) -> Iterator[Block]:
    yield from plots.reliability({"": result.reliability.before}, "Before")
    yield from plots.reliability({"": result.reliability.after}, "After")
    held_out, rows = result.held_out, []
    before, after, changes = map(figures_by_name, (held_out.before, held_out.after, held_out.change))
    for key in before:
        change = cell(changes[key], rate=False, signed=True) if key in changes else ""
        rows.append(Row((Cell(*METRICS[key]), cell(before[key], rate=False), cell(after[key], rate=False), change)))
    columns = [Column("On unseen items"), *numbers("Before", "After"), main_number("Change")]
    yield Table(columns, rows, [Note("Ranges are 95% intervals.", only="full")])
    if calibrate_summary.is_worth_applying(result):
        yield Note(_HOW_TO_APPLY)


def _conformal_sets(levels: dict[str, ConformalCheck]) -> Table:
    rows = []
    for level, sets in levels.items():
        name = f"for {exact_percent(float(level))}"
        rows.append(Row((name, cell(sets.coverage), f"{sets.size:.1f}", percent(sets.share_single))))
    notes = [
        Note("A conformal set is a short list of options, in place of one answer."),
        Note("The figures are from items that the fit never saw.", only="full"),
    ]
    columns = [Column("Conformal set"), main_number("Has the right answer"), *numbers("Mean size", "One option")]
    return Table(columns, rows, notes)
