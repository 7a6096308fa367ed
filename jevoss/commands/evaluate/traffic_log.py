"""What a run that was recorded from traffic adds to its report, and what its failures without a label may hide."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from jevoss.analysis.measures import assisted_accuracy
from jevoss.analysis.slice_names import Slice
from jevoss.analysis.table import NONE, Answers, Table
from jevoss.results.estimate import Estimate
from jevoss.results.messages import Message
from jevoss.results.run_parts import AnsweredShares, LineProblem, LogSummary, LogWarning
from jevoss.runs.records import Header, LogInfo, LogProblem
from jevoss.stats.intervals import Level, mean

_CAUSES_SHOWN = _LINES_SHOWN = 3
# A smaller share changes no figure as it is shown.
_LEAST_SHARE = 0.0005


def log_summary(table: Table, header: Header) -> LogSummary | UnsetType:
    if (log := header.log) is None:
        return UNSET
    return LogSummary(
        origin=log.origin,
        lines=_lines(table, log),
        calls=table.traffic.requests,
        failed=table.traffic.failures.total(),
        broken=_total(log.broken),
        broken_lines=[LineProblem(each.cause, each.count, list(each.lines)) for each in log.broken],
        ignored_parts=[LineProblem(each.cause, each.count, list(each.lines)) for each in log.ignored],
        other_spans=log.other_spans,
        repeated_ids=log.repeated_ids,
        without_state=log.without_state,
        without_questions=log.without_questions,
        labels_joined=log.labels_joined,
        labels_unmatched=None if log.labels_joined is None else log.labels_unmatched,
        dropped=log.dropped,
        start=_iso(log.first_time),
        end=_iso(log.last_time),
    )


def log_warnings(table: Table, header: Header) -> list[Message]:
    if (log := header.log) is None:
        return []
    warnings = []
    if log.broken:
        causes = _causes(log.broken, log.unit)
        warnings.append(Message(LogWarning.BROKEN, broken=_total(log.broken), lines=_lines(table, log), causes=causes))
    if log.ignored:
        warnings.append(Message(LogWarning.IGNORED, causes=_causes(log.ignored, log.unit)))
    if log.dropped:
        warnings.append(Message(LogWarning.DROPPED, dropped=log.dropped))
    if unmatched := log.labels_unmatched:
        warnings.append(Message(LogWarning.UNMATCHED, unmatched=unmatched, ids=unmatched + (log.labels_joined or 0)))
    if log.repeated_ids:
        warnings.append(Message(LogWarning.REPEATED_IDS, repeats=log.repeated_ids))
    if log.decided:
        warnings.append(Message(LogWarning.DECIDED))
    if len(table.traffic.models) > len(header.target.chain()):
        warnings.append(Message(LogWarning.SEVERAL_MODELS, models=sorted(table.traffic.models)))
    if shares := answered_shares(table.baseline):
        failed = table.baseline[(table.baseline.label == NONE) & ~table.baseline.labelled].count_items()
        share = 1 - shares["accuracy"][None].value
        warnings.append(Message(LogWarning.UNLABELLED_FAILURES, failed=failed, share=share))
    return warnings


def _total(problems: Sequence[LogProblem]) -> int:
    return sum(problem.count for problem in problems)


def _lines(table: Table, log: LogInfo) -> int:
    return table.traffic.requests + _total(log.broken) + log.other_spans


def _causes(problems: Sequence[LogProblem], unit: str) -> list[Message]:
    return [
        Message(LogWarning.CAUSE, count=each.count, unit=unit, lines=_numbers(each), cause=each.cause.rstrip("."))
        for each in problems[:_CAUSES_SHOWN]
    ]


def _numbers(problem: LogProblem) -> str:
    shown = ", ".join(map(str, problem.lines[:_LINES_SHOWN]))
    return f"{shown}, …" if len(problem.lines) > _LINES_SHOWN else shown


def _iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _of_scored_questions(answers: Answers) -> Answers | None:
    """The rows of the questions that have a labelled answer. None unless one of them failed without a label."""
    failed = answers.label == NONE
    if answers.labelled[failed].all():
        return None
    question = answers.decisions.classes.question_id[answers.question]
    scored = np.isin(question, question[answers.labelled & ~failed])
    return None if answers.labelled[failed & scored].all() else answers[scored]


def product(a: Estimate, b: Estimate) -> Estimate:
    """Of two rates. Their intervals are combined by squaring and adding the distances (MOVER; Zou and Donner, 2008)."""
    value = a.value * b.value
    below = math.hypot(a.value * (b.value - b.low), b.value * (a.value - a.low))
    above = math.hypot(a.value * (b.high - b.value), b.value * (a.high - a.value))
    return Estimate(value, max(value - below, 0.0), min(value + above, 1.0), a.n)


def accuracy_with_failures(answers: Answers, level: Level) -> Estimate | None:
    """The accuracy of the answers, times the share that was answered. None if every failure has a label.

    A failed call is wrong whatever its label would be, and in a log it seldom has one.
    """
    if (scored := _of_scored_questions(answers)) is None:
        return None
    answered = answers[answers.label != NONE]
    rated = answered[answered.labelled]
    right = assisted_accuracy(answered, level) or mean(rated.right, rated.group, level, weight=rated.weight)
    return replace(product(right, mean(scored.label != NONE, scored.group, level)), n=int(answers.labelled.sum()))


def answered_shares(answers: Answers) -> AnsweredShares:
    """What each figure must be multiplied by, if the failures without a label are all in the class that it is about."""
    if (scored := _of_scored_questions(answers)) is None:
        return {}
    whole, by_class, of_mean = (dict[Slice | None, Estimate]() for _ in range(3))
    for question, rows in scored.by_question().items():
        asked = scored[rows]
        labelled, failed = asked[asked.labelled], asked[(asked.label == NONE) & ~asked.labelled]
        # The labelled cases may already hold their part of the failures.
        odds = np.average(labelled.label != NONE, weights=labelled.weight) / np.mean(asked.label != NONE) - 1
        if odds < _LEAST_SHARE:
            continue
        gold, failures = labelled.class_of(labelled.gold), failed.count_groups()
        sizes, counts = np.bincount(gold, labelled.weight), np.bincount(gold)
        codes = np.flatnonzero(counts)
        whole[question, None] = _answered_share(odds, failures, len(asked))
        for code in codes:
            name = asked.decisions.classes.names[code]
            by_class[name] = _answered_share(odds * sizes.sum() / sizes[code], failures, counts[code])
        # A mean over classes loses most if each is as small as the smallest.
        least = sizes[codes].min() * len(codes)
        of_mean[question, None] = _answered_share(odds * sizes.sum() / least, failures, counts[codes].min())
    if not whole:
        return {}
    for shares in (whole, of_mean):
        shares[None] = min(shares.values(), key=lambda share: share.value)
    return {
        "accuracy": whole,
        "coverage_at_5pct_error": whole,
        "recall": by_class,
        "f1": by_class,
        "balanced_accuracy": of_mean,
        "macro_f1": of_mean,
    }


def _answered_share(odds: float, failures: int, cases: int) -> Estimate:
    """From the `odds` of a failure, with Woolf's interval for their logarithm."""
    spread = math.exp(1.96 * math.sqrt(1 / failures + 1 / cases))
    return Estimate(float(1 / (1 + odds)), float(1 / (1 + odds * spread)), float(1 / (1 + odds / spread)), int(cases))
