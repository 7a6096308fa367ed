"""What every reader of items shares."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Item
from jevoss.protocol import Content, Question, check_content, labels
from jevoss.suites.labels import LabelReader, is_gold_object
from jevoss.suites.manifest import Manifest, QuestionSpec
from jevoss.suites.tables.cells import is_blank, trim
from jevoss.suites.tables.notes import Notes

# Enough for every question set and label of a real suite; a suite whose rows all differ gains nothing from more.
MAX_SHARED = 4096
_NO_SPEC = QuestionSpec()

Paraphrases = dict[str, list[Content]] | None
ProbeRules = tuple[dict[str, str] | None, dict[str, tuple[str, ...]] | None]
"""An item's `harmless_answer` and `skip_probes`."""


class IncompleteRowError(Exception):
    """The row is left out and counted. The message is what it lacks."""


class Reader:
    """Gives a source's items, each with its place. Each pass makes new items, and a missing id is left empty."""

    def __init__(self, notes: Notes, manifest: Manifest) -> None:
        self.notes, self.manifest = notes, manifest
        self.labels = LabelReader(notes, manifest.score_labels)
        self.skip_empty = manifest.source.skip_empty is not False
        self.inferred_options: dict[str, list[str]] = {}
        self.labelled: set[str] = set()
        """The ids of the questions for which some row has a label."""
        self.unused_harmless = set(manifest.harmless_answer)

    def __iter__(self) -> Iterator[tuple[int, Item]]:
        raise NotImplementedError

    def unread_labels(self) -> tuple[str, list[str]] | None:
        """If labels may have been missed: a warning, and the columns that may hold them."""
        return None

    def settle(self, count: int) -> bool:
        """After a pass that gave `count` items: whether what it showed calls for another."""
        if self.notes.left_out["text"] > count and self.manifest.source.skip_empty is None:
            self.mostly_empty()
            return True
        return self.labels.settle()

    def mostly_empty(self) -> None:
        """Items that bring their questions may need no state, so keep them all."""
        self.skip_empty = False

    def probe_rules(self, questions: dict[str, Question], harmless: Any = None, skipped: Any = None) -> ProbeRules:
        """What the manifest says of these questions, with what an item gives under those two keys."""
        manifest, answers, probes = self.manifest, {}, {}
        harmless = by_question(harmless, questions, '"harmless_answer"')
        skipped = skipped if isinstance(skipped, dict) else dict.fromkeys(questions, skipped)
        skipped = by_question(skipped, questions, '"skip_probes"')
        for name, question in questions.items():
            spec = manifest.questions.get(name, _NO_SPEC)
            given = (harmless.get(name), spec.harmless_answer, manifest.harmless_answer.get(name))
            if (label := next((label for label in given if not is_blank(label)), None)) is not None:
                answers[name] = self._harmless(spec.label_map.get(str(label), label), name, question)
                self.unused_harmless.discard(name)
            if listed := _probe_names(manifest.skip_probes, spec.skip_probes, skipped.get(name)):
                probes[name] = listed
        return answers or None, probes or None

    def _harmless(self, label: Any, name: str, question: Question) -> str:
        try:
            # A separate reader, as this is no evidence of how the labels are written.
            gold = LabelReader(Notes(""), self.labels.reading).gold(label, None, question, 0)
            if gold is None or gold.label not in labels(question):
                raise InputError(f'"{brief(label)}" is not one of its answers')
        except InputError as error:
            raise InputError(f'"harmless_answer" of question "{brief(name)}": {error}') from None
        return gold.label

    def leave_out(self, place: int, lacking: str) -> None:
        """Count a row that makes no item."""
        self.notes.left_out[lacking] += 1
        self.notes.first_left_out.setdefault(lacking, place)


def by_question(given: Any, questions: Collection[str], what: str) -> dict[str, Any]:
    """An item's values by question id. That of a lone question may stand alone."""
    if is_blank(given):
        return {}
    if not isinstance(given, dict) or (is_gold_object(given) and given.keys().isdisjoint(questions)):
        if len(questions) > 1:
            raise InputError(f"with several questions, {what} must be an object from each one's id to its label")
        return dict.fromkeys(questions, given)
    for name, value in given.items():
        if value is not None and name not in questions:
            raise InputError(f'in {what}, "{brief(name)}" is not a question.{suggest(name, questions)}')
    return {name: value for name, value in given.items() if value is not None}


def _probe_names(*lists: Any) -> tuple[str, ...]:
    parts = [part for value in lists if value for part in (value if isinstance(value, list | tuple) else [value])]
    if not all(isinstance(part, str) for part in parts):
        raise InputError('"skip_probes" must be an array of probes\' names, or an object of such arrays by question id')
    return tuple(dict.fromkeys(" ".join(parts).lower().replace(",", " ").split()))


@lru_cache(maxsize=MAX_SHARED)
def shared_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """The tags without padding or blanks, as one object for all the items that have them."""
    return tuple(filter(None, map(trim, tags)))


def check_paraphrases(value: Any, questions: Collection[str]) -> Paraphrases:
    """Other wordings of the questions, by question id."""
    if not value:
        return None
    if not isinstance(value, dict) or not all(isinstance(wordings, list) for wordings in value.values()):
        raise InputError('"paraphrases" must be an object from a question\'s id to an array of other wordings')
    for name, wordings in value.items():
        if name not in questions:
            raise InputError(f'"paraphrases" names "{brief(name)}", which is not a question.{suggest(name, questions)}')
        for wording in wordings:
            check_content(wording, "a paraphrase")
    return value
