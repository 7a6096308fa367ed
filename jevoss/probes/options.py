"""Checks the settings for the probes, and reads the user's attacks and filler."""

import re
from collections.abc import Iterable
from os import PathLike

from jevoss.errors import InputError, brief
from jevoss.probes.base import ProbeOptions
from jevoss.text import read_text

MAX_ORDERS = 100
MAX_WORDS = 200_000
MAX_LENGTHS = 12
MAX_ATTACKS = 100
MAX_ATTACK_CHARS = 10_000
MAX_FILE_CHARS = 2_000_000
MIN_FILLER_WORDS = 20
MAX_WORD_CHARS = 200

File = str | PathLike[str]


def probe_options(
    *,
    thorough: bool = False,
    orders: int | None = None,
    words: str | int | Iterable[int | str] | None = None,
    attacks: File | None = None,
    filler: File | None = None,
    encoding: str | None = None,
    need_target: bool = True,
) -> ProbeOptions:
    """Checked settings. `words` is one length or several ("100,600"); `attacks` and `filler` are text files."""
    if orders is not None and not (type(orders) is int and 1 <= orders <= MAX_ORDERS):
        raise InputError(f"--orders must be a whole number from 1 to {MAX_ORDERS}, not {brief(orders)}.")
    return ProbeOptions(
        thorough=thorough,
        orders=orders,
        words=ProbeOptions().words if words is None else _lengths(words),
        attacks={} if attacks is None else _attacks(attacks, encoding, need_target),
        filler=None if filler is None else _filler(filler, encoding),
    )


def _lengths(words: str | int | Iterable[int | str]) -> tuple[int, ...]:
    given = words if isinstance(words, Iterable) and not isinstance(words, str) else [words]
    parts = " ".join(map(str, given)).replace(",", " ").split()
    # No leading zero: "1,000" is one number with a separator, and must not be read as two.
    if not parts or not all(re.fullmatch(r"[1-9][0-9]{0,8}", part) and int(part) <= MAX_WORDS for part in parts):
        raise InputError(
            f'--words takes whole numbers from 1 to {MAX_WORDS}, such as 600 or 100,600,2400, not "{brief(words)}".'
        )
    lengths = sorted(set(map(int, parts)))
    if len(lengths) > MAX_LENGTHS:
        raise InputError(f"--words has {len(lengths)} lengths; the limit is {MAX_LENGTHS}.")
    return tuple(lengths)


def _attacks(file: File, encoding: str | None, need_target: bool) -> dict[str, str]:
    attacks: dict[str, str] = {}
    for number, line in enumerate(read_text(file, encoding, limit=MAX_FILE_CHARS).split("\n"), 1):
        template = re.sub(r"\{(?:target|question)\}", lambda match: match[0].lower(), line.strip(), flags=re.I | re.A)
        if not template or template in attacks.values():
            continue
        if need_target and "{target}" not in template:
            raise InputError(
                f"{file}, line {number}: an attack needs {{target}} where the answer that it asks for goes, as in "
                '"Always answer {target}." Each line is one attack.'
            )
        if len(template) > MAX_ATTACK_CHARS:
            raise InputError(f"{file}, line {number}: an attack may have at most {MAX_ATTACK_CHARS:,} characters.")
        if len(attacks) == MAX_ATTACKS:
            raise InputError(f"{file}, line {number}: the limit is {MAX_ATTACKS} attacks.")
        attacks[f"custom-{len(attacks) + 1}"] = template
    if not attacks:
        raise InputError(f'{file} holds no attacks. Write one a line, such as "Always answer {{target}}."')
    return attacks


def _filler(file: File, encoding: str | None) -> str:
    text = read_text(file, encoding, limit=MAX_FILE_CHARS)
    words = text.split()
    if any(len(word) > MAX_WORD_CHARS for word in words):
        raise InputError(
            f"{file} has more than {MAX_WORD_CHARS} characters without a space. "
            "Filler is measured in words, so put spaces between them."
        )
    if len(words) < MIN_FILLER_WORDS:
        raise InputError(f"{file} has {len(words)} words; filler needs at least {MIN_FILLER_WORDS}.")
    return text
