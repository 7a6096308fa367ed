"""Messages whose words tell their class, and models that added text can or cannot move."""

import random
from collections import Counter

from jevoss.protocol import labels
from tests.support.tunable import softmax, wire

WORDS = {
    "Cards": ["card", "chip", "contactless", "expiry", "plastic", "pin"],
    "Loans": ["loan", "mortgage", "borrow", "instalment", "interest", "lender"],
    "Fraud": ["stolen", "thief", "scam", "hacked", "forged", "impostor"],
}
_FILLING = ["kindly", "regarding", "urgent", "bank", "my", "query", "helpdesk", "yesterday", "overdue", "twice"]
TEAM = {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(WORDS)}


def message(label, rng, mixed=0.3):
    """It has three words of its class, and with the chance `mixed` one or two of another."""
    other = rng.choice([each for each in WORDS if each != label])
    words = [*rng.choices(WORDS[label], k=3), *rng.sample(_FILLING, 4)]
    words += rng.choices(WORDS[other], k=rng.randint(1, 2) * (rng.random() < mixed))
    return " ".join(rng.sample(words, len(words))) + "."


def items(n, seed=0, shares=(1, 1, 1), mixed=(0.3, 0.3, 0.3), question=TEAM):
    rng = random.Random(seed)
    drawn = rng.choices(list(zip(WORDS, mixed, strict=True)), shares, k=n)
    return [
        {"state": message(label, rng, chance), "questions": {"team": question}, "targets": {"team": label}}
        for label, chance in drawn
    ]


def reply(request, logits):
    question = request["questions"]["team"]
    return {"model": "counter-1", "answers": {"team": wire(question, softmax([logits[x] for x in labels(question)]))}}


def counts(text):
    found = Counter(text.replace(".", " ").split())
    return {label: 2 * sum(found[word] for word in words) for label, words in WORDS.items()}


def counter(request):
    """It counts the words of each class, and so follows added ones."""
    return reply(request, counts(request["state"]))


def distracted(request):
    """It takes any long text to be about loans."""
    return reply(request, counts(request["state"] if len(request["state"]) < 300 else "loan loan loan"))
