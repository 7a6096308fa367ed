"""What a report must say and allow for, when its labels were picked, skipped or rechecked."""

import dataclasses
import math
from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from jevoss.analysis.table import Answers, Decisions, StageAnswers, Table, Trials
from jevoss.results.base import Result
from jevoss.results.estimate import Estimate
from jevoss.results.labels import ENOUGH_REPRESENTED, LabelSummary, LabelWarning
from jevoss.results.messages import Message
from jevoss.runs.records import Header
from jevoss.stats.intervals import mean

R = TypeVar("R", bound=Result)

_FEW_LABELS = 30
_CHANCE_ERRORS = 2.5


def _with_earlier_labels(decisions: Decisions) -> Decisions | None:
    if decisions.earlier is None:
        return None
    before = copy(decisions)
    before.gold, before.earlier = np.where(decisions.gold >= 0, decisions.earlier, decisions.gold), None
    return before


def before_recheck(answers: Answers) -> Answers | None:
    """The answers with the earlier labels, if a recheck changed any."""
    decisions = _with_earlier_labels(answers.decisions)
    return dataclasses.replace(answers, decisions=decisions) if decisions else None


def table_before_recheck(table: Table) -> Table | None:
    """The same for a whole run."""
    if (decisions := _with_earlier_labels(table.decisions)) is None:
        return None

    def moved(baseline: Answers, trials: dict[str, Trials]) -> StageAnswers:
        by_probe = {name: dataclasses.replace(its, decisions=decisions) for name, its in trials.items()}
        return StageAnswers(dataclasses.replace(baseline, decisions=decisions), by_probe)

    baseline, trials = moved(table.baseline, table.trials)
    stages = {name: moved(*stage) for name, stage in table.stages.items()}
    return dataclasses.replace(table, decisions=decisions, baseline=baseline, trials=trials, stages=stages)


def tables_with_skips(table: Table) -> Iterator[Table]:
    """With the skipped rows labelled so that every answer to them is wrong, and so that every one is right."""
    if (skipped := table.decisions.skipped) is None:
        return
    answers = table.baseline[skipped[table.baseline.decision]]
    # The likeliest mistake is that the runner-up was right.
    wrong = [
        max((at for at in range(size) if at != label), key=lambda at: each.probs[at] if each and each.probs else 0)
        for each, label, size in zip(answers.objects(), answers.label, answers.dists.size, strict=True)
    ]
    for labels in (np.array(wrong, np.int64), answers.label.clip(0)):
        decisions = copy(table.decisions)
        decisions.gold, decisions.skipped = decisions.gold.copy(), None
        decisions.gold[answers.decision] = labels
        if decisions.earlier is not None:
            decisions.earlier = np.where(skipped, decisions.gold, decisions.earlier)
        baseline = dataclasses.replace(table.baseline, decisions=decisions)
        yield dataclasses.replace(table, decisions=decisions, baseline=baseline)


def covering(now: R, earlier: Result, *only: str) -> R:
    """`now`, with each interval widened to hold the same one of `earlier`. `only` names the fields to look in."""
    if isinstance(now, Estimate) and isinstance(earlier, Estimate):
        return replace(now, low=min(now.low, earlier.low), high=max(now.high, earlier.high))
    fields = {name: value for name, value in asdict(now).items() if name in only or not only}
    return replace(now, **_covering(fields, asdict(earlier)))


def _covering(now: Any, earlier: Any) -> Any:
    if isinstance(now, dict) and isinstance(earlier, dict):
        return {key: _covering(value, earlier.get(key)) for key, value in now.items()}
    if isinstance(now, list) and isinstance(earlier, list) and len(now) == len(earlier):
        return [_covering(*pair) for pair in zip(now, earlier, strict=True)]
    return covering(now, earlier) if isinstance(now, Result) and isinstance(earlier, Result) else now


def is_outdated(warning: str, decisions: Decisions) -> bool:
    """Whether a warning that was saved with the run says that labels are missing, which were added since."""
    return warning.startswith("No labels were read") and (decisions.weight is not None or decisions.gold.min() >= 0)


def label_summary(answers: Answers, header: Header) -> LabelSummary | UnsetType:
    change = answers.decisions.change
    plain = answers.weight is None and answers.decisions.earlier is None and change is None
    if (plain and header.log is None) or not answers.labelled.any():
        return UNSET
    labelled = answers[answers.labelled]
    weight = np.ones(len(labelled)) if labelled.weight is None else labelled.weight
    # A question that has no label at all has no figures that could mislead.
    question = answers.decisions.classes.question_id[answers.question]
    cases = np.isin(question, question[answers.labelled]).sum()
    represented, effective = min(float(weight.sum() / cases), 1), float(weight.sum() ** 2 / (weight @ weight))
    if labelled.weight is not None and (left_out := 1 - answers.count_items() / max(header.suite.size, 1)) > 0:
        # In a sample of a labelled run, the weights add up to its cases only on average.
        error = math.sqrt(left_out * float(weight @ (weight - 1).clip(0))) / cases
        represented = 1 if 1 - represented < _CHANCE_ERRORS * error else represented
    summary = LabelSummary(labelled.weight is not None, round(represented, 4), round(effective), 0)
    if change:
        summary = replace(summary, since=datetime.fromtimestamp(change.start, UTC).isoformat(timespec="seconds"))
    if (earlier := before_recheck(labelled)) is None:
        return summary
    accuracy = mean(earlier.right, earlier.group, weight=earlier.weight)
    return replace(summary, changed=int((earlier.gold != labelled.gold).sum()), earlier_accuracy=accuracy)


def label_warnings(summary: LabelSummary | UnsetType, answers: Answers) -> list[Message]:
    warnings, labelled = [], int(answers.labelled.sum())
    if change := answers.decisions.change:
        since = int(answers.current().labelled.sum())
        warnings.append(Message(LabelWarning.CHANGED, change=change.reason, labelled=since))
    if bias := answers.decisions.label_bias:
        warnings.append(Message(LabelWarning.UNFAIR, bias=bias))
    elif summary and summary.represented < ENOUGH_REPRESENTED:
        warnings.append(Message(LabelWarning.NOT_ALL_TRAFFIC, share=summary.represented))
    if (skipped := answers.decisions.skipped) is not None:
        warnings.append(Message(LabelWarning.SKIPPED, rows=int(skipped.sum()), share=answers.decisions.skipped_share))
    if summary and summary.effective < min(_FEW_LABELS, labelled / 2):
        warnings.append(Message(LabelWarning.UNEVEN, effective=summary.effective))
    if summary and summary.changed and summary.earlier_accuracy:
        accuracy = summary.earlier_accuracy.value
        warnings.append(Message(LabelWarning.RECHECKED, changed=summary.changed, accuracy=accuracy))
    return warnings
