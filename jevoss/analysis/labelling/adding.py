"""Adding labels to a run, each with the weight that makes them describe all its cases."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.table import Decisions
from jevoss.items import Gold
from jevoss.runs.labels import AddedLabel, Round
from jevoss.stats.arrays import Flags, Floats


def with_answers(rounds: Sequence[Round], listed: set[int], filled: set[int]) -> list[Round]:
    """The rounds, once a sheet has come back that lists some decisions and has labels for some of those.

    A case can be on two sheets. It counts for the round that this sheet is most like, or else for its latest.
    """
    result, left = list(rounds), set(filled)
    by_likeness = sorted(
        range(len(rounds)), key=lambda at: (_overlap(listed, set(rounds[at].picked)), at), reverse=True
    )
    for at in by_likeness:
        taken = left.intersection(rounds[at].picked)
        result[at], left = replace(rounds[at], answered=sorted({*rounds[at].answered, *taken})), left - taken
    return result


def _overlap(a: set[int], b: set[int]) -> float:
    return len(a & b) / max(len(a | b), 1)


def sampling_weights(rounds: Sequence[Round], labelled: Flags) -> Floats:
    """The inverse of each label's chance over all rounds. A label that no sample picked stands for itself alone."""
    missed, sampled = np.ones(len(labelled)), np.zeros(len(labelled), bool)
    for each in (each for each in rounds if each.kind == "sample" and each.answered):
        strata = np.array(each.strata)
        picked, answered = (np.bincount(strata[x], minlength=strata.max() + 1) for x in (each.picked, each.answered))
        response = np.where(picked > 0, answered / np.maximum(picked, 1), len(each.answered) / len(each.picked))
        missed[: len(strata)] *= 1 - response[strata] * each.chances
        sampled[each.answered] = True
    sampled &= labelled & (missed < 1)
    weight = np.ones(len(labelled))
    if sampled.any():
        inverse, covered = 1 / (1 - missed[sampled]), ((missed < 1) & (sampled | ~labelled)).sum()
        weight[sampled] = (inverse * covered / inverse.sum()).round(6)
    return weight


def added_labels(
    decisions: Decisions, before: Sequence[AddedLabel], rounds: Sequence[Round], new: Mapping[int, str]
) -> list[AddedLabel]:
    """All that the run must store once it has the `new` labels, by decision. `decisions` has those `before`."""
    labelled = decisions.gold >= 0
    labelled[list(new)] = True
    sampled = any(each.kind == "sample" and each.answered for each in rounds)
    # A replay brings its weights along, and they hold until it has a sample of its own.
    weight = sampling_weights(rounds, labelled) if sampled else decisions.weight
    result = {(added.item, added.question): added for added in before}
    old_weight = np.ones(len(labelled)) if decisions.weight is None else decisions.weight
    weight = old_weight if weight is None else weight
    for row in sorted({*new, *np.flatnonzero(labelled & (weight != old_weight)).tolist()}):
        at, name = int(decisions.item[row]), decisions.questions[decisions.question[row]].name
        old = decisions.items[at].gold.get(name)
        gold, replaced = old or Gold(new[row]), result[at, name].replaced if (at, name) in result else ()
        if old and (label := new.get(row, old.label)) != old.label:
            # Every change counts as a recheck, since people look again where a report shows a mistake.
            earlier = old.earlier or old.label
            gold, replaced = Gold(label, earlier=None if earlier == label else earlier), (*replaced, old.label)
        result[at, name] = AddedLabel(at, name, replace(gold, weight=float(weight[row])), replaced)
    return list(result.values())
