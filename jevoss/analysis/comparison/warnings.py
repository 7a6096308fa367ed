"""What differs between the compared runs, besides the model."""

from collections.abc import Iterator, Sequence

from jevoss.analysis.comparison.alignment import AlignedAnswers, ComparedTarget
from jevoss.results.compare import CompareWarning, QuestionChange
from jevoss.results.labels import LabelWarning
from jevoss.results.log import LogWarning
from jevoss.results.messages import Message

_CHANGES_SHOWN = 3


def target_warnings(targets: Sequence[ComparedTarget]) -> Iterator[Message]:
    """Those of the runs. One that every target has names none."""
    for target in targets:
        for warning in target.result.warnings:
            everywhere = all(warning in other.result.warnings for other in targets)
            shown = Message(LogWarning.DECIDED_REPLIES) if warning.code is LogWarning.DECIDED else warning
            yield shown if everywhere else Message(CompareWarning.FOR_TARGET, target=target.name, warning=shown)


def overlap_warnings(aligned: AlignedAnswers) -> Iterator[Message]:
    targets = aligned.targets
    for unit, shared in (("items", aligned.items), ("decisions", len(aligned))):
        sizes = {target.name: getattr(target.result.suite, unit) for target in targets}
        if any(sizes[target.name] > shared for target in targets if not _is_sampled(target, aligned)):
            code = CompareWarning.UNSHARED_AMONG_MANY if len(targets) > 2 else CompareWarning.UNSHARED
            counts = [Message(CompareWarning.COUNT, name=name, count=size) for name, size in sizes.items()]
            yield Message(code, unit=unit, counts=counts, shared=shared)
            break
    probes = dict.fromkeys(name for target in targets for name in target.probes)
    for target in targets:
        if not target.header.log and (absent := [name for name in probes if name not in target.probes]):
            yield Message(CompareWarning.NOT_PROBED, target=target.name, probes=absent)


def _is_sampled(target: ComparedTarget, aligned: AlignedAnswers) -> bool:
    """Whether another target is a replay that was meant to send only a sample of this one's items."""
    if target.origin != "run" or target.run is None:
        return False
    path = str(target.run.path.resolve())
    return any(
        (other.header.source is not None and other.header.source.name == path)
        or (other.origin == "live" and other.header.settings.limit == aligned.items)
        for other in aligned.targets
    )


def pair_warnings(aligned: AlignedAnswers, changes: list[QuestionChange]) -> Iterator[Message]:
    a, b = aligned.targets
    if aligned.unrelated:
        yield Message(CompareWarning.UNRELATED, a=a.name, b=b.name)
    elif aligned.by_row_number and aligned.label_kappa is None:
        yield Message(CompareWarning.ROW_NUMBERS, a=a.name, b=b.name)
    if len(set(ids := aligned.lone_ids)) > 1:
        yield Message(CompareWarning.LONE_QUESTIONS, a=a.name, b=b.name, ours=ids[0], theirs=ids[1])
    for change in changes[:_CHANGES_SHOWN]:
        code = CompareWarning.QUESTION_CHANGED if change.before or change.after else CompareWarning.QUESTION_TUNED
        yield Message(code, a=a.name, b=b.name, change=change, items=aligned.items)
    if len(changes) > _CHANGES_SHOWN:
        yield Message(CompareWarning.MORE_CHANGES, count=len(changes) - _CHANGES_SHOWN)
    if relabelled := int(aligned.relabelled.sum()):
        yield Message(CompareWarning.RELABELLED, a=a.name, b=b.name, relabelled=relabelled, decisions=len(aligned))
        if aligned.weight is not None and a.run and b.run:
            yield Message(LabelWarning.ONLY_IN_ONE)
    counts = [
        Message(CompareWarning.PAIRED_COUNT, name=name, paired=len(trials.same_gold), trials=trials.available)
        for name, trials in aligned.trials.items()
        if len(trials.same_gold) < trials.available
    ]
    if counts and a.header.status == b.header.status == "complete" and not aligned.level.sequential:
        code = (
            CompareWarning.DIFFERENT_SEEDS
            if a.header.settings.seed != b.header.settings.seed
            else CompareWarning.DIFFERENT_TRIALS
        )
        yield Message(code, a=a.name, b=b.name, counts=counts)
