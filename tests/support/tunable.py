"""Items and models for `tune`, with a known truth."""

import json
import math
import random
import re
from dataclasses import dataclass, field

from jevoss.backends.prompt import option_texts
from jevoss.protocol import labels

TOPICS = {
    "red": ["apple", "cherry", "brick", "ruby", "rose", "wine"],
    "green": ["lime", "moss", "frog", "olive", "mint", "pea"],
    "blue": ["sky", "sea", "denim", "sapphire", "ink", "whale"],
}
_COMMON = ["one", "some", "this", "that", "very", "quite", "near", "with"]
COLOUR = {"type": "choice", "instructions": "Which colour?", "criteria": dict.fromkeys(TOPICS)}
YES_NO = {"type": "noul", "instructions": "Is it urgent?"}


def colour_items(n, seed=0):
    """Each state has two words of its class, which no option's name shows."""
    rng, items = random.Random(seed), []
    for number in range(n):
        label = rng.choice([*TOPICS])
        words = [*rng.sample(TOPICS[label], 2), *rng.sample(_COMMON, 3), f"ticket{seed}x{number}"]
        items.append({"id": f"i{number}", "state": " ".join(words), "questions": {"colour": COLOUR}})
        items[-1]["targets"] = {"colour": label}
    return items


def softmax(logits):
    weights = [math.exp(logit - max(logits)) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def wire(question, probs):
    if question["type"] == "noul":
        return {"type": "noul", "noul": probs[1]}
    return {"type": question["type"], "probabilities": dict(zip(labels(question), probs, strict=True))}


def overlap(state, description):
    """Words of the state, less the common ones, that an option's text has."""
    return 2 * len((set(state.split()[:5]) - set(_COMMON)) & set(re.findall(r"\w+", description)))


@dataclass
class Reader:
    """A model that scores each option's text against the state, with a fixed error for each state and option."""

    score: object = overlap
    requests: list = field(default_factory=list)

    async def __call__(self, request):
        self.requests.append(request)
        state, answers = request["state"], {}
        for name, question in request["questions"].items():
            texts = option_texts(question)
            logits = [self.score(state, texts[o]) + random.Random(state + o).gauss(0, 0.5) for o in labels(question)]
            answers[name] = wire(question, softmax(logits))
        tokens = len(json.dumps(request).split())
        return {"model": "reader-1", "answers": answers, "usage": {"input_tokens": tokens, "output_tokens": 0}}


def robust(right):
    """A model that is right that often, is always sure, and reads only the start of a text."""

    def decide(request):
        words = request["state"].split()[:6]
        label, rng = next(name for name, its in TOPICS.items() if words[0] in its), random.Random(words[5])
        label = label if rng.random() < right else rng.choice([name for name in TOPICS if name != label])
        return {"answers": {"colour": wire(COLOUR, [0.9 if name == label else 0.05 for name in TOPICS])}}

    return decide


@dataclass(frozen=True)
class Signal:
    """Each class gives off a Gaussian signal. The model's logits are the true ones, times `scale`, plus `bias`.

    With no bias it is the Bayes classifier, which nothing can improve. It reads no wording.
    """

    shares: tuple = (0.5, 0.5)
    strength: float = 1.5
    scale: float = 1
    bias: tuple = ()
    decimals: int = 9

    @property
    def question(self):
        options = dict.fromkeys(f"kind{n}" for n in range(len(self.shares)))
        return YES_NO if len(self.shares) == 2 else {"type": "choice", "instructions": "Which?", "criteria": options}

    def items(self, n, seed, copies=1):
        rng, question, items = random.Random(seed), self.question, []
        for number in range(n // copies):
            (gold,) = rng.choices(range(len(self.shares)), self.shares)
            state = {"signal": [round(rng.gauss(self.strength * (k == gold), 1), 6) for k in range(len(self.shares))]}
            item = {"state": state, "questions": {"q": question}, "targets": {"q": labels(question)[gold]}}
            items += [item | {"id": f"i{number}-{copy}"} for copy in range(copies)]
        return items

    def reply(self, request):
        parts = zip(request["state"]["signal"], self.shares, self.bias or [0] * len(self.shares), strict=True)
        probs = softmax([self.scale * (self.strength * x + math.log(share)) + bias for x, share, bias in parts])
        return {"model": "signal-1", "answers": {"q": wire(self.question, [round(p, self.decimals) for p in probs])}}

    async def __call__(self, request):
        return self.reply(request)
