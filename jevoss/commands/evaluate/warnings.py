"""What makes a run's figures untrue: the warnings and errors at the top of its report."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from jevoss.analysis.labels import is_outdated
from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.table import ADDED, Table
from jevoss.policy.calibration import parse_calibration
from jevoss.policy.mismatches import mismatches, overlap
from jevoss.protocol import split_models
from jevoss.results.evidence import is_enough
from jevoss.results.fit_messages import PolicyWarning, TuneReason
from jevoss.results.labels import LabelWarning
from jevoss.results.messages import Message
from jevoss.results.run import Doubt
from jevoss.results.run_parts import Error, ErrorCount, LogWarning, RunWarning
from jevoss.runs.records import Header

_Count = tuple[int, int, str]
"""The usable cases, the wanted ones, and what they are."""
_LOW_LABEL_MASS = 0.5
_ERRORS_SHOWN = 5
# Input counts as cut in silence when this many requests, each this many words longer, show it.
_FEWEST_CUT, _LONGER_BY = 3, 100
_DOUBTS: dict[object, Doubt] = {
    RunWarning.CHOSEN_ROWS: Doubt.CHOSEN_ROWS,
    RunWarning.SEVERAL_MODELS: Doubt.SEVERAL_MODELS,
    LogWarning.SEVERAL_MODELS: Doubt.SEVERAL_MODELS,
    LabelWarning.UNFAIR: Doubt.UNFAIR_LABELS,
    LabelWarning.NOT_ALL_TRAFFIC: Doubt.NOT_ALL_TRAFFIC,
    PolicyWarning.FITTED_ITEMS: Doubt.FITTED_ITEMS,
    PolicyWarning.FITTED_DATA: Doubt.FITTED_ITEMS,
    PolicyWarning.OTHER_MODEL: Doubt.OTHER_MODEL,
    PolicyWarning.OTHER_MODE: Doubt.OTHER_MODEL,
    PolicyWarning.INCOMPLETE: Doubt.FLAWED_FIT,
    PolicyWarning.TWICE: Doubt.TWO_POLICIES,
}


def is_complete(table: Table, header: Header) -> bool:
    """Whether the run has ended, and every part of it rests on enough cases."""
    return not any(_unfinished(table, header)) and not any(_shortfalls(table, header))


def _plan_counts(table: Table) -> list[_Count]:
    sent, answers = table.traffic.requests, [table.baseline, *table.trials.values()]
    valid = [int(((each.label >= 0) | (each.label == ADDED)).sum()) for each in answers]
    return [
        (sent - table.traffic.failures.total(), sent, "requests were answered"),
        (valid[0], len(table.baseline), "questions got a valid answer"),
        (sum(valid), sum(map(len, answers)), "questions, changed or not, got a valid answer"),
    ]


def _shortfalls(table: Table, header: Header) -> Iterator[Message]:
    """A refused, raising, timed-out, unreadable or invalid reply is lost alike.

    In a log, a failed call is a fact of the traffic, and is not lost.
    """
    traffic, later = table.traffic, []
    if log := header.log:
        valid, lost_calls = int((table.baseline.label >= 0).sum()), sum(each.count for each in log.broken) + log.dropped
        counts = [
            (traffic.requests, traffic.requests + lost_calls, "calls could be read"),
            (valid, valid + traffic.refusals.total(), "logged answers are valid"),
        ]
    else:
        counts = _plan_counts(table)
    if header.attack:
        from jevoss.commands.attack.analysis import attack_counts

        later = attack_counts(table, header)
    later.append(
        (traffic.later_requests - traffic.later_failures, traffic.later_requests, "later requests were answered")
    )
    # A stage after the plan may have had nothing to ask.
    for usable, wanted, what in counts + [count for count in later if count[1]]:
        if not is_enough(usable, wanted):
            yield Message(RunWarning.TOO_FEW, usable=usable, wanted=wanted, what=what)


def run_warnings(table: Table, header: Header) -> list[Message]:
    warnings = [*_unfinished(table, header), *_failures(table), *islice(_shortfalls(table, header), 1)]
    warnings += [*_truncation(table), *_suspect_model(table, header)]
    notes = [*header.notes, *(text for text in header.suite.warnings if not is_outdated(text, table.decisions))]
    warnings += [Message(RunWarning.NOTE, text=text) for text in notes if text]
    if header.attack and (failed := table.traffic.later_failures):
        warnings.append(Message(RunWarning.ATTACK_FAILED, failed=failed, sent=table.traffic.later_requests))
    if header.tuning and header.status == "complete":
        warnings.append(Message(TuneReason.UNTUNED))
    if header.source and header.source.rows:
        warnings.append(Message(RunWarning.CHOSEN_ROWS))
    if header.target.calibration is not None:
        distinct = {id(item.questions): item.questions for item in table.decisions.items}
        questions = (pair for asked in distinct.values() for pair in asked.items())
        fit = parse_calibration(header.target.calibration)
        warnings += mismatches(fit, sorted(table.traffic.first_models), questions)
        warnings += overlap(fit, table.decisions.items, header.source.name if header.source else None)
    if policy := header.load_policy():
        items = table.decisions.items
        requests = {(id(item.questions), item.abstain): item for item in items}.values()
        models = sorted(table.traffic.first_models)
        warnings += policy.mismatches(models, (item.request() for item in requests), header.target.mode)
        if table.traffic.decided:
            warnings.append(Message(PolicyWarning.TWICE))
        warnings += policy.overlap(items, header.source.name if header.source else None)
    return warnings


def doubts_in(warnings: list[Message]) -> list[Message]:
    """The warnings that bear on gates and verdicts."""
    doubts = {}
    for warning in warnings:
        if doubt := Doubt.TUNED_ON_THESE if warning.values.get("remembers") else _DOUBTS.get(warning.code):
            doubts[doubt] = Message(doubt, **warning.values)
    return list(doubts.values())


def _unfinished(table: Table, header: Header) -> Iterator[Message]:
    sent, planned, stop = table.traffic.requests, header.planned, header.stopped_by
    cause = f" ({stop.message})" if stop else ""
    if planned and sent > planned:
        yield Message(RunWarning.LOG_ALTERED, sent=sent, planned=planned)
    elif header.status == "complete":
        if sent < planned and not header.settled:
            yield Message(RunWarning.LOG_SHORT, sent=sent, planned=planned)
    elif header.attack and sent == planned:
        yield Message(RunWarning.ATTACK_UNFINISHED, searched=header.attack.searched, cause=cause, planned=planned)
    elif header.tuning and sent == planned:
        yield Message(TuneReason.UNFINISHED, cause=cause)
    elif header.status == "running":
        yield Message(RunWarning.RUNNING, sent=sent, planned=planned)
    elif stop:
        yield Message(RunWarning.STOPPED, cause=cause, sent=sent, planned=planned)
    else:
        yield Message(RunWarning.INTERRUPTED, sent=sent, planned=planned)


def _failures(table: Table) -> Iterator[Message]:
    traffic = table.traffic
    if traffic.failures:
        counts = Counter(failure.message for failure in traffic.failures.elements())
        # Ties go by name, not by which call returned first.
        commonest = sorted(counts, key=lambda message: (-counts[message], message))[:3]
        causes = [Message(RunWarning.FAILURE_CAUSE, count=counts[message], message=message) for message in commonest]
        yield Message(RunWarning.FAILED_REQUESTS, failed=counts.total(), sent=traffic.requests, causes=causes)
    for flag, count in sorted(traffic.flags.items()):
        yield Message(RunWarning.NOTE, text=flag.warning(count, traffic.requests))
    if refused := traffic.refusals.total():
        yield Message(RunWarning.FAILED_QUESTIONS, failed=refused, asked=len(table.baseline))


def _truncation(table: Table) -> Iterator[Message]:
    baseline = table.baseline
    if items := baseline[baseline.truncated].count_items():
        yield Message(RunWarning.TRUNCATED_ITEMS, truncated=items, asked=baseline.count_items())
    elif probes := [name for name, trials in table.trials.items() if trials.truncated.any()]:
        yield Message(RunWarning.TRUNCATED_PROBES, probes=probes)
    elif (requests := _stopped_growing(table.traffic.lengths)) >= _FEWEST_CUT:
        yield Message(RunWarning.TOKENS_STOP, requests=requests)


def _stopped_growing(lengths: list[tuple[int, int, int]]) -> int:
    """How many requests gained fewer tokens than words, over the shortest with the same questions."""
    shortest: dict[int, tuple[int, int]] = {}
    count = 0
    for questions, words, tokens in sorted(lengths):
        fewest_words, fewest_tokens = shortest.setdefault(questions, (words, tokens))
        count += words - fewest_words >= _LONGER_BY and tokens - fewest_tokens < 0.9 * (words - fewest_words)
    # A count that never varies may be a placeholder, unless even the shortest state could have filled it.
    constant = len({tokens for _, _, tokens in lengths}) == 1 and min(w for _, w, _ in lengths) < lengths[0][2] / 2
    return 0 if constant else count


def _suspect_model(table: Table, header: Header) -> Iterator[Message]:
    models = sorted(table.traffic.models)
    if header.target.fallback is not None:
        models = sorted({part for model in models for part in split_models(model)})
    if len(models) > len(header.target.chain()) and not header.log:
        yield Message(RunWarning.SEVERAL_MODELS, models=models)

    baseline = table.baseline
    constant, everywhere = constant_questions(baseline)
    rows, wrong = baseline.by_question(), baseline.labelled & ~baseline.right
    if everywhere:
        yield Message(RunWarning.CONSTANT_MODEL)
    # One answer throughout is only remarkable where the labels say that it should have varied.
    elif missed := [name for name in constant if wrong[rows[name]].mean() > 0.2]:
        yield Message(RunWarning.CONSTANT_QUESTIONS, questions=missed)

    low = np.asarray(table.traffic.label_masses) < _LOW_LABEL_MASS
    if low.any() and not is_enough(len(low) - low.sum(), len(low)):
        yield Message(RunWarning.LOW_LABEL_MASS, low=int(low.sum()), answers=len(low))


def commonest_errors(table: Table, header: Header) -> list[ErrorCount]:
    traffic, stop = table.traffic, header.stopped_by
    errors = [
        ErrorCount(Message(Error.CALL_FAILED, message=f.message), f.detail, n) for f, n in traffic.failures.items()
    ]
    errors += [ErrorCount(Message(Error.INVALID_ANSWER), reason, n) for reason, n in traffic.refusals.items()]
    errors.sort(key=lambda error: (-error.count, str(error.message), error.detail))
    if stop and stop.cause in ("denied", "unreachable"):
        errors.insert(0, ErrorCount(Message(Error.CALL_FAILED, message=stop.message), stop.detail, 1))
    return errors[:_ERRORS_SHOWN]
