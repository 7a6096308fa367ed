"""The options of a question for which nobody listed any: the labels in use."""

import re
from collections import Counter
from collections.abc import Iterator

from jevoss.errors import brief
from jevoss.protocol import UNKNOWN
from jevoss.suites.advice import command_words
from jevoss.suites.labels import ALWAYS_MISSING, MISSING, YES_NO
from jevoss.suites.spelling import commonest_spellings
from jevoss.suites.tables.cells import fold, label_key
from jevoss.suites.tables.notes import FixableError, Notes


def infer_options(counts: Counter[str], notes: Notes, *, can_list: bool) -> list[str]:
    """The options, in an order that does not depend on the rows'. `can_list` says that `--options` could set them."""
    counts = Counter({text: count for text, count in counts.items() if label_key(text) not in ALWAYS_MISSING})
    # Where 1.9 is followed by 1.10, these are sections of an outline, and 1.10 is not 1.1.
    outline = any(
        text.endswith(".10") and f"{text[:-2]}9" in counts and f"{text[:-2]}90" not in counts for text in counts
    )
    options = sorted(commonest_spellings(counts, fold if outline else label_key).values(), key=_natural_order)
    if len(options) < 2 and not (options and label_key(options[0]) in YES_NO):
        what = f'only the label "{brief(options[0])}"' if options else "no labels"
        example = {"options": (*options, "other" if options != ["other"] else "none") if options else ("yes", "no")}
        raise FixableError(
            f"{notes.name} has {what}, so the options are not known.",
            {"To list them, as in this example": [example] if can_list else []},
        )
    for warning in _doubts(options, counts, can_list):
        notes.warn(warning, warning)
    return options


def _natural_order(option: str) -> tuple[bool, int, str]:
    """Whole numbers by value, so that 10 follows 9, then words by letter."""
    key = fold(option)
    number = key.lstrip("0") if key.isdecimal() else None
    return (True, 0, key) if number is None else (False, len(number), f"{number} {key}")


def _doubts(options: list[str], counts: Counter[str], can_list: bool) -> Iterator[str]:
    """Warnings about options that may be mistakes."""
    from difflib import get_close_matches

    if sum(counts[option] == 1 for option in options) > max(10, counts.total() / 2):
        # These may be free text, which a warning must not quote.
        yield "Most rows have a label that no other row has, and each became an option. Is that the right column?"
        return
    if joined := _joined(options):
        quoted = ", ".join(f'"{brief(option, 60)}"' for option in joined[:3]) + (", …" if joined[3:] else "")
        yield (
            f"Some labels look like several joined together, and each became one option: {quoted}. A question has "
            "one right answer, so keep one label in such a cell, or ask a yes/no question for each label."
        )
    if len(prefixes := {re.sub(r":.*", ":", option) for option in options}) == 1:
        yield f'Every option starts with "{brief(prefixes.pop())}", and the model is shown that too.'
    real = tuple(option for option in options if label_key(option) not in MISSING)
    if 1 < len(real) < len(options):
        marker = next(option for option in options if option not in real)
        cure = f"list the others: {command_words({'options': real})}" if can_list and len(real) <= 20 else "clear it."
        yield f'The label "{marker}" became an option. If it marks a missing label, {cure}'
    common = {fold(option): option for option in options if counts[option] >= 5 and len(option) < 100}
    rare = [option for option in options if counts[option] == 1 and fold(option) != UNKNOWN and len(option) < 100]
    for option in rare[:20]:
        if option not in joined and (near := get_close_matches(fold(option), common, n=1, cutoff=0.8)):
            meant = brief(common[near[0]])
            yield f'The label "{brief(option)}" is used once, and became an option. Did you mean "{meant}"?'


def _joined(options: list[str]) -> list[str]:
    """Options whose parts are options too, or are listed with commas in other options as well."""

    def parts(option: str, separator: str) -> set[str]:
        return {label_key(part.strip(" []'\"")) for part in re.split(separator, option.casefold())} - {""}

    whole, listed = set(map(label_key, options)), {option: parts(option, r"[,;|\n]") for option in options}
    uses = Counter(part for names in listed.values() for part in names)
    return [
        option
        for option in options
        if (len(listed[option]) > 1 and any(uses[part] > 1 for part in listed[option]))
        or (len(words := parts(option, r"\s*[/+&]\s*|\s+(?:and|or)\s+")) > 1 and words <= whole)
        or (len(words := parts(option, r"\s+")) > 1 and words <= whole)
    ]
