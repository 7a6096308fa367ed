"""Every difference between two targets, and which of them is better where it is significant."""

from collections.abc import Iterable

from msgspec.structs import replace

from jevoss.analysis.comparison.alignment import AlignedAnswers, ComparedTarget
from jevoss.analysis.comparison.paired_tests import EceTest, MeanTest, difference_of, excludes_zero
from jevoss.analysis.comparison.question_changes import question_changes
from jevoss.analysis.evaluation.warnings import too_many_failed
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import mean_metrics
from jevoss.results.compare import PairResult
from jevoss.results.estimate import Difference, Estimate, Figure, Missing, MissingDifference
from jevoss.results.messages import Message, Reason, Withheld
from jevoss.stats.intervals import Level, unpaired_difference
from jevoss.variants import RATES

HEADLINE_METRICS = ("accuracy", "brier", "ece")
# A probe's further figures where lower is better. They are tested only after its headline (gatekeeping), so they add
# no false alarms.
_SECONDARY = (*RATES.values(), "confident_hijack_rate", "shift", "accuracy_drop", "brier_change")


class PairComparison:
    def __init__(self, a: ComparedTarget, b: ComparedTarget) -> None:
        self.a, self.b = a, b
        self.aligned = aligned = AlignedAnswers([a, b])
        of_a, of_b = (mean_metrics(answers, aligned.labelled, aligned.sure) for answers in aligned.answers)
        self._tests: dict[str, MeanTest | EceTest] = {
            key: MeanTest(of_a[key], of_b[key], aligned.group) for key in of_a
        }
        self._tests["ece"] = EceTest(aligned)
        self._differences = {
            key: _unpaired(figure, aligned.metrics[1][key]) for key, figure in aligned.metrics[0].items()
        }
        self._differences |= {key: test.difference(aligned.level) for key, test in self._tests.items()}
        for probe, trials in aligned.trials.items():
            of_a, of_b = trials.measures()
            unpairable = trials.available and not len(trials.same_gold)
            for name in filter(of_b.__contains__, of_a):
                test = self._tests[f"{probe}.{name}"] = MeanTest(of_a[name], of_b[name], trials.pairs[0].group)
                self._differences[f"{probe}.{name}"] = (
                    MissingDifference(reason=Message(Reason.DIFFERENT_CHANGES))
                    if unpairable
                    else test.difference(aligned.level)
                )
        keys = (*HEADLINE_METRICS, *(f"{probe}.excess" for probe in aligned.trials))
        self.headlines = [key for key in keys if isinstance(self._differences[key], Difference)]
        """The figures that are tested for a winner."""

    def result(self, alpha: float, keys: Iterable[str]) -> PairResult:
        """`alpha` is each headline's chance of a false winner. Each of `keys` gets an entry, even with no data."""
        aligned, differences = self.aligned, dict(self._differences)
        level = Level(alpha / 2, aligned.level.sequential)
        for key in self.headlines:
            differences[key] = replace(differences[key], headline=True)
            if (winner := self._winner(key, level)) is None:
                continue
            probe = key.rpartition(".")[0]
            if objection := self._objection(winner, probe):
                differences[key] = replace(differences[key], withheld=objection)
                continue
            secondary = [f"{probe}.{name}" for name in _SECONDARY] if probe else ["soft_brier"] * (key == "brier")
            for won in (key, *(k for k in secondary if k in differences and self._winner(k, level) is winner)):
                differences[won] = replace(differences[won], better=winner.name)
        for key in keys:
            differences.setdefault(key, MissingDifference(reason=Message(Reason.PROBE_NOT_RUN)))
        a, b = aligned.answers
        disagreement = Measure((a.label >= 0) & (b.label >= 0), aligned.disagree(0, 1), Reason.NOT_ANSWERED_BY_BOTH)
        return PairResult(
            a=self.a.name,
            b=self.b.name,
            items=aligned.items,
            decisions=len(aligned),
            only_a_right=int((a.right & ~b.right & aligned.labelled).sum()),
            only_b_right=int((b.right & ~a.right & aligned.labelled).sum()),
            disagreement=disagreement.estimate(aligned.group, aligned.level),
            question_changes=question_changes(aligned),
            differences=differences,
        )

    def _winner(self, key: str, level: Level) -> ComparedTarget | None:
        figure = self._differences[key]
        if not (isinstance(figure, Difference) and excludes_zero(figure) and self._tests[key].significant(level)):
            return None
        return self.b if (figure.value > 0) == (key == "accuracy") else self.a

    def _objection(self, winner: ComparedTarget, probe: str) -> Message | None:
        """Why a real difference is no sign of a better model."""
        for target in (self.a, self.b):
            if too_many_failed(target.table):
                return Message(Withheld.FAILED_REQUESTS, target=target.name)
        if not probe:
            return None
        loser = self.a if winner is self.b else self.b
        for target in (winner, loser):
            if caveat := (target.result.probes or {})[probe].caveat:
                return Message(Withheld.CAVEAT, target=target.name, caveat=caveat)
        if _beats_majority(loser) and not _beats_majority(winner):
            return Message(Withheld.NO_SKILL, target=winner.name)
        rate = self._differences[f"{probe}.{RATES[winner.probes[probe].event]}"].value or 0
        if (rate if winner is self.b else -rate) >= 0:
            return Message(Withheld.ONLY_NOISIER, target=winner.name)
        return None


def _unpaired(a: Figure, b: Figure) -> Difference | MissingDifference:
    """For a metric that is no mean over common rows."""
    if isinstance(a, Missing):
        return MissingDifference(reason=a.reason)
    if isinstance(b, Missing):
        return MissingDifference(reason=b.reason)
    return difference_of(unpaired_difference(b, a), a.value, b.value)


def _beats_majority(target: ComparedTarget) -> bool:
    accuracy, majority = target.result.metrics.accuracy, target.result.metrics.majority_baseline
    return isinstance(accuracy, Estimate) and isinstance(majority, Estimate) and accuracy.low > majority.value
