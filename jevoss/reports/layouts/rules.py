"""A rule for acting: the sentences and the section of `calibrate` and `tune`, and of a run under a policy."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import UnsetType

from jevoss.reports.blocks import Block, Cell, Column, Form, Note, Row, Section, Sentence, Table, Tone
from jevoss.reports.figures import about, count, exact_percent, listed, quoted
from jevoss.reports.layouts.common import INTERVAL, cell
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.messages import whole_name
from jevoss.results.rule import Guarantee, RuleFigures, RuleReport

TITLE = "When to act"
_MOST_CLASSES: dict[Form, int] = {"short": 4, "full": 200}


def sentences(report: RuleReport) -> list[Sentence]:
    """What was not promised comes first."""
    lost = list(_lost_classes(report.chosen))
    refused = [_no_promise(each) for each in report.guarantees if not each.promised]
    promises = [_promise(each, report) for each in report.guarantees if each.promised]
    today = f" Today's threshold, {report.sure:g}, acts on {_acting(report.at_sure)}"
    acting = Sentence("The rule acts", f"on {_acting(report.chosen)}{today}")
    warnings = [Sentence("", str(warning), "unsure") for warning in report.warnings]
    return [*refused, *lost, *promises, acting, *_unprotected(report), *_cost(report), *warnings]


def section(report: RuleReport, how_to_apply: str = "") -> Section:
    columns = {"Rule": report.chosen, f"At {report.sure:g}": report.at_sure}
    note = f"The figures are from {count(report.judged_items, 'item')}, each decided by a rule that never saw it."
    if report.reserved_items:
        note += f" Another {report.reserved_items:,} were reserved to test the guarantees."
    protected = [each.name for each in report.guarantees if each.name]
    return Section(TITLE, [*_tables(columns, report.review_all, protected, note), Note(how_to_apply, only="full")])


def run_sentences(figures: RuleFigures) -> list[Sentence]:
    """For a run under a policy."""
    cost = "" if figures.cost.value is None else f" It costs {_amount_about(figures.cost)} per case."
    return [*_lost_classes(figures), Sentence("The policy acts", f"on {_acting(figures)}{cost}")]


def run_sections(figures: RuleFigures | UnsetType, only: Form | None) -> list[Section]:
    return [Section(TITLE, [*_tables({"The policy": figures}, None, (), "")], only=only)] if figures else []


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"


def _amount_about(figure: Estimate) -> str:
    return f"{_amount(figure.value)} ({_amount(figure.low)} to {_amount(figure.high)})"


def _acting(figures: RuleFigures) -> str:
    if not figures.automated.value:
        return "no case."
    right = "" if figures.accuracy.value is None else f", and {about(figures.accuracy)} of those are right"
    if figures.calls_automated and figures.calls_automated.value is not None:
        calls = about(figures.calls_automated)
        return f"{calls} of calls in full. It acts on {about(figures.automated)} of answers{right}."
    return f"{about(figures.automated)} of cases{right}."


def _no_promise(guarantee: Guarantee) -> Sentence:
    rate = exact_percent(guarantee.rate)
    if guarantee.name is None:
        text = f"{guarantee.reason}. So every case goes to review."
        return Sentence(f"It cannot promise {rate} right:", text, "bad")
    text = f"{guarantee.reason}. So every answer other than this class goes to review."
    return Sentence(f"It cannot promise {rate} for {quoted(guarantee.name)}:", text, "bad")


def _promise(guarantee: Guarantee, report: RuleReport) -> Sentence:
    rate, shared = exact_percent(guarantee.rate), sum(each.promised for each in report.guarantees) > 1
    confidence = f"with {exact_percent(report.confidence)} confidence{' for all promises together' * shared}."
    if guarantee.name is None:
        return Sentence(f"At least {rate}", f"of the answers that are acted on are right, {confidence}", "good")
    text = f"at most {rate} of its cases are acted on wrongly, {confidence}"
    return Sentence(f"{quoted(guarantee.name)} is protected:", text, "good")


def wrong_answers_are_unlimited(report: RuleReport) -> bool:
    """Neither --accuracy nor --costs was given."""
    return report.chosen.cost.value is None and all(each.name is not None for each in report.guarantees)


def _unprotected(report: RuleReport) -> Iterator[Sentence]:
    """With --protect alone, the rule automates all that it can, however inaccurate."""
    right = report.chosen.accuracy
    if report.guarantees and wrong_answers_are_unlimited(report) and right.value is not None:
        wrong = Estimate(1 - right.value, 1 - right.high, 1 - right.low, right.n)
        text = "--protect limits only the mistakes in the classes that it names. --accuracy limits all of them."
        yield Sentence(f"{about(wrong)} of the automated answers are wrong.", text, "unsure")


def lost_by_rule(figures: RuleFigures) -> list[str]:
    return figures.lost


def _lost_classes(figures: RuleFigures) -> Iterator[Sentence]:
    if names := figures.lost:
        worst = figures.missed[names[0]]
        text = f"{about(worst)} of its {count(worst.n, 'case')} are acted on wrongly."
        if others := [quoted(name) for name in names[1:]]:
            text += f" It also fails on {listed(others) if len(others) < 4 else f'{len(others):,} other classes'}."
        yield Sentence(f"The rule fails on {quoted(names[0])}:", text, "bad")


def _cost(report: RuleReport) -> Iterator[Sentence]:
    cost, today, review, change = report.chosen.cost, report.at_sure.cost, report.review_all.cost, report.cost_change
    if cost.value is None or today.value is None or review.value is None or change.value is None:
        return
    text = f"against {_amount(today.value)} at {report.sure:g} and {_amount(review.value)} for reviewing everything."
    tone: Tone = "good"
    if cost.high >= review.value:
        costlier = cost.low > review.value
        text += " Reviewing everything is cheaper." if costlier else " It is not shown to beat reviewing everything."
        tone = "bad" if costlier else "unsure"
    elif change.high >= 0:
        text += f" It {'costs more than' if change.low > 0 else 'is not shown to beat'} acting at {report.sure:g}."
        tone = "unsure"
    yield Sentence(f"It costs {_amount_about(cost)} per case,", text, tone)


def _cost_cell(figure: Figure) -> Cell:
    if figure.value is None:
        return cell(figure)
    return Cell(_amount(figure.value), f"{_amount(figure.low)} to {_amount(figure.high)}")


def _tables(
    columns: Mapping[str, RuleFigures], review_all: RuleFigures | None, protected: Sequence[str], note: str
) -> Iterator[Block]:
    """`review_all` is exact, so it is shown without intervals."""
    shown = list(columns.values())
    first, every = shown[0], [*shown, review_all] if review_all else shown

    def row(name: str, cells: list[Cell]) -> Row:
        return Row((name, *cells[: len(shown)], *(each.text for each in cells[len(shown) :])))

    calls = [cell(each.calls_automated) for each in every if each.calls_automated]
    head = [
        *([row("Calls with no review", calls)] if calls else []),
        row("Automated", [cell(each.automated) for each in every]),
        row("Of those, right", [cell(each.accuracy) for each in every]),
        *[row("Cost per case", [_cost_cell(each.cost) for each in every])] * (first.cost.value is not None),
    ]
    watched = {*protected, *first.watched}
    names = sorted(first.missed, key=lambda name: (name not in watched, -max(f.missed[name].low for f in shown)))
    headings = [Column(""), *(Column(name, numeric=True, details=INTERVAL) for name in columns)]
    headings += [Column("Review all", numeric=True)] if review_all else []
    for form, most in _MOST_CLASSES.items():
        rows = [
            row(f"Missed: {whole_name(first.full_names.get(name, name))}", [cell(f.missed[name]) for f in every])
            for name in names[:most]
        ]
        meaning = "Missed: the share of a class's cases that are acted on wrongly." * bool(rows)
        which = "protected, costly or worst" if watched else "worst"
        worst = f"These are the {most} {which} of {len(names):,} classes; the JSON has all." * (len(names) > most)
        yield Table(headings, [*head, *rows], [Note(meaning), Note(worst), Note(note)], only=form)
