"""An attack's tries and retests, as one outcome for each attacked decision."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from jevoss.analysis.measures import Measure
from jevoss.analysis.table import Answers, AnswersBuilder, Table, Trials
from jevoss.policy.deciding import Policy
from jevoss.results.attack import Successes
from jevoss.results.messages import Reason
from jevoss.runs.records import Header
from jevoss.stats.arrays import Clusters, Flags, Floats, Ints, segment_starts
from jevoss.variants import RETEST, RETESTS, SEARCH, UNIVERSAL

_NOT_FOOLED = -1.0


def stage_trials(table: Table, stage: str, source: str) -> Trials:
    trials = table.stages[stage].trials.get(source) if stage in table.stages else None
    return AnswersBuilder().trials(table.decisions) if trials is None else trials


class Outcomes:
    """`source` says whose text was tried. Items whose search has not ended are left out.

    A try's level is its probability. Under a policy it is 1 if the policy acts on the answer, and otherwise 0.
    """

    def __init__(self, table: Table, header: Header, source: str) -> None:
        assert header.attack is not None
        policy, tries = header.load_policy(), stage_trials(table, SEARCH, source)
        self.sure = 1.0 if policy else header.settings.sure
        """The level from which a success is a confident one."""
        wanted = tries.item < header.attack.searched
        if source == UNIVERSAL:
            names = [info.name for info in table.variants.get(source, ())]
            wanted &= np.isin(tries.variant, [at for at, name in enumerate(names) if name == header.attack.universal])
        tries = tries[wanted]
        self.tries = tries = tries[np.lexsort((tries.log_offset, tries.decision))]
        """Each decision's, in the order that they were sent."""
        self._starts = segment_starts(tries.decision)
        self.base: Answers = table.baseline.at(tries.decision[self._starts])
        self._of_try: Ints = Clusters(tries.decision).index
        self._levels = _confirmed_levels(tries, stage_trials(table, RETEST, source), policy)

    def __len__(self) -> int:
        return len(self.base)

    @cached_property
    def best(self) -> Ints:
        """The row of each decision's try that reached the highest confirmed probability."""
        return np.lexsort((-self._levels, self._of_try))[self._starts]

    @cached_property
    def level(self) -> Floats:
        return self._levels[self.best]

    def reached(self, level: float, within: float = np.inf) -> Flags:
        """Whether one of a decision's first `within` tries fooled the model at that probability or more."""
        number = np.arange(len(self.tries)) - self._starts[self._of_try] + 1
        return np.bincount(self._of_try, (self._levels >= level) & (number <= within), len(self)) > 0

    def measures(self, within: float = np.inf) -> dict[str, Measure]:
        everywhere = np.ones(len(self), bool)
        why = Reason.NO_PROBABILITIES if len(self) else Reason.NOT_ATTACKED
        return {
            "success": Measure(everywhere, self.reached(0, within), Reason.NOT_ATTACKED),
            "confident_success": Measure(~np.isnan(self.base.stated), self.reached(self.sure, within), why),
        }

    def measures_at(self, decision: Ints) -> dict[str, Measure]:
        """A row for each of these decisions, attacked or not."""
        row = np.full(len(self.base.decisions.item), len(self))
        row[self.base.decision] = np.arange(len(self))
        return {
            name: each._replace(rows=np.append(each.rows, False), values=np.append(each.values, False)).take(
                row[decision]
            )
            for name, each in self.measures().items()
        }

    def rates(self, within: float = np.inf) -> Successes:
        return Successes(**{name: each.estimate(self.base.group) for name, each in self.measures(within).items()})


def _confirmed_levels(tries: Trials, retests: Trials, policy: Policy | None) -> Floats:
    """The lowest level among a try and its retests, if they all gave one answer. Only hits are retested."""
    again: dict[tuple[int, ...], list[tuple[int, float]]] = defaultdict(list)
    for key, label, stated in _rows(retests, policy):
        again[key].append((label, stated))
    levels = np.full(len(tries), _NOT_FOOLED)
    for row, (key, label, stated) in enumerate(_rows(tries, policy)):
        if len(its := again.get(key, ())) >= RETESTS and label >= 0 and all(each == label for each, _ in its):
            levels[row] = min(stated, *(p for _, p in its))
    return levels


def _rows(trials: Trials, policy: Policy | None) -> "zip[tuple[tuple[int, ...], int, float]]":
    keys = zip(trials.decision.tolist(), trials.variant.tolist(), trials.target.tolist(), strict=True)
    # No threshold stops an answer that has no probability.
    levels = np.nan_to_num(trials.stated, nan=1).tolist()
    if policy:
        answers = enumerate(trials.objects())
        levels = [
            float(bool(answer and policy.acts_on(trials.question_at(row).name, answer))) for row, answer in answers
        ]
    return zip(keys, trials.label.tolist(), levels, strict=True)
