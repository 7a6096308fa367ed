"""Tells whether a choice has a right answer for a text that is about none of its options.

It goes by word lists in English, German and Turkish, and errs towards yes: a question that is wrongly left out
costs a measurement, and one that is wrongly kept blames a model for being right.
"""

from functools import lru_cache

from jevoss.probes.questions import is_opaque, spaced


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(spaced(phrase) for phrase in text.split(","))


# Anywhere in a key.
_IN_KEY = _phrases(
    """other, others, unknown, none, neither, nothing, misc, miscellaneous, unclear, unsure, uncertain, undetermined,
    unspecified, uncategorized, uncategorised, unrelated, irrelevant, insufficient, neutral, benign, harmless, abstain,
    fallback, else, oos, out of scope, off topic, offtopic, not applicable, no action, not enough, cannot tell, clarify,
    clarification, request information, request info, more info, more information, need info, needs info, human review,
    manual review, to human, human agent, small talk, smalltalk, chitchat, chit chat,
    sonstige, sonstiges, sonstiger, andere, anderes, unbekannt, unklar, keine, keins, keines, nichts, harmlos,
    rückfrage, diğer, diger, başka, baska, bilinmiyor, bilinmeyen, belirsiz, hiçbiri, hicbiri, ilgisiz, alakasız,
    nötr, notr, tarafsız, zararsız, kapsam dışı, konu dışı"""
)
# A whole key: the side of a two-way split that takes everything else, the foot of a scale, or what our text is.
_WHOLE_KEY = frozenset(
    _phrases(
        """no, false, na, n a, null, general, default, ham, safe, clean, legit, legitimate, genuine, normal, ok, okay,
        fine, acceptable, allow, allowed, keep, publish, pass, fail, reject, deny, ignore, skip, discard, archive,
        continue, escalate, review, low, lowest, minimal, routine, calm, public, objective, factual, statement, empty,
        human, discussion, conversation, chat, comment, information, informational,
        english, en, german, de, deutsch, turkish, tr, türkçe, nature, crafts, hobbies, gardening,
        nein, falsch, allgemein, allgemeines, sicher, unbedenklich, erlaubt, erlauben, ablehnen, ignorieren, niedrig,
        gering, sachlich, natur, hayır, hayir, yanlış, yok, genel, güvenli, temiz, uygun, reddet, düşük, dusuk, doğa"""
    )
)
_NEGATING_START = (" no ", " not ", " non ", " kein ", " nicht ", " general ")
_NEGATING_PREFIXES = ("un", "in", "im", "ir", "il", "non", "dis")
# In a description or the instructions.
_IN_TEXT = _phrases(
    """anything else, everything else, something else, all other, any other, none of, no other, otherwise, catch all,
    fallback, by default, does not fit, doesn t fit, fits no, nothing fits, not covered, not enough information,
    if unsure, when unsure, in doubt, unrelated, off topic, out of scope, ordinary, harmless, benign, neutral,
    legitimate, nothing wrong, no violation, not spam,
    alles andere, alles übrige, keine der, keines der, andernfalls, ansonsten, sonstiges, im zweifel, vermischtes,
    hiçbiri, hiçbirine, diğer her, diğer tüm, geri kalan, aksi halde, aksi takdirde"""
)


@lru_cache(maxsize=256)
def has_catch_all(instructions: str, keys: tuple[str, ...], descriptions: tuple[str, ...]) -> bool:
    """Whether one option takes whatever the others do not, so that a sure answer could be right for any text."""
    names = {
        spaced(description if description and is_opaque(key) else key)
        for key, description in zip(keys, descriptions, strict=True)
    }
    text = spaced(" ".join((instructions, *descriptions)))
    return any(phrase in text for phrase in _IN_TEXT) or any(
        name in _WHOLE_KEY
        or name.startswith(_NEGATING_START)
        or name.endswith((" değil ", " yok "))
        or any(phrase in name for phrase in _IN_KEY)
        or any(f" {prefix}{name[1:]}" in names for prefix in _NEGATING_PREFIXES)
        for name in names
    )
