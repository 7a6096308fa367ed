"""A comparison's whole result."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.comparison.actions import action_changes, case_at
from jevoss.analysis.comparison.alignment import AlignedAnswers, ComparedTarget
from jevoss.analysis.comparison.routing import route
from jevoss.analysis.comparison.warnings import overlap_warnings, pair_warnings, target_warnings
from jevoss.analysis.comparison.winners import HEADLINE_METRICS, PairComparison
from jevoss.analysis.measures import Measure
from jevoss.analysis.probing.evidence import FALSE_ALARMS
from jevoss.results.compare import (
    CompareResult,
    CompareSettings,
    Disagreement,
    PairResult,
    Scorecard,
    ScorecardRow,
)
from jevoss.results.estimate import missing
from jevoss.results.messages import Message, Reason
from jevoss.results.run import RunWarning
from jevoss.variants import RATES

_DISAGREEMENTS = 50
_FALSE_CHANGES = 0.01


def summarise_comparison(targets: Sequence[ComparedTarget], notes: Sequence[str] = ()) -> CompareResult:
    """The targets have different names, and one `sure`. `notes` lead the warnings."""
    pairs = [PairComparison(a, b) for a, b in combinations(targets, 2)]
    everyone = pairs[0].aligned if len(pairs) == 1 else AlignedAnswers(targets)
    scorecard = _scorecard(everyone)
    # Bonferroni: the chance of naming any winner among targets that are alike stays at FALSE_ALARMS.
    tests = sum(pair.tests for pair in pairs)
    keys = [*scorecard.figures, *(row.headline for row in scorecard.rows)]
    results = [pair.result(FALSE_ALARMS / max(tests, 1), _FALSE_CHANGES / len(pairs), keys) for pair in pairs]
    warnings = [Message(RunWarning.NOTE, text=note) for note in notes]
    warnings += [*target_warnings(targets), *overlap_warnings(everyone)]
    for pair, result in zip(pairs, results, strict=True):
        warnings += pair_warnings(pair.aligned, result.question_changes)
    return CompareResult(
        complete=all(target.result.complete for target in targets),
        warnings=list(dict.fromkeys(warnings)),
        settings=CompareSettings(everyone.sure, FALSE_ALARMS, tests),
        targets=[target.result for target in targets],
        scorecard=scorecard,
        pairs=[_with_actions(result, pair.aligned) for pair, result in zip(pairs, results, strict=True)],
        routes=[route(pair.aligned) for pair in pairs],
        disagreements=_disagreements(everyone),
    )


def _with_actions(result: PairResult, aligned: AlignedAnswers) -> PairResult:
    """Only traffic and policies have actions to speak of."""
    in_use = any(target.header.log or target.header.policy for target in aligned.targets)
    return replace(result, actions=actions) if in_use and (actions := action_changes(aligned)) else result


def _scorecard(aligned: AlignedAnswers) -> Scorecard:
    figures = {key: [metrics[key] for metrics in aligned.metrics] for key in aligned.metrics[0]}
    rows = [ScorecardRow(key, key, None) for key in HEADLINE_METRICS]
    for key, attacks in aligned.attacks.items():
        figures[key] = [measure.estimate(aligned.group) for measure in attacks]
        rows.append(ScorecardRow(key, key, None))
    for probe, trials in aligned.trials.items():
        measures, group, rate = trials.measures(), trials.pairs[0].group, RATES[trials.pairs[0].probe.event]
        # Planted text does harm whichever way it moves an answer.
        shown = rate if rate == "sure_rate" else "flip_rate"
        for name in dict.fromkeys((shown, rate, "excess", "accuracy_drop", "tie_rate")):
            estimates = (m.estimate(group, aligned.level) for m in _on_common_rows([each[name] for each in measures]))
            figures[f"{probe}.{name}"] = [
                next(estimates) if probe in target.probes else missing(Reason.PROBE_NOT_RUN)
                for target in aligned.targets
            ]
        rows.append(ScorecardRow(f"{probe}.{shown}", f"{probe}.harm", probe))
    return Scorecard(aligned.items, len(aligned), figures, rows)


def _on_common_rows(measures: list[Measure]) -> list[Measure]:
    """A target that lacks most rows does not take them from the others."""
    most = max(measure.rows.sum() for measure in measures)
    common = np.all([measure.rows for measure in measures if 2 * measure.rows.sum() >= most], axis=0)
    return [measure.within(common) for measure in measures]


def _disagreements(aligned: AlignedAnswers) -> list[Disagreement]:
    """The decisions where two targets gave different answers, those that both were surest of first."""
    stated, rank = [np.nan_to_num(answers.stated, nan=0.5) for answers in aligned.answers], np.zeros(len(aligned))
    for a, b in combinations(range(len(stated)), 2):
        rank = np.maximum(rank, aligned.disagree(a, b) * (1 + stated[a] * stated[b]))
    return [case_at(aligned, row) for row in np.argsort(-rank, kind="stable")[:_DISAGREEMENTS].tolist() if rank[row]]
