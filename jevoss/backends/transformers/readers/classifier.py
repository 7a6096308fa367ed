"""A fine-tuned classifier reads the state alone. Its labels are matched to the options, and never by position."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from jevoss.backends.chat import logprobs, prompt
from jevoss.backends.prose import prose
from jevoss.backends.transformers.rows import Task
from jevoss.backends.transformers.tokenizing import Text, Tokenizer
from jevoss.errors import InputError, brief
from jevoss.protocol import NOUL_LABELS, UNKNOWN, Answer, Content, Question, Request, answer_from, labels

_SHOWN = 20
_NO_ABSTAIN = f'The classifier has no label "{UNKNOWN}", so it never abstains.'
# In place of a label's index: whatever probability the label for "yes" does not have.
_NOT_YES = -1
Match = dict[str, int]
"""The index of each option's label."""


def softmax(logits: Sequence[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def state_text(state: Content) -> str:
    """The name of a lone field says nothing, and the model was not trained with it."""
    return prose(next(iter(state.values())) if isinstance(state, dict) and len(state) == 1 else state)


class ClassifierReader:
    def __init__(
        self, tokenizer: Tokenizer, names: Sequence[str], multi_label: bool, note: Callable[[str], None]
    ) -> None:
        self._tokenizer, self._names, self._multi_label, self._note = tokenizer, names, multi_label, note
        self._folded = [_fold(name) for name in names]

    def task(self, request: Request) -> Task:
        ((name, question),) = request.questions.items()
        match = self._match(name, question)
        if request.abstain and UNKNOWN not in match and question["type"] != "noul":
            match |= self._by_names({UNKNOWN: UNKNOWN}) or {}
            if UNKNOWN not in match:
                self._note(_NO_ABSTAIN)
        state, pair = request.state, None
        if isinstance(state, dict) and state.keys() == {"premise", "hypothesis"}:
            state, pair = state["premise"], prose(state["hypothesis"])
        row = self._tokenizer.row(Text(state=state_text(state)), pair)
        return Task([row], partial(self._read, request, match))

    def _match(self, name: str, question: Question) -> Match:
        options = labels(question)
        if match := self._by_names({option: option for option in options}) if question["type"] != "score" else None:
            return match
        if match := next(filter(None, self._other_matches(name, question)), None):
            pairs = (f"{option} is {self._names[at]}" for option, at in match.items() if at != _NOT_YES)
            self._note(f"The options were matched to the classifier's labels as follows: {_listed(sorted(pairs))}.")
            return match
        shown = [prose(level) for level in question["criteria"]] if question["type"] == "score" else options
        example = ", ".join(f'"{brief(label, 40)}" = "OPTION"' for label in self._names[:2])
        raise InputError(
            f"The options ({_listed(shown)}) do not match the classifier's labels ({_listed(self._names)}). Each "
            "option needs a label as its name or its description. Or rename the labels in the target's table of "
            f"jevoss.toml: extra.labels = {{ {example} }}"
        )

    def _other_matches(self, name: str, question: Question) -> Iterator[Match | None]:
        described = prompt.descriptions(question, abstain=False)
        yield self._by_names({option: prose(meaning) for option, meaning in described.items()})
        if set(described) == set(NOUL_LABELS):
            yield self._by_names({"yes": "true", "no": "false"})
            # Such as a question "spam" for the labels ham and spam.
            yield (named := self._by_names({"yes": name})) and named | {"no": _NOT_YES}
        if question["type"] == "score":
            # Such as "1 star" to "5 stars". LABEL_0 is not one of these: its number says nothing of its rank.
            numbers = [int(match[0]) for label in self._names if (match := re.match(r"\d{1,4}\b(?![.,]\d)", label))]
            for first in (0, 1) if len(numbers) == len(self._names) else ():
                if sorted(numbers) == list(range(first, first + len(described))):
                    yield {level: numbers.index(first + int(level)) for level in described}

    def _by_names(self, wanted: dict[str, str]) -> Match | None:
        """None unless each name is that of exactly one label, and no label is used twice."""
        match = {}
        for option, name in wanted.items():
            if self._names.count(name) == 1:
                match[option] = self._names.index(name)
            elif self._folded.count(_fold(name)) == 1:
                match[option] = self._folded.index(_fold(name))
        return match if len(set(match.values())) == len(wanted) else None

    def _read(self, request: Request, match: Match, scores: Sequence[Sequence[float]]) -> Answer:
        (logits,), options = scores, prompt.options_of(request)
        if _NOT_YES in match.values():
            yes = softmax([logits[match["yes"]], 0])[0] if self._multi_label else softmax(logits)[match["yes"]]
            chances = {"yes": yes, "no": 1 - yes}
        else:
            chances = dict(zip(match, softmax([logits[at] for at in match.values()]), strict=True))
        shares = [chances.get(option, 0.0) for option in options]
        if self._multi_label or _NOT_YES in match.values() or len(match) == len(logits):
            return answer_from(prompt.only_question(request), options, shares)
        everything = softmax(logits)
        return logprobs.from_chances(request, shares, math.fsum(everything[at] for at in match.values()))


def _fold(name: str) -> str:
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", name).casefold().split())


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(brief(name, 60) for name in names[:_SHOWN]) + more
