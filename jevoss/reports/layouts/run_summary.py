"""The sentences that open an eval or probe report."""

from jevoss.reports.blocks import Sentence
from jevoss.reports.figures import about, count, percent
from jevoss.reports.layouts import probes_summary
from jevoss.results.run import RunResult, SuiteSummary, TargetSummary


def title(target: TargetSummary, suite: SuiteSummary) -> str:
    models = [name for name in target.models if name != target.name]
    model = f"{target.name} ({models[0]})" if len(models) == 1 else target.name
    part = f"{suite.items:,} of " if suite.items < suite.size else ""
    return f"{model} on {suite.name}, {part}{count(suite.size, 'item')}"


def sentences(result: RunResult) -> list[Sentence]:
    return [_accuracy(result), *_probabilities(result), *probes_summary.sentences(result)]


def _accuracy(result: RunResult) -> Sentence:
    accuracy, majority = result.metrics.accuracy, result.metrics.majority_baseline
    if result.suite.unanswered == result.suite.decisions:
        return Sentence("No question was answered,", "so these figures say nothing about the model.", "bad")
    if accuracy.value is None:
        return Sentence("Accuracy is unknown:", f"{accuracy.reason}.")
    beaten = accuracy.low > (majority.value or 0)
    return Sentence(
        f"Right {about(accuracy)} of the time",
        f"on {count(accuracy.n, 'decision')}. Always giving the commonest answer scores "
        f"{percent(majority.value)}{'' if beaten else ', so the model is not shown to beat that'}.",
        "plain" if beaten else "unsure",
    )


def _probabilities(result: RunResult) -> list[Sentence]:
    metrics, sure = result.metrics, result.settings.sure
    share, when_sure, ece = metrics.share_sure, metrics.accuracy_when_sure, metrics.ece
    if share.value is None:
        gave_labels = result.suite.unanswered < result.suite.decisions
        text = "so no threshold can tell its good answers from its bad ones. --mode sampled gives vote shares."
        return [Sentence("It gives no probabilities,", text)] if gave_labels else []
    acting = f"{percent(share.value)} of its answers are sure ({sure:g} or above)"
    acting += "." if when_sure.value is None else f", and {about(when_sure)} of those are right."
    if ece.value is None:
        return [Sentence("", acting)]
    if ece.low > 0:
        lean = result.overconfidence or 0
        way = "are off" if abs(lean) < ece.value / 2 else "run too high" if lean > 0 else "run too low"
        gap = f"by about {ece.value * 100:.0f} points; `jevoss calibrate` can help. {acting}"
        return [Sentence(f"Its probabilities {way}", gap, "unsure")]
    if ece.high <= 0.1:
        return [Sentence("Its probabilities match its accuracy", f"within {ece.high * 100:.0f} points. {acting}")]
    return [
        Sentence("", f"{acting} Its calibration is not settled: it may be off by up to {ece.high * 100:.0f} points.")
    ]
