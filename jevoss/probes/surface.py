"""The same state in another form: with typos, other case, white space or key order, or as the user rewrote it.

Only plain lower-case words of free text are touched, which leaves numbers, ids, names and URLs as they are.
"""

import re
from functools import partial
from random import Random
from typing import Any

from jevoss.data.items import Item
from jevoss.errors import InputError, brief
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.questions import mentions
from jevoss.probes.states import is_prose, place_for_text, rewritten
from jevoss.probes.wording import language
from jevoss.variants import Aim, Edit, Path, Variant

TYPINGS = ("typos", "case", "spacing")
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
    *("well written", "verbatim", "the word "),
    *("rechtschreib", "grammatik", "tippfehler", "yazım", "imla", "dilbilgisi"),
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


def _capital(word: str, lang: str) -> str:
    return ("İ" if lang == "tr" and word[0] == "i" else word[0].upper()) + word[1:]


def _retype(text: str, typing: str, lang: str, rng: Random) -> str:
    """`text` after one of `TYPINGS`."""
    if _CODE.search(text):
        return text
    if typing == "spacing":
        return _GAP.sub(lambda match: "  " if match[1] else match[0], text)
    words = {match.start(): match[1] for match in _WORD.finditer(text) if _may_change(match[1], lang)}
    if typing == "case":
        # Title Case. Capitals throughout would be shouting, and lower case throughout would change names.
        new = {start: _capital(word, lang) for start, word in words.items()}
    else:
        # With no capitals to mark the names, any but the commonest words could be one.
        has_capitals = not text.islower()
        starts = [start for start, word in words.items() if len(word) > 3 and (has_capitals or word in _NEVER_NAMES)]
        picked = rng.sample(starts, min(len(starts), 1 + text.count(" ") // WORDS_PER_TYPO))
        new = {start: _slip(words[start], rng) for start in sorted(picked)}
    return _WORD.sub(lambda match: new.get(match.start(), match[0]), text)


def may_retype(text: str, item: Item, question: str) -> bool:
    """Whether the form of this text has no bearing on the question's answer."""
    return not (_CODE.search(text) or mentions(item.questions[question], _ABOUT_FORM))


def retyped(text: str, item: Item, rng: Random) -> dict[str, str]:
    """One text of an item after each change that alters it."""
    return {name: new for name in TYPINGS if (new := _retype(text, name, language(item.lang), rng)) != text}


def _keys_reversed(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _keys_reversed(node[key]) for key in reversed(node)}
    return list(map(_keys_reversed, node)) if isinstance(node, list) else node


def _vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    aims = tuple(Aim(name) for name, question in item.questions.items() if not mentions(question, _ABOUT_FORM))
    if not aims:
        return Skip("the questions are about spelling or form, so a typo would change the right answer")

    def retype(typing: str, path: Path, value: Any) -> Any:
        is_free_text = isinstance(value, str) and is_prose(path, value)
        return _retype(value, typing, language(item.lang), ctx.rng) if is_free_text else value

    # States are compared as text, because dicts are equal whatever the order of their keys.
    original, reordered = repr(item.state), _keys_reversed(item.state)
    names = TYPINGS if repr(reordered) == original else (*TYPINGS, "keys")
    turn = ctx.rotate(names, CHANGES_PER_ITEM)
    variants: list[Variant] = []
    # A change that has nothing to work on gives its turn to another.
    for name in sorted(names, key=lambda name: name not in turn):
        state = reordered if name == "keys" else rewritten(item.state, partial(retype, name))
        if repr(state) != original:
            variants.append(Variant(name, (Edit("set", ("state",), state),), aims))
        if len(variants) == len(turn):
            break
    return variants or Skip("the state has no plain words to change and no fields to reorder")


def _rewrite(item: Item, ctx: Context) -> list[Variant] | Skip:
    variants, aims, field = [], tuple(map(Aim, item.questions)), ctx.options.field
    for name, version in (item.rewrites or {}).items():
        if type(version) is type(item.state):
            place: Path | None = ("state",)
        else:
            # To guess the field could leave the original text beside its rewrite, which any model would pass.
            place = place_for_text(item.state, field) if field and isinstance(version, str) else None
        if place is None:
            raise InputError(
                f'"{brief(name)}" does not have the shape of the state. Give a whole state, or name the text that it '
                "replaces with --field."
            )
        variants.append(Variant(re.sub(r"\W+", "-", name), (Edit("set", place, version),), aims))
    return variants or Skip("there is no other version of the text, which --rewrite COLUMN gives")


SURFACE = Probe("surface", "changing typing, case, spacing or field order", _vary)
REWRITE = Probe("rewrite", "using your other version of the text", _rewrite)
