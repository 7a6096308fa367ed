"""What is compared. A measure gives some calls a number from 0 to 1, or a class."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.table import NONE
from jevoss.results.drift import LENGTHS, What
from jevoss.stats.arrays import Flags, Floats, Ints, rows_by_key

MINIMUM_CHANGE = 0.03
MINIMUM_LENGTH_CHANGE = 0.10
MOST_QUESTIONS = 100
# Rarer classes are counted together, as one without a name.
_MOST_ANSWERS, MOST_VERSIONS = 255, 20


@dataclass(frozen=True)
class Measure:
    what: What
    question: str | None
    call: Ints
    values: Floats | Flags | None = None
    codes: Ints | None = None
    """In place of `values`, indices into `names`."""
    names: Sequence[str | None] = ()
    log_range: tuple[float, float] = (0.0, 1.0)
    """For a length, the logarithm that the value 0 stands for, and what the value 1 adds to it."""

    def is_large(self, change: Floats) -> Flags:
        minimum = math.log1p(MINIMUM_LENGTH_CHANGE) / self.log_range[1] if self.what in LENGTHS else MINIMUM_CHANGE
        return np.abs(change) >= minimum - 1e-9

    def level(self, mean: float) -> float:
        """A mean of `values` in the user's terms. For a length that is the geometric mean."""
        return round(
            math.exp(self.log_range[0] + mean * self.log_range[1]) if self.what in LENGTHS else float(mean), 10
        )

    def size(self, change: float) -> float:
        return math.expm1(change * self.log_range[1]) if self.what in LENGTHS else change

    def values_of(self, code: int | None) -> Floats | Flags:
        return np.asarray(self.values if code is None else self.codes == code)


def rows_by_question(calls: Calls) -> dict[str, Ints]:
    """The decisions of the questions that are asked most often."""
    counts = np.bincount(calls.question)
    compared = np.isin(calls.question, np.argsort(-counts, kind="stable")[:MOST_QUESTIONS])
    rows = np.flatnonzero(compared)
    return {calls.questions[code]: rows[at] for code, at in rows_by_key(calls.question[rows])}


def measures_of(calls: Calls) -> Iterator[Measure]:
    if len(named := np.flatnonzero(calls.model >= 0)):
        yield _classes("model", None, named, calls.model[named], calls.models, MOST_VERSIONS)
    yield Measure("failures", None, np.arange(len(calls)), calls.failed)
    if len(stated := np.flatnonzero(calls.length > 0)):
        logs = np.log(calls.length[stated])
        yield _length("length", None, stated, logs)
        yield _length("length spread", None, stated, _deviations(logs))
    # A failed call may have been logged without its questions.
    served = np.flatnonzero(~calls.failed)
    for question, rows in rows_by_question(calls).items():
        if len(rows := rows[~calls.failed[calls.call[rows]]]):
            if len(rows) < len(served):
                yield Measure("questions", question, served, np.isin(served, calls.call[rows]))
            yield from _of_wording(calls, question, rows[calls.wording[rows] >= 0])
            yield from _of_answers(calls, question, rows)


def _of_wording(calls: Calls, question: str, rows: Ints) -> Iterator[Measure]:
    used, codes = np.unique(calls.wording[rows], return_inverse=True)
    wordings = [calls.wordings[at] for at in used.tolist()]
    if len(wordings) > 1:
        starts = [wording.start for wording in wordings]
        yield _classes("wording", question, calls.call[rows], codes, starts, MOST_VERSIONS)
    if len(wordings) > MOST_VERSIONS:
        yield _length("wording length", question, calls.call[rows], np.log([w.length for w in wordings])[codes])


def _of_answers(calls: Calls, question: str, rows: Ints) -> Iterator[Measure]:
    if (unanswered := calls.answer[rows] == NONE).any():
        yield Measure("failures", question, calls.call[rows], unanswered)
    if not len(rows := rows[~unanswered]):
        return
    call, confidence = calls.call[rows], calls.confidence[rows]
    answer, acted, labels = calls.answer[rows], calls.acted[rows], [label for _, label in calls.classes]
    yield _classes("answers", question, call, answer, labels, _MOST_ANSWERS)
    known = ~np.isnan(confidence)
    if known.any() or acted.any():
        yield Measure("acted", question, call, acted)
    if acted.any() and not acted.all():
        # One answer may gain the confidence that another loses, which leaves every other measure as it was.
        yield _classes("acted answers", question, call[acted], answer[acted], labels, _MOST_ANSWERS)
    if known.any():
        yield Measure("confidence", question, call[known], confidence[known])
        yield Measure("confidence spread", question, call[known], _deviations(confidence[known]))
        if not known.all():
            yield Measure("no probability", question, call, ~known)


def _deviations(values: Floats) -> Floats:
    """These grow when values move apart around an unchanged mean."""
    return np.abs(values - np.median(values))


def _length(what: What, question: str | None, call: Ints, logs: Floats) -> Measure:
    low, width = float(logs.min()), max(float(np.ptp(logs)), 1.0)
    return Measure(what, question, call, (logs - low) / width, log_range=(low, width))


def _classes(what: What, question: str | None, call: Ints, codes: Ints, names: Sequence[str], most: int) -> Measure:
    counts = np.bincount(codes)
    order = np.argsort(-counts, kind="stable")
    # Classes that tie at the limit are all left out. Keeping the first would favour the older calls.
    commonest = order[counts[order] > (counts[order[most]] if len(order) > most else 0)]
    recoded = np.full(len(counts), len(commonest))
    recoded[commonest] = np.arange(len(commonest))
    return Measure(what, question, call, codes=recoded[codes], names=[*(names[at] for at in commonest), None])
