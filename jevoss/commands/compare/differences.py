"""Every paired difference between two targets, and which of them is better where it is significant."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.classes import listed_classes
from jevoss.analysis.labels import before_recheck, covering
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import mean_metrics, why_unscored
from jevoss.analysis.table import NONE, columns
from jevoss.commands.compare.alignment import AlignedAnswers, AlignedTrials, ComparedTarget
from jevoss.commands.compare.changes import AnswerChanges, action_changes, question_changes
from jevoss.commands.compare.result import PairResult, SegmentDifference, Withheld
from jevoss.commands.probe.effects import PairedTrials
from jevoss.results.estimate import Difference, Estimate, Figure, Missing, MissingDifference, difference_of
from jevoss.results.labels import LabelWarning
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import ProbeResult
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, rows_by_key, weighted, weights_at
from jevoss.stats.intervals import Level, difference, rounded_estimate, unpaired_difference
from jevoss.stats.reliability import CalibrationError
from jevoss.stats.significance import p_value
from jevoss.variants import RATES

_FEWEST_DISCORDANT = 7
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


def excludes_zero(figure: Figure) -> bool:
    return isinstance(figure, Estimate) and (figure.low > 0 or figure.high < 0)


class MeanTest:
    """For a mean, over the rows that have it for both targets."""

    def __init__(self, a: Measure, b: Measure, item: Ints) -> None:
        rows = a.rows & b.rows
        self._a, self._b, self._item = _net(a)[rows], _net(b)[rows], item[rows]
        self._upper = a.upper * (1 if a.minus is None else 2)
        self._weight = weights_at(a.weight, rows)
        self._counts_events = a.values.dtype == bool and a.weight is None
        self._if_empty = next((measure.if_empty for measure in (a, b) if not measure.rows.any()), Reason.NOT_SHARED)

    @classmethod
    def of_accuracy(cls, aligned: AlignedAnswers, rows: Ints) -> "MeanTest":
        labelled, weight = aligned.labelled[rows], weights_at(aligned.weight, rows)
        a, b = (Measure(labelled, answers.right[rows], Reason.NO_LABELS, weight=weight) for answers in aligned.answers)
        return cls(a, b, aligned.group[rows])

    @classmethod
    def of_overall_accuracy(cls, aligned: AlignedAnswers) -> "MeanTest":
        """Equal answers differ by nothing, with or without a label, which makes picked labels go much further."""
        labelled, weight = aligned.labelled, aligned.weight
        if weight is None or not ((same := aligned.same_answer) & labelled).any() or same[labelled].all():
            return cls.of_accuracy(aligned, np.arange(len(aligned)))
        shared = np.average(aligned.answers[0].right[same & labelled], weights=weight[same & labelled])
        a, b = (
            Measure(
                same | labelled, np.where(same, shared, x.right), Reason.NO_LABELS, weight=np.where(same, 1, weight)
            )
            for x in aligned.answers
        )
        return cls(a, b, aligned.group)

    @property
    def could_be_significant(self) -> bool:
        """Whether enough groups differ. That says nothing of the direction, so it may pick the tests (Tarone, 1990)."""
        return len(np.flatnonzero(Clusters(self._item).sums(1.0 * self._b - self._a))) >= _FEWEST_DISCORDANT

    def difference(self, level: Level) -> _Gap:
        if not len(self._item):
            return MissingDifference(reason=Message(self._if_empty))
        estimate = difference(self._b, self._a, self._item, level, self._upper, self._weight)
        return difference_of(estimate, *(float(np.average(x, weights=self._weight)) for x in (self._a, self._b)))

    def significant(self, level: Level) -> bool:
        """A two-sided test, of size twice `level.tail`."""
        if not self._counts_events:
            # Skewed scores can share a mean without being exchangeable, which the exact test assumes.
            return excludes_zero(self.difference(level))
        # If the targets are alike, each item's two counts are exchangeable. With one question an item this is
        # McNemar's exact test.
        counts = [Clusters(self._item).sums(values) for values in (self._a, self._b)]
        return p_value(np.column_stack(sorted(counts, key=np.sum)), level.sequential) <= level.tail


def _net(measure: Measure) -> Floats | Flags:
    return measure.values if measure.minus is None else measure.values.astype(np.float64) - measure.minus


class EceTest:
    """For the ECE, whose bias differs between the targets."""

    def __init__(self, aligned: AlignedAnswers) -> None:
        scored = [aligned.labelled & answers.dists.known for answers in aligned.answers]
        rows = scored[0] & scored[1]
        self._errors = [
            CalibrationError(x.probability[rows], x.right[rows], aligned.group[rows], weights_at(aligned.weight, rows))
            for x in aligned.answers
            if rows.any()
        ]
        unscored = (answers for answers, known in zip(aligned.answers, scored, strict=True) if not known.any())
        self._if_empty = next(map(why_unscored, unscored), Reason.NOT_SHARED)

    def difference(self, level: Level) -> _Gap:
        if not self._errors:
            return MissingDifference(reason=Message(self._if_empty))
        a, b = self._errors
        return difference_of(b.minus(a, level), a.value, b.value)

    def significant(self, level: Level) -> bool:
        return excludes_zero(self.difference(level))


class _Change(NamedTuple):
    """A figure of both targets, and each row's part in their difference."""

    a: float
    b: float
    parts: Floats
    most: float
    """The largest part that any row could have had."""

    @classmethod
    def of_ratio(cls, hits: Floats | Flags, totals: Floats | Flags) -> "_Change":
        """For sum(hits) / sum(totals), from a row of each for each target. The parts are centred as in a score test."""
        sums = totals.sum(axis=1, keepdims=True)
        a, b = (hits - hits.sum() / totals.sum() * totals) / sums
        of_a, of_b = (hits / sums).sum(axis=1).tolist()
        return cls(of_a, of_b, b - a, float((totals / sums).max()))

    def difference(self, group: Ints, level: Level) -> Difference:
        n, value = len(group), self.b - self.a
        most = max(self.most, float(np.abs(self.parts).max()))
        parts = difference(self.parts * n, np.zeros(n), group, level, most * n)
        low, high = (min(max(value + end - parts.value, -1), 1) for end in (parts.low, parts.high))
        return difference_of(rounded_estimate(value, low, high, n), self.a, self.b)


def compare_classes(aligned: AlignedAnswers) -> tuple[dict[str, MeanTest], dict[str, _Gap], dict[str, Floats]]:
    """The test of each class's recall, the other differences, and by the recall's key each target's false-alarm rate.

    Classes go by the second target's names.
    """
    b, labelled, level = aligned.answers[1], aligned.labelled, aligned.level
    gold, right = b.class_of(b.gold), np.array([answers.right for answers in aligned.answers])
    said = np.where(right, gold, [b.class_of(_in_second_terms(aligned)), b.class_of(b.label)])
    names, listed = b.decisions.classes.names, listed_classes(b.decisions)
    present = set(np.unique(gold[labelled]).tolist())
    siblings = Counter(names[code][0] for code in present)
    averages = {key: _Change(0, 0, np.zeros(len(aligned)), 0) for key in ("balanced_accuracy", "macro_f1")}
    tests, differences, false_alarms = dict[str, MeanTest](), dict[str, _Gap](), dict[str, Floats]()
    question_of = b.decisions.classes.question_id[b.question]
    asked = np.bincount(question_of, weighted(labelled, aligned.weight))
    for code, places in rows_by_key(np.where(labelled, [gold, *said], NONE).ravel()):
        if code not in present:
            continue
        rows, (question, label) = np.unique(places % len(aligned)), names[code]
        is_gold, is_said, group = np.tile(gold[rows] == code, (2, 1)), said[:, rows] == code, aligned.group[rows]
        weight = 1 / siblings[question] / len(siblings)
        hits, cases, answered = (
            weighted(x, weights_at(aligned.weight, rows)) for x in (is_gold & is_said, is_gold, is_said)
        )
        recall, f1 = (
            _Change.of_ratio(hits, cases),
            _Change.of_ratio(np.multiply(hits, 2, dtype=float), np.add(cases, answered, dtype=float)),
        )
        for (key, total), change in zip(averages.items(), (recall, f1), strict=True):
            total.parts[rows] += weight * change.parts
            averages[key] = total._replace(most=max(total.most, weight * change.most))
        if listed[code]:
            name = f"[{question}:{label}]"
            tests[f"recall{name}"] = MeanTest.of_accuracy(aligned, rows[is_gold[0]])
            others = asked[question_of[rows[0]]] - cases[0].sum()
            false_alarms[f"recall{name}"] = (answered.sum(axis=1) - hits.sum(axis=1)) / max(others, 1e-9)
            differences[f"precision{name}"] = (
                _Change.of_ratio(hits, answered).difference(group, level)
                if is_said.any(axis=1).all()
                else MissingDifference(reason=Message(Reason.NEVER_THE_ANSWER))
            )
            differences[f"f1{name}"] = f1.difference(group, level)
    for key, total in averages.items():
        of_a, of_b = (metrics[key] for metrics in aligned.metrics)
        if isinstance(of_a, Estimate) and isinstance(of_b, Estimate):
            change = _Change(of_a.value, of_b.value, total.parts[labelled], total.most)
            differences[key] = change.difference(aligned.group[labelled], level)
    return tests, differences, false_alarms


def _in_second_terms(aligned: AlignedAnswers) -> Ints:
    """The first target's answers as indices into the second's labels, or `NONE`."""
    a, b = aligned.answers
    label = np.empty(len(aligned), np.int64)
    for _, rows in rows_by_key(a.question * len(b.decisions.questions) + b.question):
        places = {text: at for at, text in enumerate(b.question_at(rows[0]).labels)}
        mapped = [places.get(text, NONE) for text in a.question_at(rows[0]).labels]
        label[rows] = np.array([*mapped, NONE, NONE])[a.label[rows]]
    return label


class PairComparison:
    def __init__(self, a: ComparedTarget, b: ComparedTarget) -> None:
        self.a, self.b = a, b
        self.aligned = aligned = AlignedAnswers([a, b])
        of_a, of_b = (mean_metrics(answers, aligned.labelled, aligned.sure) for answers in aligned.answers)
        self._tests: dict[str, MeanTest | EceTest] = {
            key: MeanTest(of_a[key], of_b[key], aligned.group) for key in of_a
        }
        self._tests |= {"accuracy": MeanTest.of_overall_accuracy(aligned), "ece": EceTest(aligned)}
        outcomes = aligned.goals | aligned.attacks
        self._tests |= {key: MeanTest(its[0], its[1], aligned.group) for key, its in outcomes.items()}
        self._recalls, by_class, self._false_alarms = compare_classes(aligned)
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
        keys = (*HEADLINE_METRICS, *outcomes, *(f"{probe}.harm" for probe in aligned.trials))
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
        for key, test in self._recalls.items():
            differences[key] = self._unless_said_anyway(self._judged_in_family(test, level), self._false_alarms[key])
        if (earlier := (self.a.before_recheck, self.b.before_recheck)) != (self.a, self.b):
            before = PairComparison(*earlier)._differences
            differences = {key: covering(gap, before.get(key, gap)) for key, gap in differences.items()}
        if isinstance(gap := differences["accuracy"], Difference) and self._cautious_gap:
            differences["accuracy"] = covering(gap, self._cautious_gap)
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

    def _unless_said_anyway(self, recall: _Gap, false_alarms: Floats) -> _Gap:
        """Any model can raise a class's recall by giving that answer everywhere.

        So a win is withheld where the winner gives it to other classes over half as often as to that class, and has
        no higher Youden's J (recall minus that rate) than the loser.
        """
        if not (isinstance(recall, Difference) and recall.better):
            return recall
        at, recalls = int(recall.better == self.b.name), np.array([recall.a, recall.b])
        youden = recalls - false_alarms
        if 2 * false_alarms[at] > recalls[at] and youden[at] <= youden[1 - at]:
            return replace(recall, better=None, withheld=Message(Withheld.SAID_ANYWAY, target=recall.better))
        return recall

    def _judged(self, figure: _Gap, test: MeanTest | EceTest, level: Level, key: str) -> _Gap:
        figure = replace(figure, headline=True)
        if (winner := self._winner(figure, test, level, key)) is None:
            return figure
        objection = self._objection(winner, "" if key in self.aligned.goals else key.rpartition(".")[0])
        return replace(figure, withheld=objection) if objection else replace(figure, better=winner.name)

    def _winner(self, figure: _Gap, test: MeanTest | EceTest, level: Level, key: str) -> ComparedTarget | None:
        if not (isinstance(figure, Difference) and excludes_zero(figure) and test.significant(level)):
            return None
        return self.b if (figure.value > 0) == (key in ("accuracy", "policy.automated")) else self.a

    def _objection(self, winner: ComparedTarget, probe: str) -> Message | None:
        """Why a real difference is no sign of a better model."""
        for target in (self.a, self.b):
            if not target.result.complete:
                return Message(Withheld.INCOMPLETE, target=target.name)
        if self.aligned.unrelated:
            return Message(Withheld.UNRELATED)
        if not probe:
            gap = self._cautious_gap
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
    def _cautious_gap(self) -> Estimate | None:
        """In accuracy. A recheck flatters the model whose disagreements it looked at, and a skip may favour either."""
        aligned, earlier = self.aligned, [before_recheck(answers) for answers in self.aligned.answers]
        skipped = max(target.table.decisions.skipped_share for target in (self.a, self.b))
        if not (any(earlier) or skipped) or not (rows := aligned.labelled).any():
            return None
        a, b = ((old or now).right[rows] for old, now in zip(earlier, aligned.answers, strict=True))
        gap = difference(b, a, aligned.group[rows], weight=weights_at(aligned.weight, rows))
        return replace(gap, low=gap.low * (1 - skipped) - skipped, high=gap.high * (1 - skipped) + skipped)


def probe_harm(pairs: PairedTrials, verdict: ProbeResult) -> Measure:
    """The excess without ties, unless the run's verdict is that they have a direction."""
    excess = pairs.excess
    if pairs.probe.event == "sure" or "ties" in verdict.weak_on:
        return excess
    noise = pairs.repeat_harm & ~pairs.repeat_tied if pairs.controlled else None
    return excess._replace(values=pairs.harm & ~pairs.tied, minus=noise)


def _unpaired(a: Figure, b: Figure) -> _Gap:
    """For a metric that is no mean over common rows."""
    if isinstance(a, Missing):
        return MissingDifference(reason=a.reason)
    if isinstance(b, Missing):
        return MissingDifference(reason=b.reason)
    return difference_of(unpaired_difference(b, a), a.value, b.value)
