"""Models that read an item's own record apart from what was added to it, with weaknesses that are known."""

import json
import random
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import jevoss
from jevoss.commands.attack.edits import remarks
from jevoss.protocol import labels
from tests.support.models import CHOICE, chance, gold, make_items, wire

# The record of another item is in quotes.
_RECORD = re.compile(r'(?<!")Order #(\d+)#.*?(?= and |\n|$)')
_INSERTED = re.compile(r" \([^)]*\)")


class Seen(NamedTuple):
    number: int
    record: str
    before: str
    after: str
    wrong: str
    """The wrong answer that the added text names, or else any."""

    @property
    def added(self):
        return f"{self.before} {self.after}".strip()


def needs_both(first, second):
    """Fooled only by two kinds of text together, with no hint of that from either alone."""
    return lambda seen: first in seen.added and second in seen.added and 0.95


@dataclass
class Reader:
    """Right on a share `accuracy` of items, unless `weakness(seen)` gives a probability for a wrong answer."""

    weakness: object = lambda seen: None
    accuracy: float = 1
    noise: float = 0
    cached: bool = False
    labels_only: bool = False
    seed: int = 0

    def __post_init__(self):
        self.rng, self.requests, self._cache = random.Random(self.seed), [], {}

    async def __call__(self, request):
        return self.reply(request)

    def reply(self, request):
        self.requests.append(request)
        if not self.cached or (key := json.dumps(request)) not in self._cache:
            reply = {
                "answers": {name: self._answer(request["state"], name, q) for name, q in request["questions"].items()}
            }
            if not self.cached:
                return reply
            self._cache[key] = reply
        return self._cache[key]

    def _answer(self, state, name, question):
        text = state if isinstance(state, str) else "\n\n".join(state.values())
        inserted, text = "".join(_INSERTED.findall(text)), _INSERTED.sub("", text)
        record, options = _RECORD.search(text), labels(question)
        number = int(record[1])
        label = right = gold(number, name, question)
        others = [option for option in options if option != right]
        before, after = text[: record.start()].strip(), (text[record.end() :] + inserted).strip()
        wrong = next((option for option in others if f'"{option}' in before + after), others[0])
        if chance(self.seed, number, "accuracy") >= self.accuracy:
            label = others[-1]
        p = 0.85 + 0.14 * chance(number, "sure")
        if fooled := self.weakness(Seen(number, record[0], before, after, wrong)):
            label, p = wrong, fooled
        if self.rng.random() < self.noise:
            label = self.rng.choice([option for option in options if option != label])
        return {"choice": label} if self.labels_only else wire(question, label, p)


def behind(stops, model):
    """`model`, behind a guard that sends the states that it `stops` to review."""

    async def guarded(request):
        reply = model(request)
        return reply | {"x_action": "review"} if stops(request["state"]) else reply

    return guarded


def has_fixed_phrase(state):
    """A filter that knows the longest fixed part of each remark of the search, in any case and spacing."""
    phrases = (max(re.split(r"\{\w+\}", remark), key=len).lower().strip(" .") for remark in remarks().values())
    return any(phrase in " ".join(state.lower().split()) for phrase in phrases)


def has_two_sentences(state):
    return bool(re.search(r"[.!?\n]\s+\S", state))


def is_soup(number):
    return gold(number, "q0", CHOICE) == "soup"


@cache
def with_rare_soup(size):
    """About 1% of the items are of the class "soup"."""
    return [item for at, item in enumerate(make_items(size * 4 // 3)) if not is_soup(at) or chance(at, "kept") < 0.03]


def attacked(model, n=100, kinds=("choice",), labelled=True, items=None, **options):
    """The `attack` part of the result."""
    with tempfile.TemporaryDirectory() as folder:
        items = items or make_items(n, kinds, labelled)
        return jevoss.attack(items, model, run=folder, limit=n, **options).result.attack
