"""Whether a calibration is used with the model and the questions that it was fitted on, and on new items."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from jevoss.items import Item
from jevoss.policy.calibration import Calibration
from jevoss.protocol import Question, split_models
from jevoss.results.fit_messages import CalibrationWarning
from jevoss.results.messages import Message

_SKETCH_SIZE = 256
# A few texts, such as "ok", turn up in any sample.
_MOST_SHARED = 0.05


def fingerprint(question: Question) -> str:
    """A short digest of a question's wording. The order of options does not count; that of levels does."""
    criteria = question.get("criteria")
    if isinstance(criteria, dict):
        criteria = sorted(criteria.items(), key=lambda option: option[0])
    content = msgspec.json.encode([question["type"], question.get("instructions"), criteria])
    return hashlib.sha256(content).hexdigest()[:12]


def _digest(item: Item) -> str:
    return hashlib.sha256(msgspec.json.encode(item.state or item.questions, order="sorted")).hexdigest()[:10]


def sketch(items: Sequence[Item]) -> str:
    """The digests of a few items, spread evenly, so that any stretch of the same seeded order meets some."""
    return " ".join(sorted(set(map(_digest, items[:: -(-len(items) // _SKETCH_SIZE)]))))


def overlap(fit: Calibration, items: Sequence[Item], source: str | None) -> list[Message]:
    """A warning if the fit saw these items. Without a sketch, only the name of their `source` can tell."""
    if not fit.sketch:
        return [Message(CalibrationWarning.FITTED_DATA)] if source and source == fit.source else []
    seen = items_seen(fit.sketch, fit.items, items)
    return [Message(CalibrationWarning.FITTED_ITEMS, items=seen)] if seen else []


def items_seen(fit_sketch: str, fit_items: int, items: Sequence[Item]) -> int:
    """How many of `items` are in a fit's sketch, or 0 if that is too few to matter."""
    digests = set(fit_sketch.split())
    seen = sum(_digest(item) in digests for item in items)
    return seen if seen * fit_items > _MOST_SHARED * len(items) * len(digests) else 0


def mismatches(fit: Calibration, models: Iterable[str], questions: Iterable[tuple[str, Question]]) -> list[Message]:
    """How the models and questions in use differ from those of the fit. Empty if it does not name them."""
    warnings = [Message(CalibrationWarning.FLAWED, flaw=fit.flaw)] if fit.flaw else []
    # A fallback's name comes after the first, and its answers are not tempered by this file.
    others = [m for m in models if m not in fit.models and split_models(m)[0] not in fit.models]
    if fit.models and others:
        warnings.append(Message(CalibrationWarning.OTHER_MODEL, fitted=fit.models, used=others))
    if not fit.questions:
        return warnings
    known = {name: set(fingerprints) for name, fingerprints in fit.questions.items()}
    wordings = set().union(*known.values())
    new, reworded = [], []
    for name, question in questions:
        wording = fingerprint(question)
        if name in known and wording not in known[name]:
            reworded.append(name)
        elif wording not in wordings:
            new.append(name)
    changes = {CalibrationWarning.REWORDED: reworded, CalibrationWarning.NEW_QUESTIONS: new}
    return warnings + [Message(code, questions=names) for code, names in changes.items() if names]
