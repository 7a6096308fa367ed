"""Things that make a run's figures untrue, as sentences for the top of its report. None holds a user's state."""

from collections import Counter

import numpy as np

from jevoss.analysis.metrics import by_question, constant_questions
from jevoss.analysis.table import NONE, Table
from jevoss.calibration import mismatches
from jevoss.errors import brief
from jevoss.protocol import split_models
from jevoss.runs.records import Header

MOST_FAILED = 0.05
_LOW_LABEL_MASS = 0.5
_NAMES_SHOWN = 4


def too_many_failed(table: Table) -> bool:
    return table.traffic.failures.total() > MOST_FAILED * table.traffic.requests


def is_complete(table: Table, header: Header) -> bool:
    """Whether the figures stand for the whole plan."""
    return _unfinished(table, header) is None and not too_many_failed(table)


def cautions(table: Table, header: Header) -> list[str]:
    found = [
        _unfinished(table, header),
        _failed_requests(table),
        _failed_questions(table),
        _cut(table),
        _several_models(table, header),
        _never_varies(table),
        _label_mass(table),
        *header.notes,
        *header.suite.warnings,
    ]
    if header.target.calibration is not None:
        distinct = {id(item.questions): item.questions for item in table.cases.items}
        questions = (pair for own in distinct.values() for pair in own.items())
        found += mismatches(header.target.calibration, sorted(table.traffic.first_models), questions)
    return [sentence for sentence in found if sentence]


def _unfinished(table: Table, header: Header) -> str | None:
    sent, planned = table.traffic.requests, header.planned
    if planned and sent > planned:
        return f"The run's log holds {sent:,} requests of {planned:,} planned, so it was altered and some count twice."
    if header.status == "complete":
        lost = sent < planned and not header.settled
        return (
            f"The run's log holds only {sent:,} of {planned:,} requests. Figures cover those alone." if lost else None
        )
    how = f"stopped ({header.stopped_by.message})" if header.stopped_by else "was interrupted"
    how = "is still going, or was cut off," if header.status == "running" else how
    return f"The run {how} after {sent:,} of {planned:,} requests. Figures cover those alone."


def _failed_requests(table: Table) -> str | None:
    failures = table.traffic.failures
    if not failures:
        return None
    messages = Counter(failure.message for failure in failures.elements())
    # Ties go by name, not by which call returned first.
    commonest = sorted(messages, key=lambda message: (-messages[message], message))[:3]
    causes = "; ".join(f"{messages[message]:,} with {message}" for message in commonest)
    return (
        f"{failures.total():,} of {table.traffic.requests:,} requests failed ({causes}). "
        "A failure counts as a wrong answer, and never as a flip."
    )


def _failed_questions(table: Table) -> str | None:
    count = table.traffic.refusals.total()
    if not count:
        return None
    return f"{count:,} of {len(table.baseline):,} questions were refused or badly answered, and count as wrong."


def _cut(table: Table) -> str | None:
    baseline = table.baseline
    items = len(np.unique(baseline.item[baseline.cut]))
    probes = [name for name, trials in table.trials.items() if trials.cut.any()]
    if items:
        asked = len(np.unique(baseline.item))
        return f"The server cut the input of {items:,} of {asked:,} items, so it did not read them whole."
    if probes:
        return f"The server cut the longer input of {_listed(probes)}, so the added text may never have been read."
    return None


def _several_models(table: Table, header: Header) -> str | None:
    models = sorted(table.traffic.models)
    if header.target.fallback is not None:
        models = sorted({part for model in models for part in split_models(model)})
    if len(models) <= len(list(header.target.chain())):
        return None
    return f"More than one model answered ({_listed(models)}), so the figures mix them. Pin one with --model."


def _never_varies(table: Table) -> str | None:
    baseline = table.baseline
    names, everywhere = constant_questions(baseline)
    if everywhere:
        return (
            "The answer never varies from item to item. A constant model never flips, so that is no sign of robustness."
        )
    rows, wrong = by_question(baseline), ~baseline.right & (baseline.gold != NONE)
    # One answer throughout is only remarkable where the labels say that it should have varied.
    missed = [name for name in names if wrong[rows[name]].mean() > 0.2]
    return f"The answer to {_listed(missed)} never varies, though the labels do." if missed else None


def _label_mass(table: Table) -> str | None:
    masses = np.asarray(table.traffic.label_masses)
    if not len(masses) or (masses < _LOW_LABEL_MASS).mean() <= MOST_FAILED:
        return None
    return (
        f"In {(masses < _LOW_LABEL_MASS).sum():,} of {len(masses):,} answers, under half of the model's probability "
        "fell on the options, so their probabilities mean little."
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(brief(name, 40) for name in names[:_NAMES_SHOWN]) + more
