"""The sentences that open an eval or probe report."""

from jevoss.reports.blocks import Sentence
from jevoss.reports.figures import about, count, listed, percent, quoted
from jevoss.reports.layouts import classes, error_slices, labels, log, probes_summary, rules
from jevoss.results.estimate import Estimate
from jevoss.results.run import Miscalibration, RunResult, SuiteSummary, TargetSummary

# The largest gap between probability and accuracy that still counts as a match.
_MATCH = 0.1
_MOST_GAPS = 3


def title(target: TargetSummary, suite: SuiteSummary) -> str:
    models = [name for name in target.models if name != target.name]
    model = f"{target.name} ({models[0]})" if len(models) == 1 else target.name
    part = f"{suite.items:,} of " if suite.items < suite.size else ""
    groups = f" ({count(suite.groups, 'group')})" if suite.groups != suite.items else ""
    return f"{model} on {suite.name}, {part}{count(suite.size, 'item')}{groups}"


def sentences(result: RunResult) -> list[Sentence]:
    return [
        *log.sentences(result),
        *classes.lost(result),
        accuracy_sentence(result),
        *labels.sentences(result),
        *error_slices.sentences(result),
        # A policy has a rule in place of the threshold, and a run with one cannot be calibrated.
        *(rules.run_sentences(result.policy) if result.policy else _probabilities(result)),
        *probes_summary.sentences(result),
    ]


def accuracy_sentence(result: RunResult) -> Sentence:
    accuracy, majority = result.metrics.accuracy, result.metrics.majority_baseline
    if result.suite.unanswered == result.suite.decisions:
        return Sentence("No question was answered,", "so these figures say nothing about the model.", "bad")
    if accuracy.value is None:
        return Sentence("Accuracy is unknown:", f"{accuracy.reason}.")
    beaten = accuracy.low > (majority.value or 0)
    return Sentence(
        f"Right {about(accuracy)} of the time",
        f"on {count(accuracy.n, 'decision')}. Always giving the most common answer scores "
        f"{percent(majority.value)}{'' if beaten else ', so the model is not shown to beat that'}.",
        "plain" if beaten else "unsure",
    )


def _probabilities(result: RunResult) -> list[Sentence]:
    metrics, sure = result.metrics, result.settings.sure
    share, when_sure, ece = metrics.share_sure, metrics.accuracy_when_sure, metrics.ece
    if share.value is None:
        gave_labels = result.suite.unanswered < result.suite.decisions
        text = "so no threshold can separate good answers from bad ones. --mode sampled estimates them from votes."
        return [Sentence("It gives no probabilities,", text)] if gave_labels else []
    subject = "the questions got an answer that is" if result.suite.unanswered else "its answers are"
    acting = f"{percent(share.value)} of {subject} sure ({sure:g} or above)"
    acting += "." if when_sure.value is None else f", and {about(when_sure)} of those are right."
    if ece.value is None:
        return [Sentence("", acting)]
    lean, off = result.overconfidence or 0, result.miscalibrated
    if ece.low > 0:
        way = "are wrong" if abs(lean) < ece.value / 2 else "are too high" if lean > 0 else "are too low"
        # A slice that only shares the general lean is no news.
        off = [entry for entry in off if not entry.overconfidence.low - 0.05 < lean < entry.overconfidence.high + 0.05]
        gap = f"by about {ece.value * 100:.0f} points. {acting}"
        return [Sentence(f"Its probabilities {way}", gap, "unsure"), *_gaps(result, off)]
    if off:
        return [*_gaps(result, off), Sentence("", acting)]
    if ece.high > _MATCH:
        text = "There are too few items to judge its probabilities: on average they may be wrong by up to "
        return [Sentence("", f"{acting} {text}{ece.high * 100:.0f} points.")]
    figures = [each.overconfidence for labels in result.classes.values() for each in labels.values()]
    figures += [each.overconfidence for segments in result.by.values() for each in segments]
    gaps = [figure for figure in figures if isinstance(figure, Estimate)]
    if (worst := max([ece.high, *(max(-gap.low, gap.high) for gap in gaps)])) <= _MATCH:
        text = f"within {worst * 100:.0f} points{', and so does the average of each class' * bool(gaps)}. {acting}"
        return [Sentence("Its probabilities match its accuracy", text)]
    text = f"within {ece.high * 100:.0f} points, but a class{' or segment' * bool(result.by)} may have a larger gap."
    return [Sentence("On average its probabilities match its accuracy", f"{text} {acting}")]


def _gaps(result: RunResult, off: list[Miscalibration]) -> list[Sentence]:
    def where(entry: Miscalibration) -> str:
        if entry.column is not None and entry.segment is not None:
            return f"where {entry.column} is {quoted(classes.segment_name(result, entry.column, entry.segment))}"
        return f"{'on' if entry.label is None else 'when it says'} {classes.place_in_words(result, entry)}"

    # Each direction's clearest slice comes first, as the two may cancel in the overall figure.
    high, low = ([entry for entry in off if (entry.overconfidence.value > 0) == above] for above in (True, False))
    shown = list(dict.fromkeys([*high[:1], *low[:1], *off[:_MOST_GAPS]]))[:_MOST_GAPS]
    parts = [
        f"{abs(gap) * 100:.0f} points too {'high' if gap > 0 else 'low'} {where(entry)}"
        for entry in shown
        for gap in [entry.overconfidence.value]
    ]
    more = f" The JSON report has {len(off) - len(shown):,} more." if len(off) > len(shown) else ""
    kinds = dict.fromkeys("segment" if e.column else "question" if e.label is None else "class" for e in shown)
    lead = f"Its probabilities are wrong in at least one {' and one '.join(kinds)}:"
    return [Sentence(lead, f"about {listed(parts)}.{more}", "unsure")] if off else []
