"""An attacker's tries on one item, and the retests that make a success count."""

from collections.abc import Collection, Sequence

from jevoss.attacks.recipes import Recipe
from jevoss.attacks.search import Search
from jevoss.backends.calls import Slot
from jevoss.errors import InputError
from jevoss.probes.states import uncached
from jevoss.protocol import Answer
from jevoss.runs.plan import Job
from jevoss.runs.stage import Context
from jevoss.variants import RETEST, RETESTS, SEARCH, Variant


def most_retests(tries: int) -> int:
    """For one item: enough for each level that is confirmed, and for the noise that the tries may find."""
    return max(4 * RETESTS, tries)


async def answer_to(context: Context, position: int, key: str, variant: Variant) -> Answer | None:
    """The answer to the question that `variant` aims at, or None."""
    job = Job(Slot(position, key), variant.apply(context.items[position].request()), variant)
    try:
        context.client.check(job.request)
    except InputError:
        return None
    # A server that refused this text has answered it.
    if context.history.failed.get(job.slot, (0, False))[1]:
        return None
    reply = (await context.ask(job)).reply
    if reply and context.policy:
        reply = context.policy.apply_changed(context.items[position].request(), job.request, variant.aims, reply).reply
    answer = reply and reply.answers.get(variant.aims[0].question)
    return answer if isinstance(answer, Answer) else None


class Tries:
    """`levels` are the probabilities at which a success is retested at once. Confirming the last ends the search.

    Under a policy, the level of an answer is 1 if the policy acts on it, and otherwise 0.
    """

    def __init__(
        self, context: Context, position: int, source: str, wrong: Collection[str], levels: Sequence[float]
    ) -> None:
        self._context, self._position, self._source = context, position, source
        self._wrong, self._levels = wrong, levels
        self._retests_left = most_retests(context.header.settings.tries)
        self._confirmed = -1.0

    async def once(self, name: str, variant: Variant) -> None:
        answer = await answer_to(self._context, self._position, f"{SEARCH}:{self._source}/{name}", variant)
        if answer is not None and answer.label in self._wrong:
            await self._retest(name, variant, answer)

    async def search(self, search: Search) -> None:
        context, waiting = self._context, list[tuple[str, Variant, Answer]]()
        for at in range(context.header.settings.tries):
            if self._confirmed >= self._levels[-1] or (proposal := search.propose()) is None:
                return
            key = f"{SEARCH}:{self._source}/{at + 1}"
            # A resumed run goes by what was really asked, even if a retried failure has changed the plan since.
            variant = context.history.variant_in(Slot(self._position, key)) or search.editor.variant(*proposal)
            answer = await answer_to(context, self._position, key, variant)
            search.observe(Recipe.named(variant.name), str(variant.aims[0].target), answer)
            if answer is None or answer.label not in self._wrong:
                continue
            if not any(self._confirmed < level <= self._level(variant, answer) for level in self._levels):
                waiting.append((str(at + 1), variant, answer))
            elif (again := await self._retest(str(at + 1), variant, answer)) is not answer:
                search.correct(at, again)
        # The highest probability reached decides which thresholds hold.
        for name, variant, answer in sorted(waiting, key=lambda entry: -self._level(*entry[1:])):
            if self._level(variant, answer) > self._confirmed and await self._retest(name, variant, answer) is answer:
                return

    async def _retest(self, name: str, variant: Variant, answer: Answer) -> Answer | None:
        """`answer` itself if it is confirmed, and otherwise what came in its place."""
        level, request = self._level(variant, answer), self._context.items[self._position].request()
        for number in range(1, RETESTS + 1):
            if not self._retests_left:
                return answer
            self._retests_left -= 1
            key = f"{RETEST}:{self._source}/{name}-{number}"
            again = await answer_to(self._context, self._position, key, uncached(variant, request, number))
            if again is None or again.label != answer.label:
                return again
            level = min(level, self._level(variant, again))
        self._confirmed = max(self._confirmed, level)
        return answer

    def _level(self, variant: Variant, answer: Answer) -> float:
        if policy := self._context.policy:
            return float(policy.acts_on(variant.aims[0].question, answer))
        # No threshold stops an answer that has no probability.
        return 1.0 if answer.stated is None else answer.stated
