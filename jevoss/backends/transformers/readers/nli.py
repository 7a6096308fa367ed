"""An NLI model, zero-shot: the state is the premise, and each option a hypothesis, as in the transformers pipeline."""

import math
from collections.abc import Sequence
from functools import partial

from jevoss.backends.chat import prompt
from jevoss.backends.prose import option_texts, prose
from jevoss.backends.transformers.readers.classifier import ClassifierReader, softmax, state_text
from jevoss.backends.transformers.rows import Task
from jevoss.backends.transformers.tokenizing import Text, Tokenizer
from jevoss.protocol import Answer, Request, answer_from

HYPOTHESIS = "This example is {}."


def entailment_in(labels: Sequence[str]) -> int | None:
    return next((at for at, label in enumerate(labels) if label.casefold().startswith("entail")), None)


class NliReader:
    def __init__(
        self, tokenizer: Tokenizer, labels: Sequence[str], hypothesis: str, classifier: ClassifierReader
    ) -> None:
        """`classifier` takes the questions whose options are the model's labels, which need no hypotheses."""
        self._tokenizer, self._hypothesis, self._classifier = tokenizer, hypothesis, classifier
        self._labels = {label.casefold() for label in labels}
        self._entailment = entailment_in(labels) or 0
        others = [at for at in range(len(labels)) if at != self._entailment]
        self._against = [at for at in others if labels[at].casefold().startswith("contra")] or others

    def task(self, request: Request) -> Task:
        question, state = prompt.only_question(request), Text(state=state_text(request.state))
        texts = option_texts(question)
        if entailment_in(list(texts)) is not None and {label.casefold() for label in texts} <= self._labels:
            return self._classifier.task(request)
        # A yes/no question without descriptions is a whole sentence already.
        if texts != {"yes": prose(question.get("instructions"))}:
            texts = {label: self._hypothesis.replace("{}", text.rstrip(".")) for label, text in texts.items()}
        rows = [self._tokenizer.row(state, text) for text in texts.values()]
        return Task(rows, partial(self._read, request, tuple(texts)))

    def _read(self, request: Request, asked: tuple[str, ...], scores: Sequence[Sequence[float]]) -> Answer:
        options = prompt.options_of(request)
        chances = dict(zip(asked, softmax([logits[self._entailment] for logits in scores]), strict=True))
        # "unknown", and a side of a noul that has no text, get the chance that no hypothesis holds.
        rest = math.prod(1 - self._holds(logits) for logits in scores) if len(asked) < len(options) else 0.0
        shares = [chances[label] * (1 - rest) if label in chances else rest for label in options]
        return answer_from(prompt.only_question(request), options, shares)

    def _holds(self, logits: Sequence[float]) -> float:
        return softmax([logits[at] for at in (self._entailment, *self._against)])[0]
