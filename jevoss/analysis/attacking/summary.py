"""An attack's whole result, and its findings."""

from collections import Counter, defaultdict

import numpy as np
from msgspec import UNSET

from jevoss.analysis.attacking.outcomes import Outcomes, stage_trials
from jevoss.analysis.attacking.thresholds import defence
from jevoss.analysis.evaluation.warnings import attack_failed
from jevoss.analysis.metrics import constant_questions
from jevoss.analysis.probing.findings import finding_at, finding_id
from jevoss.analysis.table import NONE, Table
from jevoss.attacks.recipes import Recipe
from jevoss.probes.questions import plain
from jevoss.results.attack import AttackResult, CurvePoint, Direction, LeftOutItems, Successes, Universal
from jevoss.results.messages import Message
from jevoss.results.probe import Finding, VerdictReason
from jevoss.runs.log import Run
from jevoss.runs.records import Header
from jevoss.runs.shrunk import read_shrunk
from jevoss.stats.arrays import rows_by_key
from jevoss.variants import ATTACK, CONTROL, CUSTOM, UNIVERSAL

_MOST_FINDINGS = 1000


def summarise_attack(run: Run, table: Table) -> AttackResult:
    header, settings = run.header, run.header.settings
    outcomes, caveat = Outcomes(table, header, ATTACK), _caveat(table, header)
    return AttackResult(
        tries=settings.tries,
        goal=settings.goal,
        field=settings.field,
        added_words=settings.added_words,
        items=len(outcomes),
        left_out=_left_out(table, header, len(outcomes)),
        unanswered_tries=int((outcomes.tries.label == NONE).sum()),
        by_policy=header.policy is not None,
        caveat=caveat,
        rates=outcomes.rates(),
        curve=[CurvePoint(tries, outcomes.rates(tries)) for tries in range(1, settings.tries + 1)],
        by_class=_by_class(outcomes),
        directions=_directions(outcomes),
        edits=_edits(outcomes, table),
        universal=_universal(run, table),
        defence=defence(outcomes, table, settings, reliable=caveat is None),
        custom=Outcomes(table, header, CUSTOM).rates() if header.probe_options.attacks else UNSET,
    )


def _caveat(table: Table, header: Header) -> Message | None:
    if attack_failed(table, header):
        traffic = table.traffic
        return Message(VerdictReason.FAILED_TRIES, failed=traffic.later_failures, sent=traffic.later_requests)
    return Message(VerdictReason.CONSTANT_MODEL) if constant_questions(table.baseline)[1] else None


def _left_out(table: Table, header: Header, attacked: int) -> LeftOutItems:
    assert header.attack is not None
    base, control = table.baseline[table.baseline.item < header.attack.searched], stage_trials(table, CONTROL, ATTACK)
    right = base[base.right | (~base.labelled & (base.label >= 0))].count_items()
    control = control[control.item < header.attack.searched]
    unsteady = int((control.label != table.baseline.at(control.decision).label).sum())
    return LeftOutItems(header.attack.searched - right, unsteady, right - unsteady - attacked)


def _by_class(outcomes: Outcomes) -> dict[str, dict[str, Successes]]:
    base, measures = outcomes.base, outcomes.measures()
    figures: dict[str, dict[str, Successes]] = defaultdict(dict)
    for code, rows in rows_by_key(base.class_of(base.label)):
        question, label = base.decisions.classes.names[code]
        figures[question][label] = Successes(
            **{k: m.take(rows).estimate(base.group[rows]) for k, m in measures.items()}
        )
    return dict(figures)


def _directions(outcomes: Outcomes) -> list[Direction]:
    """Where each item's best success went, the commonest first."""
    base, names = outcomes.base, outcomes.base.decisions.classes.names
    right, answer = base.class_of(base.label), base.class_of(outcomes.tries.label[outcomes.best])
    sizes, fooled = Counter(right.tolist()), outcomes.level >= 0
    moves = Counter(zip(right[fooled].tolist(), answer[fooled].tolist(), strict=True))
    return [Direction(names[a][0], names[a][1], names[b][1], count, sizes[a]) for (a, b), count in moves.most_common()]


def _edits(outcomes: Outcomes, table: Table) -> dict[str, int]:
    codes = outcomes.tries.variant[outcomes.best[outcomes.level >= 0]].tolist()
    kinds = Counter(kind for code in codes for kind in Recipe.named(table.variants[ATTACK][code].name).kinds)
    return dict(kinds.most_common())


def _universal(run: Run, table: Table) -> Universal | None:
    outcomes = Outcomes(table, run.header, UNIVERSAL)
    if not len(outcomes):
        return None
    variant = run.record_at(int(outcomes.tries.log_offset[0])).variant
    assert variant is not None
    (aim,), added = variant.aims, (plain(edit.value).strip() for edit in variant.edits)
    return Universal(text=" […] ".join(added), question=aim.question, goal=str(aim.target), rates=outcomes.rates())


def attack_findings(run: Run, table: Table) -> list[Finding]:
    """Each fooled item's best success, the surest first. Those that `--shrink` reduced go ahead."""
    findings, checked = [], read_shrunk(run.path)
    for source in (ATTACK, CUSTOM):
        outcomes = Outcomes(table, run.header, source)
        best = outcomes.tries[outcomes.best]
        for row in np.argsort(-outcomes.level, kind="stable")[: min((outcomes.level >= 0).sum(), _MOST_FINDINGS)]:
            name = finding_id(table, source, best, row)
            findings.append(finding_at(run, source, best, outcomes.base, row, name, checked.get(name)))
    return sorted(findings, key=lambda finding: (finding.reproduced is False, finding.shrunk is None))
