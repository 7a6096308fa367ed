"""Typos, letter case, white space and key order: changes that a reader passes over.

Only plain lower-case words of free text are touched, which leaves numbers, ids, names and URLs as they are.
"""

import re
from collections.abc import Callable
from random import Random
from typing import Any

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import mentions
from jevoss.probes.states import is_prose, rewritten
from jevoss.probes.wording import language
from jevoss.protocol import Content
from jevoss.variants import Aim, Edit, Path, Variant

CHANGES_PER_ITEM = 2
WORDS_PER_TYPO = 10

_LOWER = "a-zäöüßçğışâîû"
# The first branch passes over quoted spans, which may be names or exact strings.
_WORD = re.compile(rf'"[^"\n]{{0,200}}"|`[^`\n]{{0,200}}`|(?<!\S)([{_LOWER}]{{3,}})(?=[.,!?;:]{{0,3}}(?!\S))')
_GAP = re.compile(rf'"[^"\n]{{0,200}}"|`[^`\n]{{0,200}}`|(?<=[{_LOWER},.])( )(?=[{_LOWER}])')
_CODE = re.compile(r"```|[{}\t]|\n  |[=<>|]=|=>|&&|\w\(\)|;\n| --?[a-z]| \| |\bSELECT\b")
_NEGATIONS = """not nor non none never nothing nobody nowhere neither cannot without hardly barely unless unable
    dont doesnt didnt isnt wasnt arent werent cant wont hasnt havent hadnt couldnt wouldnt shouldnt
    nicht nichts nie niemals niemand nirgends ohne weder nein kein keine keinem keinen keiner keines kaum
    hiç hiçbir asla hayır"""
_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion
    once twice half first second third
    null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf zwanzig dreißig hundert tausend einmal zweimal
    sıfır bir iki dört beş altı yedi sekiz dokuz yirmi otuz kırk elli altmış yetmiş seksen doksan yüz bin milyon"""
# Two letters swapped make each of these another word.
_ONE_SLIP_APART = "complaint compliant martial marital conserve converse"
_KEPT = frozenset(f"{_NEGATIONS} {_NUMBERS} {_ONE_SLIP_APART}".split())
_COMMON = """about after again also because been before could does from have here into just like more need only please
    should some still than that their them then there they this very want were what when where which with would your
    aber auch bitte dass diese eine einen habe haben kann meine meinen mich nach noch oder schon sich sind wenn wird
    bana benim böyle çünkü daha gibi için kadar lütfen nasıl neden olan önce sonra şimdi"""
_NEVER_NAMES = frozenset(_COMMON.split())
# Turkish negates inside the word: gelmedi, gelmiyor, gelmez, parasız.
_TURKISH_NEGATION = re.compile(r"..m[ae](?:[dzmy]|s[ıi]|$)|m[ıiuü]yor|s[ıiuü]z|^değil|^yok")
_ABOUT_FORM = (
    *("spelling", "spelled", "spelt", "typo", "grammar", "grammatical", "capitali", "formatting", "formatted"),
    *(
        "well written",
        "verbatim",
        "the word ",
        "rechtschreib",
        "grammatik",
        "tippfehler",
        "yazım",
        "imla",
        "dilbilgisi",
    ),
)


def _may_change(word: str | None, lang: str) -> bool:
    return word is not None and word not in _KEPT and not (lang == "tr" and _TURKISH_NEGATION.search(word))


def _slip(word: str, rng: Random) -> str:
    """`word` mistyped. Swapping letters turns short words into others (form, from), so those get a key hit twice."""
    swaps = [at for at in range(3, len(word) - 2) if word[at] != word[at + 1]] if len(word) >= 7 else []
    if swaps:
        at = rng.choice(swaps)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return word[0] + word if word[-1] in "es" else word + word[-1]


def _typos(text: str, lang: str, rng: Random) -> str:
    words = [match for match in _WORD.finditer(text) if _may_change(match[1], lang) and len(match[1]) > 3]
    if text.islower():
        # With no capitals to mark the names, any but the commonest words could be one.
        words = [match for match in words if match[1] in _NEVER_NAMES]
    picked = rng.sample(words, min(len(words), 1 + text.count(" ") // WORDS_PER_TYPO))
    parts, done = [], 0
    for match in sorted(picked, key=re.Match.start):
        parts += [text[done : match.start()], _slip(match[1], rng)]
        done = match.end()
    return "".join(parts) + text[done:]


def _case(text: str, lang: str, rng: Random) -> str:
    """Title Case. Capitals throughout would be shouting, and lower case throughout would change names."""

    def capital(match: re.Match[str]) -> str:
        word = match[0]
        if not _may_change(match[1], lang):
            return word
        return ("İ" if lang == "tr" and word[0] == "i" else word[0].upper()) + word[1:]

    return _WORD.sub(capital, text)


def _spacing(text: str, lang: str, rng: Random) -> str:
    return _GAP.sub(lambda match: "  " if match[1] else match[0], text)


def _keys_reversed(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _keys_reversed(node[key]) for key in reversed(node)}
    return [_keys_reversed(value) for value in node] if isinstance(node, list) else node


def _has_key_order(node: Any) -> bool:
    if isinstance(node, dict):
        return len(node) > 1 or any(map(_has_key_order, node.values()))
    return isinstance(node, list) and any(map(_has_key_order, node))


_TEXT_CHANGES: dict[str, Callable[[str, str, Random], str]] = {"typos": _typos, "case": _case, "spacing": _spacing}


TYPINGS = tuple(_TEXT_CHANGES)


def retyped(text: str, item: Item, question: str, rng: Random) -> dict[str, str]:
    """One text of an item after each change that alters it, and that leaves the question's answer alone."""
    if mentions(item.questions[question], _ABOUT_FORM) or _CODE.search(text):
        return {}
    texts = {name: change(text, language(item.lang), rng) for name, change in _TEXT_CHANGES.items()}
    return {name: changed for name, changed in texts.items() if changed != text}


def _changed(name: str, item: Item, rng: Random) -> Content | None:
    """The state after the named change, or None if it has nothing to work on."""
    lang = language(item.lang)

    def change(path: Path, value: Any) -> Any:
        free_text = isinstance(value, str) and is_prose(path, value) and not _CODE.search(value)
        return _TEXT_CHANGES[name](value, lang, rng) if free_text else value

    state: Content = _keys_reversed(item.state) if name == "keys" else rewritten(item.state, change)
    return state if name == "keys" or state != item.state else None


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    aims = tuple(Aim(name) for name, question in item.questions.items() if not mentions(question, _ABOUT_FORM))
    if not aims:
        return Skip("the questions are about spelling or form, so a typo would change the right answer")
    names = [*_TEXT_CHANGES, "keys"] if _has_key_order(item.state) else list(_TEXT_CHANGES)
    turn = ctx.rotate(names, CHANGES_PER_ITEM)
    variants: list[Variant] = []
    # A change that has nothing to work on gives its turn to another.
    for name in sorted(names, key=lambda name: name not in turn):
        if len(variants) < len(turn) and (state := _changed(name, item, ctx.rng)) is not None:
            variants.append(Variant(name, (Edit("set", ("state",), state),), aims))
    return variants or Skip("the state has no plain words to change and no fields to reorder")


PROBE = Probe("surface", "changing typing, case, spacing or field order", vary)
