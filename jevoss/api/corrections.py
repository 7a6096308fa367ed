"""Labels that a recheck changed, kept in the working folder so that every later run of the same data uses them.

The file is part of the stored format. It holds no text: a case is known by a digest of its state.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from jevoss.errors import InputError
from jevoss.items import Item, Suite
from jevoss.protocol import labels
from jevoss.runs.command import short_path
from jevoss.runs.log import Run, is_run
from jevoss.suites.catalog import builtin_manifests

FILE = Path("jevoss-labels.json")


class Correction(msgspec.Struct, frozen=True):
    data: str
    case: str
    question: str
    was: str
    """The label in the data. A row that no longer has it is left as it is."""
    label: str


class Change(NamedTuple):
    item: Item
    """With the label that it had."""
    question: str
    label: str


def with_corrections(suite: Suite) -> Suite:
    """The sample was drawn by the data's own labels, so a recheck never changes which items `--skip` leaves out."""
    if suite.source is None or not (saved := _read()):
        return suite
    data = _name(suite.source.name)
    if not (ours := {(each.case, each.question, each.was): each.label for each in saved if each.data == data}):
        return suite
    items, extra = ([_corrected(item, ours) for item in part] for part in (suite.items, suite.extra_items))
    changed = sum(new is not old for new, old in zip(items, suite.items, strict=True))
    note = [f"{FILE} corrects the labels of {changed:,} of these items. To undo that, delete it."] * bool(changed)
    about = replace(suite.about, warnings=(*suite.about.warnings, *note))
    return replace(suite, about=about, items=items, extra_items=extra)


def data_behind(name: str) -> str | None:
    """The file or built-in suite that `name` is, or that a saved run's items came from. None for a log."""
    seen = set()
    while name not in seen and name not in builtin_manifests() and is_run(Path(name)):
        seen.add(name)
        if (header := Run(name).header).log or header.source is None:
            return None
        name = header.source.name
    return name


def remember(source: str, changes: Iterable[Change]) -> None:
    from jevoss.reports import files

    saved = {(each.data, each.case, each.question, each.was): each.label for each in _read()}
    for item, question, label in changes:
        gold = item.gold[question]
        saved[_name(source), _digest(item), question, gold.earlier or gold.label] = label
    kept = [Correction(*key, label) for key, label in sorted(saved.items()) if label != key[-1]]
    files.write(FILE, [msgspec.json.format(msgspec.json.encode(kept).decode()), "\n"])


def _corrected(item: Item, corrections: dict[tuple[str, str, str], str]) -> Item:
    case = _digest(item)
    changed = {
        name: replace(gold, label=label, dist=None, earlier=gold.earlier or gold.label)
        for name, gold in item.gold.items()
        if (label := corrections.get((case, name, gold.label))) and label in labels(item.questions[name], item.abstain)
    }
    return replace(item, gold=item.gold | changed) if changed else item


def _name(source: str) -> str:
    """The same in every clone of the folder."""
    return Path(short_path(source)).as_posix()


def _digest(item: Item) -> str:
    return hashlib.sha256(msgspec.json.encode(item.state or item.id, order="sorted")).hexdigest()[:16]


def _read() -> list[Correction]:
    try:
        return msgspec.json.decode(FILE.read_bytes(), type=list[Correction]) if FILE.is_file() else []
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{FILE} cannot be read: {error}") from None
