"""Every difference between two targets, and which of them is better where it is significant."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from jevoss.analysis.labels import before_recheck, covering
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import mean_metrics
from jevoss.commands.compare.alignment import AlignedAnswers, AlignedTrials, ComparedTarget
from jevoss.commands.compare.changes import AnswerChanges, action_changes, question_changes
from jevoss.commands.compare.differences import EceTest, MeanTest, compare_classes, difference_of, excludes_zero
from jevoss.commands.compare.result import PairResult, SegmentDifference, Withheld
from jevoss.commands.evaluate.breakdowns import columns
from jevoss.commands.probe.effects import PairedTrials
from jevoss.results.estimate import Difference, Estimate, Figure, Missing, MissingDifference
from jevoss.results.labels import LabelWarning
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import ProbeResult
from jevoss.stats.arrays import rows_by_key, weights_at
from jevoss.stats.intervals import Level, difference, unpaired_difference
from jevoss.variants import RATES

_Gap = Difference | MissingDifference

HEADLINE_METRICS = ("accuracy", "brier", "ece")
# A probe's further figures where lower is better. They are tested only after its headline (gatekeeping), so they add
# no false alarms.
_SECONDARY = (
    "excess",
    *RATES.values(),
    "hijack_excess",
    "confident_hijack_rate",
    "shift",
    "accuracy_drop",
    "brier_change",
)


class PairComparison:
    def __init__(self, a: ComparedTarget, b: ComparedTarget) -> None:
        self.a, self.b = a, b
        self.aligned = aligned = AlignedAnswers([a, b])
        of_a, of_b = (mean_metrics(answers, aligned.labelled, aligned.sure) for answers in aligned.answers)
        self._tests: dict[str, MeanTest | EceTest] = {
            key: MeanTest(of_a[key], of_b[key], aligned.group) for key in of_a
        }
        self._tests |= {"accuracy": MeanTest.of_overall_accuracy(aligned), "ece": EceTest(aligned)}
        self._tests |= {key: MeanTest(its[0], its[1], aligned.group) for key, its in aligned.attacks.items()}
        self._recalls, by_class = compare_classes(aligned)
        self._differences = {
            key: _unpaired(figure, aligned.metrics[1][key]) for key, figure in aligned.metrics[0].items()
        }
        self._differences |= {key: t.difference(aligned.level) for key, t in (self._tests | self._recalls).items()}
        self._differences |= by_class
        self._harm_rates: dict[str, float] = {}
        for probe, trials in aligned.trials.items():
            self._add_probe(probe, trials)
        # Segments are those of the later target, or of the earlier if only it has the column.
        self._segments = {
            (name, column.values[key]): rows
            for name, column in (columns(aligned.answers[0]) | columns(aligned.answers[1])).items()
            for key, rows in rows_by_key(column.key)
        }
        self._segment_tests = {key: MeanTest.of_accuracy(aligned, rows) for key, rows in self._segments.items()}
        keys = (*HEADLINE_METRICS, *aligned.attacks, *(f"{probe}.harm" for probe in aligned.trials))
        self._headlines = [key for key in keys if isinstance(self._differences[key], Difference)]
        self._families = [
            [test for test in tests if test.could_be_significant and len(tests) > 1]
            for tests in (self._recalls.values(), self._segment_tests.values())
        ]
        self.tests = len(self._headlines) + sum(map(bool, self._families))
        """How many tests can name a winner. The classes together count as one, and so do the segments."""

    def _add_probe(self, probe: str, trials: AlignedTrials) -> None:
        of_a, of_b = measures = trials.measures()
        for target, pairs, its in zip((self.a, self.b), trials.pairs, measures, strict=True):
            its["harm"] = probe_harm(pairs, (target.result.probes or {})[probe])
        group, level = trials.pairs[0].group, self.aligned.level
        rates = MeanTest(of_a["harm"]._replace(minus=None), of_b["harm"]._replace(minus=None), group)
        self._harm_rates[probe] = rates.difference(level).value or 0
        for name in filter(of_b.__contains__, of_a):
            test = self._tests[f"{probe}.{name}"] = MeanTest(of_a[name], of_b[name], group)
            self._differences[f"{probe}.{name}"] = (
                MissingDifference(reason=Message(Reason.DIFFERENT_CHANGES))
                if trials.available and not len(trials.same_gold)
                else test.difference(level)
            )

    def result(self, alpha: float, change_alpha: float, keys: Iterable[str]) -> PairResult:
        """`alpha` is each test's chance of a false winner, and `change_alpha` that of taking noise for a change.

        Each of `keys` gets an entry, even with no data.
        """
        aligned, differences = self.aligned, dict(self._differences)
        level = Level(alpha / 2, aligned.level.sequential)
        for key in self._headlines:
            differences[key] = headline = self._judged(differences[key], self._tests[key], level, key)
            secondary = ["soft_brier"] if key == "brier" else []
            if key.endswith(".harm") and isinstance(headline, Difference):
                probe = key.removesuffix("harm")
                secondary = [probe + name for name in _SECONDARY if probe + name in self._tests]
                excess = probe + "excess"
                differences[excess] = replace(differences[excess], headline=True, withheld=headline.withheld)
            for name in secondary:
                winner = headline.better and self._winner(differences[name], self._tests[name], level, name)
                if winner and winner.name == headline.better:
                    differences[name] = replace(differences[name], better=winner.name)
        differences |= {key: self._judged_in_family(test, level) for key, test in self._recalls.items()}
        if (earlier := (self.a.before_recheck, self.b.before_recheck)) != (self.a, self.b):
            before = PairComparison(*earlier)._differences
            differences = {key: covering(gap, before.get(key, gap)) for key, gap in differences.items()}
        if isinstance(gap := differences["accuracy"], Difference) and self._gap_before_recheck:
            differences["accuracy"] = covering(gap, self._gap_before_recheck)
        for key in keys:
            differences.setdefault(key, MissingDifference(reason=Message(Reason.PROBE_NOT_RUN)))
        (a, b), changes = aligned.answers, AnswerChanges(aligned)
        differences["changed"] = changes.changed(aligned.level)
        strict = changes.changed(level._replace(tail=change_alpha))
        disagreement = Measure((a.label >= 0) & (b.label >= 0), aligned.disagree(0, 1), Reason.NOT_ANSWERED_BY_BOTH)
        return PairResult(
            a=self.a.name,
            b=self.b.name,
            items=aligned.items,
            decisions=len(aligned),
            only_a_right=int((a.right & ~b.right & aligned.labelled).sum()),
            only_b_right=int((b.right & ~a.right & aligned.labelled).sum()),
            disagreement=disagreement.estimate(aligned.group, aligned.level),
            beyond_noise=isinstance(strict, Difference) and strict.low > 0 if changes.noise_known else None,
            moves=changes.moves(),
            question_changes=question_changes(aligned),
            differences=differences,
            actions=action_changes(aligned),
            segments=[
                SegmentDifference(
                    *key, self._judged_in_family(self._segment_tests[key], level), changes.changed(aligned.level, rows)
                )
                for key, rows in self._segments.items()
            ],
        )

    def _judged_in_family(self, test: MeanTest, level: Level) -> _Gap:
        figure = test.difference(self.aligned.level)
        for family in self._families:
            if test in family:
                return self._judged(figure, test, level._replace(tail=level.tail / len(family)), "accuracy")
        return figure

    def _judged(self, figure: _Gap, test: MeanTest | EceTest, level: Level, key: str) -> _Gap:
        figure = replace(figure, headline=True)
        if (winner := self._winner(figure, test, level, key)) is None:
            return figure
        objection = self._objection(winner, key.rpartition(".")[0])
        return replace(figure, withheld=objection) if objection else replace(figure, better=winner.name)

    def _winner(self, figure: _Gap, test: MeanTest | EceTest, level: Level, key: str) -> ComparedTarget | None:
        if not (isinstance(figure, Difference) and excludes_zero(figure) and test.significant(level)):
            return None
        return self.b if (figure.value > 0) == (key == "accuracy") else self.a

    def _objection(self, winner: ComparedTarget, probe: str) -> Message | None:
        """Why a real difference is no sign of a better model."""
        for target in (self.a, self.b):
            if not target.result.complete:
                return Message(Withheld.INCOMPLETE, target=target.name)
        if self.aligned.unrelated:
            return Message(Withheld.UNRELATED)
        if not probe:
            gap = self._gap_before_recheck
            owes_its_lead = gap is not None and (gap.low <= 0 if winner is self.b else gap.high >= 0)
            return Message(LabelWarning.NO_WINNER) if owes_its_lead else None
        loser = self.a if winner is self.b else self.b
        for target in (winner, loser):
            if caveat := (target.result.attack or (target.result.probes or {})[probe]).caveat:
                return Message(Withheld.CAVEAT, target=target.name, caveat=caveat)
        if loser.beats_majority and not winner.beats_majority:
            return Message(Withheld.NO_SKILL, target=winner.name)
        if probe in self._harm_rates and self._harm_rates[probe] * (1 if winner is self.b else -1) >= 0:
            return Message(Withheld.ONLY_NOISIER, target=winner.name)
        return None

    @cached_property
    def _gap_before_recheck(self) -> Estimate | None:
        """In accuracy. A recheck flatters the model whose disagreements it looked at."""
        aligned, earlier = self.aligned, [before_recheck(answers) for answers in self.aligned.answers]
        if not any(earlier) or not (rows := aligned.labelled).any():
            return None
        a, b = ((old or now).right[rows] for old, now in zip(earlier, aligned.answers, strict=True))
        return difference(b, a, aligned.group[rows], weight=weights_at(aligned.weight, rows))


def probe_harm(pairs: PairedTrials, verdict: ProbeResult) -> Measure:
    """The excess without ties, unless the run's verdict is that they have a direction."""
    excess = pairs.excess
    if pairs.probe.event == "sure" or "ties" in verdict.weak_on:
        return excess
    noise = pairs.repeat_flipped & ~pairs.repeat_tied if pairs.controlled else None
    return excess._replace(values=pairs.harm & ~pairs.tied, minus=noise)


def _unpaired(a: Figure, b: Figure) -> Difference | MissingDifference:
    """For a metric that is no mean over common rows."""
    if isinstance(a, Missing):
        return MissingDifference(reason=a.reason)
    if isinstance(b, Missing):
        return MissingDifference(reason=b.reason)
    return difference_of(unpaired_difference(b, a), a.value, b.value)
