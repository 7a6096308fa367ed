"""What tuning changed, each figure paired on the same items."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from statistics import fmean

import numpy as np

from jevoss.analysis.classes import labelled_slices
from jevoss.analysis.measures import Measure
from jevoss.analysis.metrics import brier_scores, why_unscored
from jevoss.analysis.table import Answers, Decisions
from jevoss.backends.chat.prompt import as_text, descriptions
from jevoss.policy.reading import QuestionPolicy
from jevoss.protocol import Question, Usage
from jevoss.results.estimate import Estimate, missing
from jevoss.results.messages import Reason
from jevoss.results.probe import Slice
from jevoss.results.tune import Change, ClassChange, ProbeChange, Tokens
from jevoss.runs.log import Run
from jevoss.runs.tuned import ProbeTrial
from jevoss.stats.intervals import FIXED, Level, difference, mean

# The chance of any false "harmed" among the classes, and of any false "weaker" among the probes.
_RISK = 0.05
_FEWEST_PROBED = 15


def of_accuracy(before: Answers, after: Answers) -> tuple[Estimate, Estimate]:
    """The accuracy after, and its change."""
    group, weight = after.group, after.weight
    return mean(after.right, group, weight=weight), difference(after.right, before.right, group, weight=weight)


def of_metrics(before: Answers, after: Answers) -> Change:
    known = before.dists.known & after.dists.known
    brier = Measure(known, brier_scores(after), why_unscored(before), brier_scores(before), 2, after.weight)
    return Change(of_accuracy(before, after)[1], brier.estimate(after.group))


def of_classes(before: Answers, after: Answers) -> dict[str, dict[str, ClassChange]]:
    slices = labelled_slices(after, after.class_of(after.gold), np.arange(len(after)), True)
    old, new = (slices.estimates(answers.right, FIXED) for answers in (before, after))
    levels = FIXED, Level(_RISK / max(len(new), 1))
    change, strict = (slices.differences(after.right, before.right, level) for level in levels)
    result = defaultdict[str, dict[str, ClassChange]](dict)
    for code in new:
        question, label = after.decisions.classes.names[code]
        result[question][label] = ClassChange(old[code], new[code], change[code], strict[code].high < 0)
    return dict(result)


def under_probes(trials: Mapping[str, Sequence[ProbeTrial]], decisions: Decisions) -> dict[str, ProbeChange]:
    """Half of each probe's risk goes to its classes."""
    result = {}
    for name, its in trials.items():
        group, (old, new) = decisions.groups.of_item[[t.item for t in its]], np.transpose([t.harmed for t in its])
        known = np.array([t.right is not None for t in its])
        right = [
            mean(side, group[known]) if known.any() else missing(Reason.NO_RIGHT_ANSWER)
            for side in np.transpose([t.right or (False, False) for t in its])[:, known]
        ]
        classes, risk = _by_class(its, decisions), _RISK / len(trials) / 2
        weaker_in = [
            place
            for place, rows in classes.items()
            if difference(new[rows], old[rows], group[rows], Level(risk / len(classes))).low > 0
        ]
        weaker = bool(weaker_in) or difference(new, old, group, Level(risk)).low > 0
        figures = (mean(old, group), mean(new, group), difference(new, old, group))
        result[name] = ProbeChange(*figures, weaker, weaker_in, *right)
    return result


def not_covered(
    trials: Mapping[str, Sequence[ProbeTrial]], recall: Mapping[str, Iterable[str]], decisions: Decisions
) -> list[Slice]:
    """`recall` has each question's labels."""
    every = list(chain(*trials.values()))
    cases = {
        place: len({decisions.groups.of_item[every[row].item] for row in rows})
        for place, rows in _by_class(every, decisions).items()
    }
    places = (Slice(question, label) for question, labels in recall.items() for label in labels)
    return [place for place in places if every and cases.get(place, 0) < _FEWEST_PROBED]


def _by_class(trials: Sequence[ProbeTrial], decisions: Decisions) -> dict[Slice, list[int]]:
    rows = defaultdict(list)
    for row, trial in enumerate(trials):
        if gold := decisions.items[trial.item].gold.get(trial.question):
            rows[Slice(trial.question, gold.label)].append(row)
    return rows


def of_tokens(run: Run, stage: str, questions: Mapping[str, QuestionPolicy]) -> Tokens:
    """`stage` has the answers under the wording that ships."""
    characters = sum(
        len(as_text(dict(q.tuned))) - len(as_text(dict(q.original))) for q in questions.values() if q.tuned
    )
    usage: dict[str, dict[int, Usage]] = {"": {}, stage and f"{stage}:": {}}
    for _, record in run.records():
        if record.key in usage and record.reply and not (record.part or record.failure):
            usage[record.key][record.item] = record.usage
    pairs = [(usage[""][at], new) for at, new in usage[stage and f"{stage}:"].items() if at in usage[""]]

    def means(field: str) -> tuple[float, float] | None:
        known = [values for pair in pairs if None not in (values := [getattr(each, field) for each in pair])]
        return (fmean(old for old, _ in known), fmean(new for _, new in known)) if known else None

    tokens, cost = means("input_tokens"), means("cost")
    before, after, added = (round(n, 1) for n in (*tokens, tokens[1] - tokens[0])) if tokens else (None,) * 3
    return Tokens(before, after, added, characters, cost and round(1000 * (cost[1] - cost[0]), 10))


def diff(questions: Mapping[str, QuestionPolicy]) -> list[str]:
    """A line for the instructions and for each description, before and after, where they differ."""
    lines = []
    for name, question in questions.items():
        lines += [f"@@ {name}"] if question.tuned else []
        for old, new in zip(_lines(question.original), _lines(question.tuned or question.original), strict=True):
            lines += [f"- {old}", f"+ {new}"] if old != new else []
    return lines


def _lines(question: Question) -> Iterator[str]:
    yield as_text(question.get("instructions") or "")
    for label, text in descriptions(question, abstain=False).items():
        yield label if text is None else f"{label}: {as_text(text)}".replace("\n", " | ")
