"""What a comparison shows of the actions that would change."""

from collections.abc import Iterator

from jevoss.reports.blocks import Column, Form, Note, Row, Sentence, Table
from jevoss.reports.figures import about, count, listed, percent
from jevoss.reports.layouts.common import cell, numbers
from jevoss.results.compare import ActionChanges, ActionRule, ActionShares, CompareResult, PairResult
from jevoss.results.estimate import Estimate

HEADINGS = {"act_to_review": "Act to review", "review_to_act": "Review to act", "other_answer": "Another answer"}
_PHRASES = ("would go to review", "would no longer be reviewed", "would be acted on with another answer")
_MOST_CLASSES: dict[Form, int] = {"short": 5, "full": 100}


def shown_pairs(result: CompareResult) -> list[tuple[PairResult, ActionChanges]]:
    """The first target is what runs today."""
    return [(pair, pair.actions) for pair in result.pairs if pair.actions and pair.a == result.pairs[0].a]


def _parts(shares: ActionShares) -> list[Estimate]:
    return [getattr(shares, key) for key in HEADINGS]


def sentences(result: CompareResult) -> Iterator[Sentence]:
    for pair, actions in shown_pairs(result):
        changed = actions.shares.changed
        if not changed.value:
            text = f"on {count(changed.n, 'decision')}. On more cases, up to {percent(changed.high)} could change."
            yield Sentence(f"With {pair.b}, no action would change", text)
            continue
        parts = zip(_parts(actions.shares), _PHRASES, strict=True)
        text = f"{listed([f'{percent(share.value)} {phrase}' for share, phrase in parts if share.value])}."
        text += f" The share that is acted on goes from {percent(actions.acted_a.value)} to "
        text += f"{percent(actions.acted_b.value)}."
        yield Sentence(f"With {pair.b}, {about(changed)} of actions would change:", text, "unsure")


def tables(result: CompareResult) -> Iterator[Table]:
    for pair, actions in shown_pairs(result):
        classes = [each for each in actions.by_class if each.shares.changed.value]
        several = len({each.question for each in actions.by_class}) > 1
        columns = [Column(f"{pair.a} said"), *numbers("Decisions", *HEADINGS.values())]
        for form, most in _MOST_CLASSES.items() if classes else ():
            rows = [_row("anything", actions.shares, minor=False)]
            for each in classes[:most]:
                rows.append(_row(f"{each.question}: {each.label}" if several else each.label, each.shares, minor=True))
            notes = [
                Note(f"The {most} classes with the most changes, of {len(classes):,}." * (len(classes) > most)),
                Note(_rules(pair, actions, result.settings.sure)),
                Note(f"Left out: {count(actions.unanswered, 'decision')} with no answer." * bool(actions.unanswered)),
            ]
            yield Table(columns, rows, notes, title=f"From {pair.a} to {pair.b}", only=form)


def _row(name: str, shares: ActionShares, minor: bool) -> Row:
    return Row((name, f"{shares.changed.n:,}", *map(cell, _parts(shares))), minor=minor)


def _rules(pair: PairResult, actions: ActionChanges, sure: float) -> str:
    words: dict[ActionRule, str] = {
        "policy": "by its policy",
        "logged": "as its log says",
        "sure": f"at {sure:g} or above (--sure)",
    }
    if actions.rule_a == actions.rule_b == "sure":
        return f"Both act {words['sure']}."
    return f"{pair.a} acts {words[actions.rule_a]}, and {pair.b} {words[actions.rule_b]}."
