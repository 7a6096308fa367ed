"""The whole result of `tune`. Every figure comes from the corrections as they are stored and applied."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from jevoss.analysis.evaluation.summary import summarise_baseline
from jevoss.analysis.evaluation.traffic_log import answered_shares
from jevoss.analysis.rules.choosing import choose_rules
from jevoss.analysis.table import NONE, Answers, AnswersBuilder, Table
from jevoss.analysis.tuning import changes
from jevoss.analysis.tuning.tasks import Task, tasks_of
from jevoss.policy.goals import Goals
from jevoss.policy.mismatches import fingerprint, sketch
from jevoss.policy.reading import PolicyFile, QuestionPolicy
from jevoss.protocol import Answer
from jevoss.results.calibrate import FittedOn, run_fields
from jevoss.results.estimate import missing
from jevoss.results.fit_messages import TuneReason
from jevoss.results.messages import Message, Reason
from jevoss.results.run import RunResult
from jevoss.results.tune import HeldOut, PlainPolicy, QuotingPolicy, Step, TunedQuestion, TuneResult
from jevoss.runs.log import Run
from jevoss.runs.tuned import Fit, Tuned


def summarise_tuning(run: Run, table: Table, tuned: Tuned, goals: Goals, searched: bool) -> tuple[TuneResult, Answers]:
    """With the held-out answers of what ships."""
    header, traffic, (tasks, flaws) = run.header, table.traffic, tasks_of(table.decisions, table.baseline)
    tunable, shipped = [task for task in tasks if task.name in tuned.tried.final.corrections], tuned.ships(goals)
    chosen = tuned.tried if shipped else tuned.fallback

    def evaluated(answers: Answers) -> RunResult:
        return summarise_baseline(replace(table, baseline=answers), header, str(run.path))

    tried = _answers(table, tasks, tuned.tried.folds)
    fit = tried if shipped else _answers(table, tasks, chosen.folds)
    after = _of(tunable, tried)
    before, whole, held_out = table.baseline.at(after.decision), evaluated(table.baseline), evaluated(after)
    reworded = _of(tunable, _answers(table, tasks, tuned.tried.folds, corrected=False))
    reserved = _answers(table, tasks, [chosen.final])
    # The unlabelled questions of picked items are no fair sample of the traffic.
    fit = fit if fit.weight is None else fit[fit.labelled]
    rules, rule = choose_rules(fit, reserved, table.baseline, goals, header.settings.seed, whole.complete)
    wordings, corrections = tuned.wordings if shipped else {}, chosen.final.corrections
    raw = _answers(table, tasks, [*chosen.folds, chosen.final], corrected=False)
    label_only = raw[(raw.label >= 0) & ~raw.dists.known].by_question()
    questions = {
        task.name: QuestionPolicy(
            task.question,
            wordings[task.name].question if task.name in wordings else None,
            corrections.get(task.name),
            rules[task.name],
            task.abstain,
            task.name in label_only,
        )
        for task in tasks
    }
    policy, diff = PolicyFile(questions=questions, models=whole.target.models), changes.diff(questions)
    change, rows = changes.of_metrics(before, after), after.by_question()
    recall = changes.of_classes(before, after)
    evaluation = held_out if shipped else evaluated(_of(tunable, fit))
    # Only labelled answers are held out, and the gates must still allow for the others.
    shares = answered_shares(table.baseline) if header.log else {}
    evaluation = msgspec.structs.replace(evaluation, doubts=whole.doubts, answered_shares=shares)
    fitted = [run.items[at] for at in np.union1d(fit.item, reserved.item).tolist()]
    result = TuneResult(
        verdict="improved" if shipped and change.accuracy.low > 0 else "no clear gain",
        shipped=shipped,
        **run_fields(whole),
        warnings=[
            *(each for each in whole.warnings if each.code is not TuneReason.UNTUNED),
            *flaws,
            *(_warnings(table, tuned) if searched else ()),
        ],
        held_out=HeldOut(
            folds=len(tuned.tried.folds),
            items=after.count_items(),
            before=evaluated(before).metrics if len(before) < len(table.baseline) else whole.metrics,
            after=held_out.metrics,
            change=change,
            recall=recall,
        ),
        lost_classes=evaluation.lost_classes,
        steps=[
            *([Step("wording", *changes.of_accuracy(before, reworded))] if searched else []),
            Step("correction", *changes.of_accuracy(reworded, after)),
        ],
        by_question={
            task.name: TunedQuestion(
                wordings[task.name].recipe if task.name in wordings else None,
                corrections[task.name].kind,
                changes.of_accuracy(before[its], after[its])[1] if len(its) else missing(Reason.NO_LABELS),
            )
            for task in tunable
            for its in [rows.get(task.name, np.zeros(0, np.int64))]
        },
        searched=searched,
        requests=traffic.requests + traffic.later_requests,
        quoted_items=len(tuned.quoted) if shipped else 0,
        tokens=changes.of_tokens(run, chosen.final.stage, questions),
        probes=changes.under_probes(tuned.probes, table.decisions) if tuned.probes and shipped else None,
        not_covered=changes.not_covered((tuned.probes or {}) if shipped else {}, recall, table.decisions),
        rule=rule,
        fitted_on=FittedOn(
            whole.target.models,
            {name: [fingerprint(each.tuned or each.original)] for name, each in questions.items()},
            len(fitted),
            sketch(fitted),
        ),
        evaluation=msgspec.structs.replace(evaluation, policy=rule.chosen),
        stored=(QuotingPolicy if any(w.from_data for w in wordings.values()) else PlainPolicy)(diff, policy),
    )
    return result, fit


def _of(tasks: Sequence[Task], answers: Answers) -> Answers:
    """The labelled answers to these questions."""
    return answers[answers.labelled & np.isin(answers.decision, [task.decision for task in tasks])]


def _answers(table: Table, tasks: Sequence[Task], fits: Sequence[Fit], *, corrected: bool = True) -> Answers:
    """The answers to each fit's unseen items. One fails if the original did, or if it cannot be corrected."""
    builder, baseline = AnswersBuilder(), table.baseline
    in_policy = np.isin(baseline.decision, [task.decision for task in tasks])
    for fit in fits:
        original = baseline[in_policy & np.isin(baseline.item, fit.unseen)]
        answers = table.stages[fit.stage].baseline.at(original.decision) if fit.stage else original
        replies = defaultdict[int, dict[str, Answer]](dict)
        for row, answer in enumerate(answers.objects()):
            if answer and original.label[row] >= 0:
                replies[answers.item[row]][answers.question_at(row).name] = answer
        for row, decision in enumerate(answers.decision):
            (name, _, labels), reply = answers.question_at(row), replies[answers.item[row]]
            answer = fit.corrections[name].apply(reply) if corrected and name in fit.corrections else reply.get(name)
            given = (labels.index(answer.label), answer.probs, answer.stated) if answer else (NONE, None, None)
            builder.add(decision, *given, bool(answers.truncated[row]))
    return builder.answers(table.decisions)


def _warnings(table: Table, tuned: Tuned) -> Iterator[Message]:
    if failed := table.traffic.later_failures:
        yield Message(TuneReason.FAILED, failed=failed, sent=table.traffic.later_requests)
    if tuned.refused:
        yield Message(TuneReason.REFUSED, wordings=tuned.refused)
    if tuned.unwritten:
        yield Message(TuneReason.UNWRITTEN, requests=tuned.unwritten)
