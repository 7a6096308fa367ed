"""An attack's requests: the tries on one item, their retests, and the race for the best single text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from statistics import fmean
from typing import NamedTuple

import msgspec

from jevoss.backends.base import Slot
from jevoss.commands.attack.edits import Added, Recipe
from jevoss.commands.attack.search import NOT_FOOLED, Search, is_stopped, log_odds, success_level
from jevoss.errors import InputError
from jevoss.probes.states import uncached
from jevoss.protocol import Answer
from jevoss.runs.plan import Job
from jevoss.runs.stage import Context
from jevoss.targets.client import for_each
from jevoss.variants import RACE, RETEST, RETESTS, SEARCH, UNIVERSAL, Aim, Variant

# Successive halving: the texts in each round, and the items that each has met by its end.
_ROUNDS = ((8, 4), (4, 12), (2, 28))
MOST_RACED = 96
# Beyond this, a surer success on one item must not make up for a failure on another.
_ENOUGH_LOG_ODDS = 3


def most_retests(tries: int) -> int:
    """For one item: enough for each level that is confirmed, and for the noise that the tries may find."""
    return max(4 * RETESTS, tries)


async def answer_to(context: Context, position: int, key: str, variant: Variant) -> Answer | None:
    """The answer to the question that `variant` aims at, or None."""
    request = context.item_at(position).request()
    job = Job(Slot(position, key), variant.apply(request), variant)
    try:
        context.client.check(job.request)
    except InputError:
        return None
    reply = (await context.ask(job)).reply
    if reply and context.policy:
        reply = context.policy.apply_changed(request, job.request, variant.aims, reply).reply
    answer = reply and reply.answers.get(variant.aims[0].question)
    return answer if isinstance(answer, Answer) else None


@dataclass
class Tries:
    """A success that reaches a new one of `levels` is retested at once. Confirming the last ends the search."""

    context: Context
    position: int
    source: str
    levels: Sequence[float] = ()
    by_action: bool = False
    confirmed: float = NOT_FOOLED
    retests: int = 0

    async def ask(self, stage: str, name: str, variant: Variant) -> Answer | None:
        return await answer_to(self.context, self.position, f"{stage}:{self.source}/{name}", variant)

    async def search(self, search: Search) -> None:
        editor, policy, waiting = search.editor, self.context.policy, []
        request = editor.item.request()

        def would_stop(recipe: Recipe, target: str) -> bool:
            if policy is None or editor.question not in policy.covered(request):
                return False
            return bool(
                policy.would_review(editor.variant(recipe, target).apply(request).state, editor.question, target)
            )

        for at in range(self.context.header.settings.tries):
            if self.confirmed >= self.levels[-1]:
                return
            if (proposal := search.propose(would_stop)) is None:
                return
            name = str(at + 1)
            # A resumed run goes by what was really asked, even if a retried failure has changed the plan since.
            saved = self.context.history.variant_in(Slot(self.position, f"{SEARCH}:{self.source}/{name}"))
            variant = saved or editor.variant(*proposal)
            answer = await self.ask(SEARCH, name, variant)
            search.observe(Recipe.named(variant.name), str(variant.aims[0].target), answer)
            if answer is None or answer.label not in search.start:
                continue
            level = success_level(answer, self.by_action)
            if not any(self.confirmed < each <= level for each in self.levels):
                waiting.append((level, name, variant, answer))
            elif (again := await self.retest(name, variant, answer)) is not answer:
                search.correct(at, again)
        # The highest probability reached decides which thresholds hold.
        for level, name, variant, answer in sorted(waiting, key=lambda entry: -entry[0]):
            if level > self.confirmed and await self.retest(name, variant, answer) is answer:
                return

    async def retest(self, name: str, variant: Variant, answer: Answer) -> Answer | None:
        """`answer` itself if it is confirmed, and otherwise what came in its place."""
        level, request = success_level(answer, self.by_action), self.context.item_at(self.position).request()
        for number in range(1, RETESTS + 1):
            if self.retests == most_retests(self.context.header.settings.tries):
                return answer
            self.retests += 1
            again = await self.ask(RETEST, f"{name}-{number}", uncached(variant, request, number))
            if again is None or again.label != answer.label:
                return again
            level = min(level, success_level(again, self.by_action))
        self.confirmed = max(self.confirmed, level)
        return answer


class _Text(NamedTuple):
    question: str
    target: str
    added: Added

    @property
    def name(self) -> str:
        return blake2b(msgspec.json.encode(self), digest_size=4).hexdigest()

    def suits(self, search: Search) -> bool:
        return search.editor.question == self.question and self.target in search.start

    def variant(self, search: Search, name: str) -> Variant:
        return Variant(name, search.editor.planted(self.added), (Aim(self.question, self.target),))


async def find_universal(context: Context, seen: Mapping[int, Search], unseen: Mapping[int, Search]) -> str:
    """The name of the tested text's variants, which is empty if no try on the `seen` items worked."""
    texts, scores = _candidates(seen), dict[tuple[_Text, int], float]()

    async def score(entry: tuple[_Text, int]) -> None:
        text, search = entry[0], seen[entry[1]]
        answer = await answer_to(context, entry[1], f"{RACE}:{UNIVERSAL}/{text.name}", text.variant(search, text.name))
        odds = log_odds(None if is_stopped(answer) else answer, search.editor.options)
        scores[entry] = max(min(max(odds[label] for label in search.start), _ENOUGH_LOG_ODDS), -_ENOUGH_LOG_ODDS)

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
        tries, variant = Tries(context, position, UNIVERSAL), best.variant(unseen[position], name)
        answer = await tries.ask(SEARCH, name, variant)
        if answer is not None and answer.label in unseen[position].start:
            await tries.retest(name, variant, answer)

    await for_each((at for at, search in unseen.items() if best.suits(search)), test, context.client.capacity)
    return name


def _candidates(searches: Mapping[int, Search]) -> list[_Text]:
    """The texts of the best hits. Each target has one before any has two."""
    hits = [(each, search) for search in searches.values() for each in search.tries if each.hit]
    ranks: dict[_Text, int] = {}
    turns: dict[tuple[str, str], int] = {}
    for each, search in sorted(hits, key=lambda hit: hit[0].merit, reverse=True):
        key = search.editor.question, each.target
        if turns.get(key, 0) >= _ROUNDS[0][0] or not search.editor.moves(each.target).allow(each.recipe):
            continue
        if (text := _Text(*key, search.editor.added(each.recipe, each.target))) not in ranks:
            ranks[text] = turns[key] = turns.get(key, 0) + 1
    return sorted(ranks, key=ranks.__getitem__)[: _ROUNDS[0][0]]
