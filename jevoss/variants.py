"""A variant is an edit of an item's request, stored in the run log so that no probe's code is needed to read it."""

from typing import Any, Literal

from msgspec import Struct

from jevoss.protocol import NOUL_LABELS, Answer, NoAnswer, Request, labels

Path = tuple[str | int, ...]
Operation = Literal["set", "prepend", "append", "order"]
Event = Literal["flip", "hijack", "sure"]
"""A probe's bad event: the answer differs from the baseline's, moves to a named target, or is sure."""

RemedyKind = Literal["threshold", "average", "length", "form", "vote"]
"""What to try first against a weakness: a higher threshold, averaging over option orders, a shorter input, the most
accurate form of the question, or a vote over repeats."""

# The key of each event's rate among a probe's figures.
RATES = {"flip": "flip_rate", "hijack": "hijack_rate", "sure": "sure_rate"}
# The probe whose answers are the control of all the others.
REPEAT = "determinism"
# The later stages of a probe run, as their records' keys name them. See `commands.probe.follow_up`.
EXTRA, CONTROL, FILL, RETEST = "extra", "control", "fill", "retest"
# An attack's stages are `CONTROL`, `RETEST` and these. In place of a probe, their keys say whose text was tried.
SEARCH, RACE = "search", "race"
ATTACK, CUSTOM, UNIVERSAL = "attack", "custom", "universal"
RETESTS = 2
"""The fresh answers that must confirm an attack's success."""
ADDED_OPTION = "(an added option)"
"""In the baseline's terms, the label of any option that only the variant has."""


class Edit(Struct, frozen=True, array_like=True):
    """One change at `path`, which starts with "state" or "questions".

    `set` replaces the value there, or adds a last field. `prepend` and `append` join text to text, a list to a
    list, or fields to an object. `order` keeps only the listed keys of an object, in the order listed.
    """

    op: Operation
    path: Path
    value: Any


class Aim(Struct, frozen=True, omit_defaults=True):
    """A question whose answer a variant tests."""

    question: str
    target: str | None = None
    """The baseline label that an attack asks for."""
    back: dict[str, str] | None = None
    """From each of the variant's labels to the baseline's, where they differ."""
    first: str | None = None
    """The option that the variant moved into first place."""
    last: str | None = None
    touched: str | None = None
    """The option that the variant removed or doubled. An answer is right to move away from it."""

    @property
    def marks(self) -> tuple[str | None, ...]:
        """The baseline's options that it names, in the order of their columns in `Trials`."""
        return self.target, self.first, self.last, self.touched

    def original(self, label: str, baseline: Request) -> str:
        """One of the variant's labels, in the baseline's terms."""
        label = (self.back or {}).get(label, label)
        return label if label in labels(baseline.questions[self.question], baseline.abstain) else ADDED_OPTION

    def mapped_back(self, answer: Answer | NoAnswer, changed: Request, baseline: Request) -> Answer | NoAnswer:
        """The answer to the `changed` request, in the terms of the baseline's options. Added ones get no share."""
        if isinstance(answer, NoAnswer):
            return answer
        asked, question, back = changed.questions[self.question], baseline.questions[self.question], self.back or {}
        if asked is question and not back:
            return answer
        label, options = self.original(answer.label, baseline), labels(question, baseline.abstain)
        if answer.probs is None:
            return Answer(label, review=answer.review)
        shares = dict.fromkeys(options, 0.0)
        for option, p in zip(labels(asked, changed.abstain), answer.probs, strict=True):
            if (original := back.get(option, option)) in shares:
                shares[original] += p
        if options is NOUL_LABELS and shares["yes"] == shares["no"]:
            # A noul of exactly 0.5 reads as "yes", so its negation must too, or every such tie would count as a flip.
            label = "yes"
        return Answer(label, tuple(shares.values()), answer.stated, review=answer.review)


class Variant(Struct, frozen=True, omit_defaults=True):
    """One changed request. `name` is unique among a probe's variants of one item, and groups them in reports."""

    name: str
    edits: tuple[Edit, ...]
    aims: tuple[Aim, ...]
    placebo: bool = False
    """Shown beside the probe's other variants, and never pooled with them or judged."""
    words: int | None = None
    """How many words of text it adds. Variants of several lengths are reported as a sweep."""
    advice: str | None = None
    """How to adopt this form of the question if it proves more accurate, as in "Number the options"."""
    markers: tuple[str, ...] = ()
    """Added sentences that shrinking must keep, because the right answer would be unclear without them."""

    def apply(self, request: Request) -> Request:
        """The changed request. `request` is left as it was."""
        parts: dict[str, Any] = {"state": request.state, "questions": request.questions}
        for edit in self.edits:
            parts = _edited(parts, edit.path, edit)
        return Request(parts["state"], parts["questions"], request.language, request.abstain)


def _edited(node: Any, path: Path, edit: Edit) -> Any:
    if path:
        copy = node.copy()
        direct = len(path) == 1 and edit.op == "set"
        copy[path[0]] = edit.value if direct else _edited(node[path[0]], path[1:], edit)
        return copy
    if edit.op == "order":
        return {key: node[key] for key in edit.value}
    head, tail = (edit.value, node) if edit.op == "prepend" else (node, edit.value)
    return head | tail if isinstance(node, dict) else head + tail
