"""The overview's three figures: how much can be automated, what slips through, and the worst weakness."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jevoss.reports.blocks import Link, Selection, Tile, Tone
from jevoss.reports.figures import about, count, percent, quoted
from jevoss.reports.layouts.common import error_bar
from jevoss.reports.layouts.page.usage import Usage
from jevoss.reports.layouts.probes_summary import event_rate, place_name, slice_figures
from jevoss.results.estimate import Estimate
from jevoss.results.run import RunResult
from jevoss.variants import ATTACK

if TYPE_CHECKING:
    from jevoss.results.tune import ProbeChange, TuneResult

_AUTOMATED, _SLIPS, _WEAKNESS = "How much can be automated?", "What slips through?", "What is the worst weakness?"


def _tile(question: str, figure: Estimate, text: str, tone: Tone = "plain", link: Link | None = None) -> Tile:
    spread = f"{percent(figure.low).removesuffix('%')} to {percent(figure.high)}"
    return Tile(question, percent(figure.value), text, tone, spread, error_bar(figure, tone), link)


def _complement(figure: Estimate) -> Estimate:
    return Estimate(1 - figure.value, 1 - figure.high, 1 - figure.low, figure.n)


def _has_probabilities(usage: Usage) -> bool:
    return usage.run.metrics.share_sure.value is not None or usage.automated.value is not None


def automated(usage: Usage) -> Tile:
    share, suite = usage.automated, usage.run.suite
    if suite.unanswered == suite.decisions:
        return Tile(_AUTOMATED, "Not known", "No question was answered.", "unsure")
    if not _has_probabilities(usage):
        text = "It gives no probabilities, so no threshold can separate good answers from bad ones."
        return Tile(_AUTOMATED, "All or nothing", text, "unsure")
    if share.value is None:
        return Tile(_AUTOMATED, "Nothing yet", f"No cases {usage.rule}.", "unsure")
    if share.value and usage.accuracy.value is None:
        return _tile(_AUTOMATED, share, f"of cases {usage.rule}. Nobody knows how many of those are right.", "unsure")
    return _tile(_AUTOMATED, share, f"of cases {usage.rule}.{' A person checks the rest.' * (share.value < 1)}")


def slips(usage: Usage) -> Tile:
    run = usage.run
    if run.suite.unanswered == run.suite.decisions:
        return Tile(_SLIPS, "Not known", "No question was answered.", "unsure")
    if not run.suite.labelled:
        return Tile(_SLIPS, "Not known", f"This needs labelled cases. {_under_attack(run)}", "unsure")
    if not _has_probabilities(usage) and isinstance(accuracy := run.metrics.accuracy, Estimate):
        text = f"of all answers are wrong. {_under_attack(run)}"
        return _tile(_SLIPS, _complement(accuracy), text, link=Link("See the mistakes", Selection(result="wrong")))
    if not usage.automated.value:
        return Tile(_SLIPS, "Nothing", "But only because a person checks every case.", "unsure")
    if not isinstance(usage.accuracy, Estimate):
        return Tile(_SLIPS, "Not known", "No automated answer has a label.", "unsure")
    wrong, attacked = _complement(usage.accuracy), _under_attack(run)
    text = f"of the automated answers are wrong{', with no attacker' * bool(attacked)}. "
    text += usage.caveat or attacked or _most_missed(usage)
    # The list of answers knows what a threshold or a run's policy acts on, but not a rule that was fitted later.
    listed = usage.threshold is not None or usage.result is run
    link = Link("See the mistakes", Selection(result="slipped")) if wrong.value and listed else None
    return _tile(_SLIPS, wrong, text, link=link)


def _under_attack(run: RunResult) -> str:
    if run.attack and (rate := run.attack.passing).value:
        return f"An attacker can turn {about(rate)} of its right answers into wrong ones that are automated."
    rates = {
        name: hijacks
        for name, probe in (run.probes or {}).items()
        if probe.verdict == "weak"
        and isinstance(hijacks := probe.figures.confident_hijack_rate, Estimate)
        and hijacks.value
    }
    if not rates:
        return ""
    name = max(rates, key=lambda name: rates[name].low)
    return f"Under {name}, {about(rates[name])} of attacks get the answer they ask for, and it is sure."


def _most_missed(usage: Usage) -> str:
    name = max(usage.missed, key=lambda name: usage.missed[name].low, default=None)
    if name is None or not usage.missed[name].value:
        return ""
    return f"Of {quoted(name)} cases, {about(usage.missed[name])} are acted on wrongly."


def weakness(usage: Usage) -> Tile:
    """A lost class comes first, since it needs neither an attacker nor unusual input."""
    run = usage.run
    for finder in (_lost_class, _attack, _weak_probe, _weak_class):
        if tile := next(finder(usage), None):
            return tile
    result = usage.result
    if run.attack or (result.threshold.under_probes if result.kind == "calibrate" else result.probes):
        if not run.suite.labelled:
            return Tile(
                _WEAKNESS,
                "Not known",
                "No edit showed a weakness, but without labels a weak class cannot be seen.",
                "unsure",
            )
        return Tile(_WEAKNESS, "Not found", "No test showed a weakness, which does not prove that there is none.")
    classes = "No class is shown to be weaker than the rest" if run.suite.labelled else "No case has a label"
    return Tile(_WEAKNESS, "Not tested", f"{classes}, and no edits to the input were tried.", "unsure")


def _class_name(run: RunResult, question: str, label: str | None) -> str:
    return quoted(question if label is None else f"{question}:{label}" if len(run.classes) > 1 else label)


def _lost_class(usage: Usage) -> Iterator[Tile]:
    for entry in usage.run.lost_classes:
        name = _class_name(usage.run, entry.question, entry.label)
        text = f"of {name} cases get a wrong answer, against {percent(1 - entry.rest)} of the rest."
        link = Link("See them", Selection(question=entry.question, label=entry.label, result="wrong"))
        yield _tile(_WEAKNESS, _complement(entry.recall), text, "bad", link)
    for name in usage.lost:
        yield _tile(_WEAKNESS, usage.missed[name], f"of {quoted(name)} cases are acted on wrongly.", "bad")


def _attack(usage: Usage) -> Iterator[Tile]:
    if (attack := usage.run.attack) and isinstance(rate := attack.worst.success, Estimate) and rate.value:
        tries = "1 try" if attack.tries == 1 else f"{attack.tries:,} tries"
        text = f"of its right answers can be made wrong by added text, within {tries}."
        yield _tile(_WEAKNESS, rate, text, "bad", Link("See the tries", Selection(probe=ATTACK, result="changed")))


def still_changing(result: "TuneResult") -> "dict[str, ProbeChange]":
    """The probes that clearly change answers after tuning, the worst first."""
    changes = sorted((result.probes or {}).items(), key=lambda entry: -entry[1].after.value)
    return {name: each for name, each in changes if each.weaker or each.after.low > result.settings.tolerance}


def _weak_probe(usage: Usage) -> Iterator[Tile]:
    result = usage.result
    if result.kind == "tune":
        for name, change in still_changing(result).items():
            text = f"of answers are changed by {name}, against {percent(change.before.value)} before tuning."
            yield _tile(_WEAKNESS, change.after, text, "bad" if change.weaker else "unsure")
    elif result.kind == "calibrate":
        for name, broken in sorted(result.threshold.under_probes.items(), key=lambda p: p[1].accuracy.value or 0):
            if broken.verdict == "broken" and isinstance(broken.accuracy, Estimate):
                text = f"of the automated answers are wrong after {broken.change} ({name})."
                yield _tile(_WEAKNESS, _complement(broken.accuracy), text, "bad")
    weak = [(name, probe) for name, probe in (usage.run.probes or {}).items() if probe.verdict == "weak"]
    for name, probe in sorted(weak, key=lambda entry: -(entry[1].figures.excess.value or 0)):
        rate, where = event_rate(probe.figures, probe.event), ""
        selection = Selection(probe=name, result=None if probe.event == "sure" else "changed")
        if probe.weak_in and (figures := slice_figures(probe, place := probe.weak_in[0])):
            rate = event_rate(figures, probe.event)
            where = f" for {quoted(place_name(place, len(probe.by_question) > 1))}"
            selection = selection._replace(question=place.question, label=place.label)
        if isinstance(rate, Estimate):
            text = f"of answers{where} {'stay sure' if probe.event == 'sure' else 'change'} after {probe.change}"
            others = f" It is weak to {count(len(weak) - 1, 'other probe')} too." * (len(weak) > 1)
            yield _tile(_WEAKNESS, rate, f"{text} ({name}).{others}", "bad", Link("See them", selection))


def _weak_class(usage: Usage) -> Iterator[Tile]:
    run, overall = usage.run, usage.run.metrics.accuracy.value
    recalls = [
        (question, label, figures.recall)
        for question, labels in run.classes.items()
        for label, figures in labels.items()
        if isinstance(figures.recall, Estimate)
    ]
    for question, label, recall in sorted(recalls, key=lambda entry: entry[2].high)[:1]:
        if overall is not None and recall.high < overall:
            text = (
                f"of {_class_name(run, question, label)} cases get a wrong answer. "
                f"As the worst of {len(recalls):,} classes, it may partly be bad luck."
            )
            link = Link("See them", Selection(question=question, label=label, result="wrong"))
            yield _tile(_WEAKNESS, _complement(recall), text, "unsure", link)
