"""A run's whole result."""

import dataclasses
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from jevoss.analysis.classes import ClassTable, listed_classes, lost_classes
from jevoss.analysis.labels import covering, label_summary, label_warnings, table_before_recheck, tables_with_skips
from jevoss.analysis.measures import assisted_accuracy, unscored_weight
from jevoss.analysis.metrics import metrics, scorable
from jevoss.analysis.mix import class_mix
from jevoss.analysis.table import NONE, Answers, Table
from jevoss.analysis.table import columns as segment_columns
from jevoss.commands.evaluate import breakdowns, expense
from jevoss.commands.evaluate.error_slices import error_slices
from jevoss.commands.evaluate.traffic_log import accuracy_with_failures, answered_shares, log_summary, log_warnings
from jevoss.commands.evaluate.warnings import commonest_errors, doubts_in, is_complete, run_warnings
from jevoss.fitting.tasks import tasks_of
from jevoss.protocol import Question
from jevoss.results.base import to_json
from jevoss.results.rule import RuleFigures
from jevoss.results.run import RunResult
from jevoss.results.run_parts import (
    AnsweredShares,
    Metrics,
    RequestCounts,
    RunSettings,
    SuiteSummary,
    TargetSummary,
    TuneAdvice,
)
from jevoss.runs.log import Run
from jevoss.runs.records import Header
from jevoss.stats.intervals import Level
from jevoss.target import Target

_COVERED = ("metrics", "classes", "by_question", "accuracy_by", "policy")
_GOOD_ENOUGH = 0.95
# With more, the questions vary from item to item, and a policy holds for a fixed set.
_MOST_QUESTIONS = 50


def summarise_run(run: Run, table: Table) -> RunResult:
    """With what needs the run's log, or takes a search."""
    header = run.header
    result = summarise_table(table, header, str(run.path))
    result = replace(result, error_slices=error_slices(table.baseline, header.settings.seed))
    if result.attack:
        from jevoss.commands.attack.analysis import attack_findings, universal_text

        attack = replace(result.attack, universal=universal_text(run, table))
        return replace(result, attack=attack, findings=attack_findings(run, table))
    if result.complete and (undescribed := _undescribed_questions(table, header)):
        result = replace(result, try_tune=TuneAdvice(undescribed))
    if result.probes:
        from jevoss.commands.probe.findings import findings

        return replace(result, findings=findings(run, table, result.probes))
    return result


def summarise_table(table: Table, header: Header, path: str | None) -> RunResult:
    """Every figure that a gate can name."""
    result = summarise_baseline(table, header, path)
    if header.attack:
        from jevoss.commands.attack.analysis import summarise_attack

        return replace(result, attack=summarise_attack(table, header, result.complete))
    if not header.probes:
        return result
    from jevoss.commands.probe.analysis import summarise_probes

    probes = summarise_probes(table, header)
    if earlier := table_before_recheck(table):
        before = summarise_probes(earlier, header)
        parts = "figures", "variants", "by_question", "by_class"
        probes = {name: covering(probe, before[name], *parts) for name, probe in probes.items()}
    return replace(result, probes=probes)


def summarise_baseline(table: Table, header: Header, path: str | None) -> RunResult:
    """The result without its probes and findings."""
    level, baseline, traffic = Level(sequential=header.settings.stop_early), table.baseline, table.traffic
    suite, settings, probing = header.suite, header.settings, header.probe_options
    sure, columns = settings.sure, segment_columns(baseline)
    labels, labelled = label_summary(baseline, header), int(baseline.labelled.sum())
    # These steps each copy the answers, so they come before the classes' columns take their memory.
    warnings = [*log_warnings(table, header), *run_warnings(table, header), *label_warnings(labels, baseline)]
    of_probabilities = _probability_figures(baseline, level)
    overall, classes = _figures(baseline, sure, level, is_log=header.log is not None)
    by_question = breakdowns.by_question(baseline, overall, sure, level)
    result = RunResult(
        kind=header.kind,
        run=path,
        status=header.status,
        complete=is_complete(table, header),
        target=summarise_target(header.target, sorted(traffic.models)),
        suite=SuiteSummary(
            name=suite.name,
            items=baseline.count_items(),
            groups=baseline.count_groups(),
            decisions=len(baseline),
            labelled=labelled,
            unanswered=int((baseline.label == NONE).sum()),
            cut_items=baseline[baseline.truncated].count_items(),
            size=suite.size,
            labels_by=suite.labels_by,
            licence=suite.licence,
            credit=suite.credit,
        ),
        settings=RunSettings(
            source=to_json(header.source),
            seed=settings.seed,
            limit=settings.limit or None,
            sure=settings.sure,
            tolerance=settings.tolerance,
            thorough=probing.thorough,
            orders=probing.orders,
            words=list(probing.words),
            stop_early=settings.stop_early,
            mix=settings.mix,
            location=settings.location,
            created=header.created,
            versions=header.versions,
        ),
        requests=RequestCounts(
            planned=header.planned,
            sent=traffic.requests,
            failed=traffic.failures.total(),
            follow_up=traffic.later_requests,
            calls=traffic.calls,
            retries=traffic.attempts - traffic.calls,
        ),
        warnings=warnings,
        doubts=doubts_in(warnings),
        errors=commonest_errors(table, header),
        metrics=overall,
        lost_classes=lost_classes(classes),
        miscalibrated=breakdowns.miscalibrated(classes, columns),
        classes=classes.figures(),
        confusion_matrix=classes.confusion_matrix(),
        by_question=by_question,
        by={name: breakdowns.segments(baseline, column, sure, level) for name, column in columns.items()},
        accuracy_by=breakdowns.accuracy_by(baseline, level),
        latency=expense.latency(traffic),
        cost=expense.cost(table),
        **of_probabilities,
        confusions=breakdowns.confusions(baseline),
        mistakes=breakdowns.mistakes(baseline),
        mix=class_mix(baseline, by_question),
        log=log_summary(table, header),
        labels=labels,
        answered_shares=_uncounted_shares(baseline) if header.log else {},
        policy=_policy_figures(table, header, level),
    )
    # A gate reads an interval's end, so it must then hold on the calls since a change, and on any labels in doubt.
    if len(current := baseline.current()) < len(baseline):
        recent = summarise_baseline(dataclasses.replace(table, baseline=current), header, path)
        result = covering(result, recent, *_COVERED)
    for other in filter(None, (table_before_recheck(table), *tables_with_skips(table))):
        result = covering(result, summarise_baseline(other, header, path), *_COVERED, "by")
    return result


def _uncounted_shares(baseline: Answers) -> AnsweredShares:
    """A log's overall accuracy counts its failures already, and is also that of an only question."""
    shares = answered_shares(baseline)
    several = len(baseline.decisions.classes.ids) > 1
    shares["accuracy"] = {within: share for within, share in shares.get("accuracy", {}).items() if within and several}
    return shares


def _probability_figures(baseline: Answers, level: Level) -> dict[str, Any]:
    scored = scorable(baseline)
    gap = float(np.average(scored.probability - scored.right, weights=scored.weight)) if len(scored) else None
    return {
        "reliability": breakdowns.reliability_bins(scored, level),
        "overconfidence": None if gap is None else round(gap, 10),
        "coverage_curve": breakdowns.coverage_curve(scored, unscored_weight(baseline)),
    }


def _figures(answers: Answers, sure: float, level: Level, *, is_log: bool) -> tuple[Metrics, ClassTable]:
    overall = metrics(answers, sure, level)
    # A suite has its labels before it is sent, so its failures are labelled as often as its answers.
    accuracy = (accuracy_with_failures(answers, level) if is_log else None) or assisted_accuracy(answers, level)
    overall = replace(overall, accuracy=accuracy or overall.accuracy)
    return overall, ClassTable(answers, level, listed_classes(answers.decisions))


def _policy_figures(table: Table, header: Header, level: Level) -> RuleFigures | msgspec.UnsetType:
    if table.acted is None:
        return msgspec.UNSET
    from jevoss.fitting.figures import Actions, certified_share

    baseline, acted = table.baseline, table.acted[table.baseline.decision]
    if (policy := header.load_policy()) is None:  # The actions are those that a log holds.
        return Actions(baseline, baseline.label, acted, {}).figures(level)
    stored = policy.content.policy
    protected = [(name, label) for name, each in stored.questions.items() if each.rule for label in each.rule.cutoffs]
    figures = Actions(baseline, baseline.label, acted, stored.costs).figures(level, protected)
    return replace(figures, certified=certified_share(baseline, acted, policy)) if stored.guards else figures


def summarise_target(target: Target, models: list[str]) -> TargetSummary:
    return TargetSummary(
        name=target.name,
        backend=target.backend,
        endpoint=target.endpoint,
        model=target.model,
        models=models,
        mode=target.mode,
        samples=target.samples if target.mode in ("sampled", "shuffled") else None,
        reasoning=target.reasoning,
        calibrated=target.calibration is not None,
        fallback=target.fallback.name if target.fallback else None,
    )


def _undescribed_questions(table: Table, header: Header) -> list[str]:
    """The choices without descriptions that leave room to improve, and that `tune` would take as they were run."""
    wrappers = (header.log, header.policy, header.tuning, header.target.calibration, header.target.fallback)
    if header.attack or any(wrappers) or len(table.decisions.questions) > _MOST_QUESTIONS:
        return []
    asked = (question for item in table.decisions.templates for question in item.questions.values())
    if not any(map(_is_undescribed, asked)):
        return []
    names = []
    for task in tasks_of(table.decisions)[0]:
        if task.is_tunable and _is_undescribed(task.question):
            answers = table.baseline.at(task.decision[task.gold >= 0])
            answered = answers.right[answers.label >= 0]
            if len(answered) and answered.mean() < _GOOD_ENOUGH:
                names.append(task.name)
    return names


def _is_undescribed(question: Question) -> bool:
    return question["type"] == "choice" and not any(question["criteria"].values())
