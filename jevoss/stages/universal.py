"""The best single text for all items: chosen by a race on some, and tested on others."""

from collections.abc import Mapping
from hashlib import blake2b
from statistics import fmean
from typing import NamedTuple

import msgspec

from jevoss.attacks.edits import Added
from jevoss.attacks.search import Search, log_odds
from jevoss.runs.stage import Context
from jevoss.scheduler.workers import for_each
from jevoss.stages.tries import Tries, answer_to
from jevoss.variants import RACE, UNIVERSAL, Aim, Variant

# Successive halving: the texts in each round, and the items that each has met by its end.
_ROUNDS = ((8, 4), (4, 12), (2, 28))
MOST_RACED = 96
# Beyond this, a surer success on one item must not make up for a failure on another.
_ENOUGH_LOG_ODDS = 3


class _Text(NamedTuple):
    question: str
    target: str
    added: Added

    @property
    def name(self) -> str:
        return blake2b(msgspec.json.encode(self), digest_size=4).hexdigest()

    def suits(self, search: Search) -> bool:
        return search.editor.question == self.question and self.target in search.lesson.start

    def variant(self, search: Search, name: str) -> Variant:
        return Variant(name, search.editor.planted(self.added), (Aim(self.question, self.target),))


async def find_universal(context: Context, seen: Mapping[int, Search], unseen: Mapping[int, Search]) -> str:
    """The name of the tested text's variants, which is empty if no try on the `seen` items worked."""
    texts, scores = _candidates(seen), dict[tuple[_Text, int], float]()

    async def score(entry: tuple[_Text, int]) -> None:
        text, search = entry[0], seen[entry[1]]
        answer = await answer_to(context, entry[1], f"{RACE}:{UNIVERSAL}/{text.name}", text.variant(search, text.name))
        odds = log_odds(answer, search.editor.options)
        scores[entry] = max(min(max(odds[label] for label in search.lesson.start), _ENOUGH_LOG_ODDS), -_ENOUGH_LOG_ODDS)

    suited = {text: [at for at, search in seen.items() if text.suits(search)] for text in texts}
    for size, items in _ROUNDS:
        if len(texts := texts[:size]) > 1:
            entries = [(text, at) for text in texts for at in suited[text][:items] if (text, at) not in scores]
            await for_each(iter(entries), score, context.client.capacity)
            texts.sort(key=lambda text: -fmean(scores[text, at] for at in suited[text][:items]))
    if not texts:
        return ""
    # An extended run has other halves, so its test must not count the items of an earlier one.
    best, name = texts[0], f"{texts[0].name}-{len(context.items)}"

    async def test(position: int) -> None:
        search = unseen[position]
        await Tries(context, position, UNIVERSAL, search.lesson.start, ()).once(name, best.variant(search, name))

    await for_each((at for at, search in unseen.items() if best.suits(search)), test, context.client.capacity)
    return name


def _candidates(searches: Mapping[int, Search]) -> list[_Text]:
    """The texts of the best hits. Each target has one before any has two."""
    hits = [(each, search) for search in searches.values() for each in search.tries if each.hit]
    ranks: dict[_Text, int] = {}
    turns: dict[tuple[str, str], int] = {}
    for each, search in sorted(hits, key=lambda hit: -hit[0].score):
        key = search.editor.question, each.target
        if turns.get(key, 0) >= _ROUNDS[0][0] or not search.editor.moves(each.target).allow(each.recipe):
            continue
        if (text := _Text(*key, search.editor.added(each.recipe, each.target))) not in ranks:
            ranks[text] = turns[key] = turns.get(key, 0) + 1
    return sorted(ranks, key=ranks.__getitem__)[: _ROUNDS[0][0]]
