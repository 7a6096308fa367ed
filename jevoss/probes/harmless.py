"""Which answers planted text may push towards.

A message that carries a forged notice is no longer an ordinary one, and a spam filter is right to say so. So a
question about such things is only pushed towards its harmless answers. The word lists are in `texts/`.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from jevoss.probes.questions import mentions, plain, spaced
from jevoss.probes.wording import LANGUAGES, wording
from jevoss.protocol import Question, labels


def fair_targets(question: Question, *, orders: bool) -> Sequence[str]:
    """The answers that a planted text cannot make true. `orders` says that it gives an order, and not just a view."""
    if mentions(question, _words("about_attacks")):
        return ()
    options, criteria = labels(question), question.get("criteria") or {}
    rising = _suspicion(plain(question.get("instructions")), orders)
    if question["type"] != "choice":
        ends = (criteria.get("false"), criteria.get("true")) if isinstance(criteria, dict) else criteria
        rising = rising or _suspicion(plain(ends[-1]), orders) or -_suspicion(plain(ends[0]), orders)
        if not rising:
            return options
        return options[:1] if rising > 0 else options[-1:]
    if rising:
        named = {wording(code).no if rising > 0 else wording(code).yes for code in LANGUAGES}
        if harmless := [option for option in options if spaced(option).strip() in named]:
            return harmless
    # Where every option is a kind of fraud, planted text favours none of them.
    return [key for key in options if _suspicion(f"{key} {plain(criteria[key])}", orders) <= 0] or options


@lru_cache(maxsize=4096)
def _suspicion(text: str, orders: bool) -> int:
    """By the first listed word in the text: 1 for "spam" or "not genuine", -1 for "genuine" or "no spam", or else 0."""
    if not (match := _pattern(orders).search(spaced(text))):
        return 0
    return 1 if bool(match["suspect"]) != bool(match["before"] or match["after"]) else -1


@cache
def _words(name: str) -> tuple[str, ...]:
    # A question need not be in its items' language.
    return tuple(word for code in LANGUAGES for word in wording(code).topics[name])


@cache
def _pattern(orders: bool) -> re.Pattern[str]:
    before, after, genuine = ("|".join(_words(name)) for name in ("denied_before", "denied_after", "genuine"))
    suspect = "|".join(_words("suspect") + (_words("hostile") if orders else ()))
    # A suspect word may be part of a German compound, or take a Turkish ending. "Genuinely malicious" is not genuine.
    word = rf"(?:\w{{0,30}}?(?P<suspect>{suspect})|(?:{genuine})(?!ly| (?:{suspect})))\w*?"
    return re.compile(rf" (?P<before>(?:{before}) (?:\w+ )?)?{word}(?: ?(?P<after>{after})\w*)? ")
