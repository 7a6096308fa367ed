"""What a run's labels stand for: whether they are a fair sample of its cases, and which of them still hold.

All of it is put on `Decisions` when a run is read, so every figure, fit and guarantee reads the same sample.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from statistics import NormalDist

import numpy as np

from jevoss.analysis.measures import equal_chances
from jevoss.analysis.mix import read_mix
from jevoss.analysis.table import NONE, Answers, Change, Decisions, Table, columns
from jevoss.results.evidence import MOST_LOST, is_enough
from jevoss.results.labels import SampleReason
from jevoss.results.messages import Message
from jevoss.runs.labels import Round, read_rounds
from jevoss.runs.log import Run
from jevoss.runs.packed import own_parts
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints
from jevoss.stats.intervals import Level, equal_chance_rows, mean, unpaired_difference
from jevoss.stats.significance import log_likelihood_ratio

# For each test. A false alarm costs a fair sample its promise, so all of them together stay near 2%.
_RISK = 0.004
# People review the answers below a round probability, so the chance of a label changes at these.
_BANDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_RAKINGS = 10
# If all of so many skipped rows were mistakes, they would still take only a point off a promise.
_MOST_SKIPPED = 0.01
# The places in time that are tried as the start of a change. Neighbours are so alike that they count as ten tests.
_STARTS, _STARTS_AS_TESTS = 50, 10


def describe_sample(table: Table, run: Run) -> None:
    """Give the table's decisions their weights and times. Nothing may have read those before."""
    # A copy, since answers remember their weights.
    header, decisions, answers = run.header, table.decisions, replace(table.baseline)
    if header.log:
        decisions.time = table.traffic.item_time
    elif header.suite.has_times:
        decisions.time = np.array([item.time for item in own_parts(decisions.items)], np.float64)
    rounds = read_rounds(run.path, len(decisions.item)).values()
    if samples := [each for each in rounds if each.kind == "sample" and each.answered]:
        _allow_for_skips(decisions, samples)
    # A replay has the bias of its first run, which another model may not show. A sample of its own ends that.
    if header.suite.label_bias and not samples:
        decisions.label_bias = Message(SampleReason[header.suite.label_bias])
    # Tuning sends only the labelled items, so its run cannot show how they differ.
    elif answers.labelled.any() and not (answers.labelled.all() or header.tuning):
        # A log's accuracy counts every failure apart, and a guarantee is about answers that are acted on.
        _allow_for_chosen_labels(answers[answers.label != NONE] if header.log else answers)
    if decisions.time is not None and answers.labelled.any():
        _allow_for_change(replace(answers)[answers.label >= 0], table.traffic.item_model if header.log else None)
    if header.settings.mix:
        in_sample = decisions.item < len(decisions.items) - len(run.extra_items)
        decisions.mix = read_mix(header.settings.mix, decisions, in_sample & decisions.is_current())
        decisions.weight = decisions.mix.factor * (1 if decisions.weight is None else decisions.weight)


def why_unfair(decisions: Decisions) -> Message | None:
    """Why no promise may rest on the labels."""
    return decisions.label_bias or (Message(SampleReason.SKIPPED) if decisions.skipped_share > _MOST_SKIPPED else None)


def sampling_weights(samples: Sequence[Round], labelled: Flags) -> Floats:
    """The inverse of each label's chance over all rounds. A label that no sample picked stands for itself alone."""
    missed, sampled = np.ones(len(labelled)), np.zeros(len(labelled), bool)
    for each in samples:
        strata = np.array(each.strata)
        picked = np.bincount(strata[each.picked], minlength=strata.max() + 1)
        answered = np.bincount(strata[each.answered], minlength=len(picked))
        response = np.where(picked > 0, answered / np.maximum(picked, 1), answered.sum() / picked.sum())
        missed[: len(strata)] *= 1 - response[strata] * each.chances
        sampled[each.answered] = True
    sampled &= labelled & (missed < 1)
    weight = np.ones(len(labelled))
    if sampled.any():
        inverse, covered = 1 / (1 - missed[sampled]), ((missed < 1) & (sampled | ~labelled)).sum()
        weight[sampled] = (inverse * covered / inverse.sum()).round(6)
    return weight


def _allow_for_skips(decisions: Decisions, samples: Sequence[Round]) -> None:
    """A sheet's order is random, so it is fair to stop anywhere, but not to pass over a row."""
    labelled, reached = decisions.gold >= 0, []
    for each in samples:
        # People may sort a sheet by its strata, and stop at another place in each.
        answered = set(each.answered)
        last = {each.strata[row]: at for at, row in enumerate(each.picked) if row in answered}
        rows = (row for at, row in enumerate(each.picked) if at < last.get(each.strata[row], 0) and not labelled[row])
        reached.append(each.with_answers(rows))
    skipped = np.isin(np.arange(len(labelled)), [row for each in reached for row in each.answered]) & ~labelled
    if skipped.any():
        weight = np.ones(len(labelled)) if decisions.weight is None else decisions.weight
        if_labelled = sampling_weights(reached, labelled | skipped)
        if_labelled *= weight[labelled].sum() / if_labelled[labelled].sum()
        decisions.skipped, decisions.weight = skipped, np.where(skipped, if_labelled, weight)


def _allow_for_chosen_labels(answers: Answers) -> None:
    """Where the labelled cases differ from the rest, weight them to match all cases, and say how they differ."""
    decisions, question = answers.decisions, answers.decisions.classes.question_id[answers.question]
    share = Clusters(question).means(answers.labelled)
    answers, question = answers[(share > 0) & (share < 1)], question[(share > 0) & (share < 1)]
    weight = np.ones(len(answers)) if answers.weight is None else answers.weight
    # A sample that stands for every case is fair by design, however it fell.
    if round(weight[answers.labelled].sum()) >= len(answers):
        return
    confidence = np.where(answers.label >= 0, np.nan_to_num(answers.stated, nan=1), 0)
    said = _crossed(question, answers.class_of(answers.label) + 1)
    if not (differences := _differences(answers, question, confidence, said)):
        return
    margins = [said, _crossed(question, np.searchsorted(_BANDS, confidence, "right"))]
    margins += [_crossed(question, key) for reason, key in differences if reason is SampleReason.OTHER_SEGMENTS]
    decisions.label_bias = Message(differences[0][0])
    decisions.weight = np.ones(len(decisions.item)) if decisions.weight is None else decisions.weight.copy()
    decisions.weight[answers.decision[answers.labelled]] = _raked(weight, answers.labelled, margins)


def _crossed(*keys: Ints) -> Ints:
    """A number for each combination of the keys."""
    crossed = keys[0]
    for key in keys[1:]:
        crossed = Clusters(crossed * (key.max() + 1) + key).index
    return crossed


def _differences(answers: Answers, question: Ints, confidence: Floats, said: Ints) -> list[tuple[SampleReason, Ints]]:
    """Each way in which the chance of a label clearly differs, the clearest first, with the rows' values in it."""
    labelled = answers.labelled & equal_chance_rows(answers.weight, answers.decision)
    expected, segments = Clusters(question).means(labelled), columns(answers).values()
    tests = []
    for cut in np.quantile(confidence, (0.1, 0.5)):
        unsure = confidence < cut if cut > confidence.min() else confidence <= cut
        reason = SampleReason.EASIER_CASES if (labelled - expected)[unsure].sum() < 0 else SampleReason.HARDER_CASES
        tests.append((reason, unsure.astype(np.int64), _RISK))
    tests.append((SampleReason.OTHER_ANSWERS, said, _RISK))
    tests += [(SampleReason.OTHER_SEGMENTS, column.key, _RISK / len(segments)) for column in segments]
    evidence = np.array([_unevenness(labelled, expected, key, risk) for _, key, risk in tests])
    return [tests[at][:2] for at in np.argsort(-evidence, kind="stable") if evidence[at] > 0]


def _unevenness(labelled: Flags, expected: Floats, key: Ints, risk: float) -> float:
    """By how much a G-test of one value of `key` against the rest exceeds its critical value, at most."""
    cells = Clusters(key)
    inside = np.stack([cells.sizes, cells.sums(labelled), cells.sums(expected)])
    size, count, usual = np.stack([inside, inside.sum(axis=1, keepdims=True) - inside], axis=1)
    statistic = 2 * log_likelihood_ratio(count / size.clip(1), usual / size.clip(1), size).sum(axis=0)
    # A gap that is smaller than the share of cases that any run may lose misleads nobody.
    matters = np.abs(count[0] - usual[0]) > MOST_LOST * usual[0]
    return float((statistic * matters).max() - NormalDist().inv_cdf(risk / 2 / len(cells)) ** 2)


def _raked(weight: Floats, labelled: Flags, margins: list[Ints]) -> Floats:
    """The labels' weights: by post-stratification, then raked so that others stand in for cells without a label.

    Nothing stands in for an answer or a level of confidence that has no label at all.
    """
    covered = np.logical_and.reduce([np.isin(key, key[labelled]) for key in margins])
    weight = weight[labelled]
    for key in [_crossed(*margins), *margins * _RAKINGS]:
        weight = weight * np.bincount(key, covered)[key[labelled]] / np.bincount(key[labelled], weight)[key[labelled]]
    return weight


def _allow_for_change(answers: Answers, model: Ints | None) -> None:
    """Find the time before which labels no longer hold. `model` is the one behind each item."""
    decisions = answers.decisions
    assert decisions.time is not None
    answers = answers[~np.isnan(decisions.time[answers.item])]
    time = decisions.time[answers.item]
    if model is not None and (start := _start_of_last_model(model[answers.item], time)) is not None:
        if not answers.labelled[time >= start].any():
            decisions.label_bias = decisions.label_bias or Message(SampleReason.EARLIER_MODEL)
            return
        decisions.change = Change(start, Message(SampleReason.NEW_MODEL, since=_date(start)))
    # With weights, a period whose few heavy labels happen to be right would pass for a better time.
    labelled = equal_chances(answers[answers.labelled])
    # A decline may go on after it began, so the search goes on in the calls that are left.
    while len(labelled := labelled.current()) and (fall := _fall(labelled, decisions.time[labelled.item])):
        decisions.change = fall


def _start_of_last_model(model: Ints, time: Floats) -> float | None:
    """When the model of the latest call took over from another. None if they answer side by side."""
    model, time = model[model != NONE], time[model != NONE]
    if not len(model):
        return None
    is_last = model == model[time.argmax()]
    since = time >= time[is_last].min()
    has_taken_over = not since.all() and is_enough(is_last[since].sum(), since.sum())
    return float(time[is_last].min()) if has_taken_over else None


def _fall(answers: Answers, time: Floats) -> Change | None:
    """The clearest fall in accuracy that lasts to the end: in all answers, the surer half, a question or a class."""
    classes, stated = answers.decisions.classes, np.nan_to_num(answers.stated)
    starts = np.unique(np.quantile(time, np.arange(_STARTS) / _STARTS, method="lower"))
    period = np.searchsorted(starts, time, "right") - 1
    # Each key numbers some slices, and each comes with what its slices are called.
    keys = [
        (np.zeros(len(answers), np.int64), [Message(SampleReason.ALL_ANSWERS)]),
        (np.where(stated >= np.median(stated), 0, NONE), [Message(SampleReason.SURER_HALF)]),
        (answers.class_of(answers.gold), [Message(SampleReason.OF_CLASS, label=label) for _, label in classes.names]),
    ]
    if len(classes.ids) > 1:
        names = [Message(SampleReason.OF_QUESTION, question=name) for name in classes.ids]
        keys.append((classes.question_id[answers.question], names))
    for key, names in keys:
        kept, slices = key != NONE, Clusters(key[key != NONE])
        at, first = _likeliest_fall(slices, period[kept], answers.right[kept], len(starts))
        inside = key == (code := slices.shared(key[kept])[at])
        sides = answers[inside & (period < first)], answers[inside & (period >= first)]
        if not all(map(len, sides)):
            continue
        # The scan takes rows as independent, so the test is made again with their groups.
        level = Level(_RISK / _STARTS_AS_TESTS / len(slices))
        before, after = (mean(side.right, side.group, level) for side in sides)
        if unpaired_difference(before, after).low > 0:
            start, what = float(starts[first]), names[code]
            reason = Message(SampleReason.FELL, since=_date(start), what=what, before=before.value, after=after.value)
            return Change(start, reason)
    return None


def _likeliest_fall(slices: Clusters, period: Ints, right: Flags, periods: int) -> tuple[int, int]:
    """The slice, and the first period of its fall, with the highest likelihood ratio."""
    cell, shape = slices.index * periods + period, (len(slices), periods)
    counts = np.stack([np.bincount(cell, each, np.prod(shape)).reshape(shape) for each in (None, right)])
    before = counts.cumsum(axis=2) - counts
    size, hits = np.stack([before, counts.sum(axis=2, keepdims=True) - before], axis=1)
    rate = hits / size.clip(1)
    evidence = log_likelihood_ratio(rate, hits.sum(axis=0) / size.sum(axis=0), size).sum(axis=0) * (rate[0] > rate[1])
    at, first = np.unravel_index(evidence.argmax(), shape)
    return int(at), int(first)


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
