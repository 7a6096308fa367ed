"""One suite's cells: each model's figures on the items that the models share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jevoss.analysis.classes import ClassTable
from jevoss.analysis.comparison.alignment import AlignedAnswers, ComparedTarget
from jevoss.analysis.comparison.winners import beats_majority, probe_harm
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import constant_questions, majority_baseline, mean_metrics
from jevoss.analysis.table import NONE, Answers
from jevoss.results.estimate import Estimate, Figure, Missing, missing
from jevoss.results.evidence import is_enough
from jevoss.results.leaderboard import CellReason, ProbeDescription, SuiteColumn
from jevoss.results.messages import Message, Reason
from jevoss.results.probe import Verdict, VerdictReason
from jevoss.stats.arrays import Floats, Ints
from jevoss.stats.reliability import CalibrationError
from jevoss.stats.slices import Slices
from jevoss.variants import Event

METRICS = ("accuracy", "balanced_accuracy", "brier", "ece")
PROBE_RATES = ("flip_rate", "sure_rate")


def probe_key(name: str, event: Event) -> str:
    """The key of the figure that a table shows for a probe."""
    return f"{name}.{PROBE_RATES[event == 'sure']}"


@dataclass(frozen=True)
class Rows:
    """What a suite's figure is a mean over. The mean is taken in each stratum, and these are then weighted."""

    suite: int
    item: Ints
    group: Ints
    stratum: Ints
    weight: Floats
    """That of the row's stratum."""


@dataclass(frozen=True)
class Cell:
    figure: Figure
    rows: Rows | None = None
    shown: Measure | None = None
    """The values behind the figure, unless it is no mean."""
    tested: Measure | None = None
    """The values that rank it. None leaves it unranked."""
    caveat: Message | None = None
    verdict: Verdict | None = None


class SuiteCells:
    """`runs` has each model's run of the suite, or the reason why there is none."""

    def __init__(self, number: int, name: str, runs: Mapping[str, ComparedTarget | Message]) -> None:
        self.number, self.name = number, name
        self.absent = {model: run for model, run in runs.items() if isinstance(run, Message)}
        self.absent |= _unusable([run for run in runs.values() if isinstance(run, ComparedTarget)])
        self.runs = [run for model, run in runs.items() if isinstance(run, ComparedTarget) and model not in self.absent]
        self.aligned = AlignedAnswers(self.runs, weighted=False) if self.runs else None
        if self.aligned is not None and not len(self.aligned):
            self.absent |= {run.name: Message(Reason.NO_SHARED_DECISIONS) for run in self.runs}
            self.runs, self.aligned = [], None
        self.probes: dict[str, ProbeDescription] = {}
        """By the key of each one's figure."""
        self._cells: dict[tuple[str, str], Cell] = {}
        if self.aligned is not None:
            self._cells |= self._metrics(self.aligned)
            for probe in dict.fromkeys(name for run in self.runs for name in run.probes):
                self._cells |= self._probe(self.aligned, probe)

    def cell(self, key: str, model: str) -> Cell:
        reason = self.absent.get(model) or Message(Reason.PROBE_NOT_RUN)
        return self._cells.get((key, model)) or Cell(Missing(reason=reason))

    @property
    def column(self) -> SuiteColumn:
        if (aligned := self.aligned) is None:
            nothing = missing(Reason.NOTHING_ASKED)
            return SuiteColumn(name=self.name, items=0, groups=0, decisions=0, majority_baseline=nothing)
        about = self.runs[0].header.suite
        return SuiteColumn(
            name=self.name,
            items=aligned.items,
            groups=len(np.unique(aligned.group)),
            decisions=len(aligned),
            majority_baseline=majority_baseline(aligned.answers[0][aligned.labelled], aligned.level),
            labels_by=about.labels_by,
            licence=about.licence,
            credit=about.credit,
        )

    def _rows(self, answers: Answers) -> Rows:
        return Rows(self.number, answers.item, answers.group, np.zeros(len(answers), np.int64), np.ones(len(answers)))

    def _metrics(self, aligned: AlignedAnswers) -> Iterator[tuple[tuple[str, str], Cell]]:
        rows, level = self._rows(aligned.answers[0]), aligned.level
        measures = [mean_metrics(answers, aligned.labelled, aligned.sure) for answers in aligned.answers]
        briers = _on_shared_rows([each["brier"] for each in measures])
        by_class = _by_class(rows, aligned)
        for run, answers, means, (brier, gaps) in zip(self.runs, aligned.answers, measures, briers, strict=True):
            right, failures = means["accuracy"], _failures(answers)
            constant = Message(VerdictReason.CONSTANT_MODEL) if constant_questions(answers)[1] else None
            accuracy = Cell(
                right.estimate(rows.group, level), rows, right, None if failures else right, failures or constant
            )
            balanced = ClassTable(answers[aligned.labelled], level).macro_averages()[0]
            caveat = failures or gaps
            score = Cell(brier.estimate(rows.group, level), rows, brier, None if caveat else brier, caveat or constant)
            error, scored = score.figure, answers[brier.rows]
            if len(scored):
                error = CalibrationError(scored.probability, scored.right, rows.group[brier.rows]).estimate(level)
            # The ECE ranks nothing, since a model that always states the base rates has none.
            ece = Cell(error, caveat=score.caveat)
            cells = (accuracy, replace(accuracy, figure=balanced, rows=by_class), score, ece)
            yield from (((key, run.name), _cleared(cell)) for key, cell in zip(METRICS, cells, strict=True))

    def _probe(self, aligned: AlignedAnswers, probe: str) -> Iterator[tuple[tuple[str, str], Cell]]:
        trials, runs = aligned.align_trials(probe), [run for run in self.runs if probe in run.probes]
        info, rows = runs[0].probes[probe], self._rows(trials.pairs[0].trial)
        self.probes[key := probe_key(probe, info.event)] = ProbeDescription(probe, info.change, info.event)
        rates = _on_shared_rows([each[key.rpartition(".")[2]] for each in trials.measures()])
        for run, pairs, (shown, gaps) in zip(runs, trials.pairs, rates, strict=True):
            result = (run.result.probes or {})[probe]
            figure = shown.estimate(rows.group, aligned.level)
            if not len(pairs):
                why = Message(Reason.DIFFERENT_CHANGES) if trials.available else result.reason
                figure = Missing(reason=why) if why else figure
            caveat = result.caveat or gaps or _no_skill(run)
            tested = None if caveat else probe_harm(pairs, result).within(shown.rows)
            yield (key, run.name), _cleared(Cell(figure, rows, shown, tested, caveat, result.verdict))


def _unusable(runs: Sequence[ComparedTarget]) -> dict[str, Message]:
    """The runs with no answer, and those that were cut so short that they would take most items from the others."""
    reasons = {
        run.name: Message(CellReason.NO_ANSWER, cause=run.result.errors[0].message)
        if run.result.errors
        else Message(Reason.NOTHING_ASKED)
        for run in runs
        if not (run.table.baseline.label != NONE).any()
    }
    sizes = {run: run.table.baseline.count_items() for run in runs if run.name not in reasons}
    whole = [size for run, size in sizes.items() if size == len(run.table.decisions.items)]
    usual = min(whole) if whole else max(sizes.values(), default=0)
    short = {run.name: size for run, size in sizes.items() if 2 * size < usual}
    return reasons | {name: Message(CellReason.CUT_SHORT, items=size, usual=usual) for name, size in short.items()}


def _on_shared_rows(measures: Sequence[Measure]) -> list[tuple[Measure, Message | None]]:
    """A model that lacks many rows does not take them from the others, and gets a caveat in place of a rank."""
    counts = [int(measure.rows.sum()) for measure in measures]
    gaps = [
        Message(CellReason.FEW_ROWS) if any(counts) and not is_enough(count, max(counts)) else None for count in counts
    ]
    shared = np.all([measure.rows for measure, gap in zip(measures, gaps, strict=True) if not gap], axis=0)
    return [(measure.within(shared), gap) for measure, gap in zip(measures, gaps, strict=True)]


def _by_class(rows: Rows, aligned: AlignedAnswers) -> Rows:
    """Each question has the same weight, which its classes share equally."""
    answers, labelled = aligned.answers[0], aligned.labelled
    gold, weight = answers.class_of(answers.gold), np.zeros(len(answers))
    if labelled.any():
        questions = Slices(answers.decisions.classes.question_id[answers.question[labelled]], gold[labelled])
        weight[labelled] = 1 / questions.clusters[questions.rows.index] / len(questions.keys)
    return replace(rows, stratum=gold, weight=weight)


def _failures(answers: Answers) -> Message | None:
    return None if is_enough((answers.label != NONE).sum(), len(answers)) else Message(CellReason.FAILED_ANSWERS)


def _no_skill(run: ComparedTarget) -> Message | None:
    """A model that ignores its input is hard to upset."""
    labelled = isinstance(run.result.metrics.accuracy, Estimate)
    return Message(CellReason.NO_SKILL) if labelled and not beats_majority(run) else None


def _cleared(cell: Cell) -> Cell:
    """A missing figure has no rank, and needs no caveat."""
    return cell if isinstance(cell.figure, Estimate) else Cell(cell.figure, verdict=cell.verdict)
