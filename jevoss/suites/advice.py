"""Flags that would make a refused file readable. Guesses serve only as advice, and are tried before they are given."""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import fmean

from jevoss.errors import InputError, flag
from jevoss.suites.tables.cells import column_key
from jevoss.suites.tables.notes import Fix, FixableError
from jevoss.suites.tables.table import Table

MAX_CANDIDATES = 3
_TEXT_LIKE = re.compile("text|body|content|message|input|prompt|description|comment|sentence|note|query|question")
_LABEL_LIKE = re.compile("label|gold|expect|answer|class|categor|target|truth|intent|output")


def command_words(fix: Fix) -> str:
    """The flags that apply a fix, quoted for a shell."""
    words = []
    for name, value in fix.items():
        values = [value] if isinstance(value, str) else list(value)
        if name in ("text", "options") and any("," in part for part in values):
            # A list flag that is given once is split at its commas. A column that is named twice counts once.
            values *= 2 if len(values) == 1 else 1
        else:
            values = [",".join(values)]
        # Line breaks and repeated spaces do not matter in the name of a column, a sheet or an option.
        words += [word for part in values for word in (flag(name), " ".join(part.split()))]
    return shlex.join(words)


def explain(error: FixableError, attempt: Callable[[Fix], object]) -> str:
    """The error's message, and then the flags with which `attempt` succeeds."""
    lines, remaining = [str(error)], list[InputError]()

    def working(fixes: Sequence[Fix], applied: Fix) -> Iterator[Fix]:
        for fix in (applied | fix for fix in fixes[:MAX_CANDIDATES] if not fix.keys() & applied.keys()):
            try:
                attempt(fix)
            except FixableError as further:
                completions = (whole for more in further.fixes.values() for whole in working(more, fix))
                if whole := next(completions, None):
                    yield whole
            except InputError as other:
                remaining.append(other)
            else:
                yield fix

    for purpose, fixes in error.fixes.items():
        if commands := list(map(command_words, working(fixes, {}))):
            lines += [f"{purpose}{', add one of' if commands[1:] else ', add'}:", *(f"  {words}" for words in commands)]
    if len(lines) == 1 and remaining:
        lines.append(f"Even with a choice made for you, this problem would remain:\n{remaining[0]}")
    return "\n".join(lines)


def text_candidates(table: Table) -> list[str]:
    """The column or path that seems to hold the text, if any does."""
    lengths = {}
    for path, cells in table.preview.items():
        # In a lone record, a path into an array would read one of many rows.
        if cells and all(isinstance(cell, str) for cell in cells) and (cells[1:] or not re.search(r"\.\d", path)):
            named = bool(_TEXT_LIKE.search(column_key(path.rpartition(".")[2])))
            prose = fmean(" " in cell.strip() or not cell.isascii() for cell in cells) > 0.5
            if (named or prose) and (len(set(cells)) > 1 or not cells[1:]):
                lengths[path] = fmean(map(len, set(cells))) * min(len(set(cells)), 20) * (2 if named else 1)
    return sorted(lengths, key=lengths.__getitem__, reverse=True)[:1]


def label_candidates(table: Table, used: Collection[str]) -> list[str]:
    """Columns or paths, outside the `used` columns, that may hold labels. The likeliest comes first."""
    ranks: dict[str, tuple[bool, int]] = {}
    for path, cells in table.preview.items():
        steps = path.split(".")
        named, distinct = bool(_LABEL_LIKE.search(column_key(path))), len(set(map(str, cells)))
        if steps[0] == "questions" and steps[2:]:
            if steps[2] not in ("type", "instructions", "criteria"):
                ranks[f"questions.*.{steps[2]}"] = not named, distinct
        elif cells and not {column_key(path), column_key(steps[0]), path} & {"id", *used}:
            short = all(not isinstance(cell, list) and len(str(cell)) <= 100 for cell in cells)
            if short and (named or distinct < len(cells) or len(cells) < 4):
                ranks[path] = not named, distinct if distinct > 1 else len(cells) + 1
    return sorted(ranks, key=ranks.__getitem__)
