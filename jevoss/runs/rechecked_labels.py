"""Labels that a recheck changed, kept in a file so that every later run of the same data uses them.

The file is part of the stored format. It holds no text: a case is known by a digest of its state.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from jevoss.atomic import write_whole
from jevoss.data.items import Item, Source, Suite
from jevoss.data.text import read_stored
from jevoss.errors import RunError
from jevoss.protocol import Question, labels
from jevoss.runs.labels import rechecked
from jevoss.runs.log import Run, saved_run

CORRECTED_LABELS = "jevoss-labels.json"
FILE = Path(CORRECTED_LABELS)
# A sample that should hold this many corrected cases is unlikely to hold none.
_EXPECTED = 5


class Correction(msgspec.Struct, frozen=True, order=True, omit_defaults=True):
    data: str
    case: str
    question: str
    was: str
    """The label in the data. A row that no longer has it is left as it is."""
    label: str
    column: str = ""
    """What `--label` named. Two columns of yes and no would otherwise share their corrections."""
    wording: str = ""
    """A digest of the question, if each item has its own. One passage may then be asked several."""


class Change(NamedTuple):
    item: Item
    """With the label that it had."""
    question: str
    label: str


def with_corrections(suite: Suite) -> Suite:
    """The sample was drawn by the data's own labels, so a recheck never changes which items `--skip` leaves out."""
    if suite.source is None:
        return suite
    file, data, column = _place(suite.source)
    ours = {_key(each): each.label for each in _read(file) if (each.data, each.column) == (data, column)}
    if not ours:
        return suite
    items, extra = ([_corrected(item, ours) for item in part] for part in (suite.items, suite.extra_items))
    notes = list(suite.about.warnings)
    if changed := sum(new != old for new, old in zip(items, suite.items, strict=True)):
        notes.append(f"{file} corrects the labels of {changed:,} of these items. To undo that, delete it.")
    elif len(items) == suite.about.size or len(ours) * len(items) >= _EXPECTED * suite.about.size:
        cases = {(_case(item), name) for item in items for name in item.questions}
        if cases.isdisjoint(key[:2] for key in ours):
            notes.append(
                f"{file} has corrected labels for this data, but none of them fits these items. "
                "They need the same --text columns and question ids as the run that was rechecked."
            )
    return replace(suite, about=replace(suite.about, warnings=tuple(notes)), items=items, extra_items=extra)


def source_behind(run: Run) -> Source | None:
    """The file or built-in suite that a saved run's items came from. None for a log, or for data in memory."""
    seen = set()
    while (source := run.header.source) and not run.header.log and source.name not in seen:
        seen.add(source.name)
        if (earlier := saved_run(source.name)) is None:
            return source
        run = earlier
    return None


def data_behind(suite: object) -> object:
    """The suite itself, or for a saved run, the name of its data."""
    if (run := saved_run(suite)) is None:
        return suite
    return source.name if (source := source_behind(run)) else None


def remember(source: Source, items: Sequence[Item], changes: Iterable[Change]) -> Path:
    """Add to the file, and return it. `items` are all those of the run."""
    from filelock import SoftFileLock, Timeout

    file, data, column = _place(source)
    wordings = {(name, _wording(asked)) for item in items for name, asked in item.questions.items()}
    counts, new = Counter(name for name, _ in wordings), []
    for item, question, label in changes:
        gold, wording = item.gold[question], _wording(item.questions[question]) if counts[question] > 1 else ""
        new.append(Correction(data, _case(item), question, gold.earlier or gold.label, label, column, wording))
    # Two runs may be rechecked at once. This kind of lock leaves nothing in the user's project.
    lock = file.with_name(f".{file.name}.lock")
    try:
        with SoftFileLock(lock, timeout=10):
            latest = {replace(each, label=""): each for each in _read(file) + new}
            kept = sorted(each for each in latest.values() if each.label != each.was)
            write_whole(file, [msgspec.json.format(msgspec.json.encode(kept).decode()), "\n"])
    except Timeout:
        raise RunError(f"Another process is writing {file}. If there is none, delete {lock}.") from None
    except OSError as error:
        raise RunError(f"Cannot write {file}: {error.strerror}.") from None
    return file


def _corrected(item: Item, corrections: dict[tuple[str, ...], str]) -> Item:
    case, changed = _case(item), {}
    for name, gold in item.gold.items():
        question, key = item.questions[name], (case, name, gold.label)
        label = corrections.get((*key, _wording(question))) or corrections.get((*key, ""))
        if label in labels(question, item.abstain):
            changed[name] = rechecked(gold, label)
    return replace(item, gold=item.gold | changed) if changed else item


def _key(correction: Correction) -> tuple[str, ...]:
    return correction.case, correction.question, correction.was, correction.wording


def _place(source: Source) -> tuple[Path, str, str]:
    """The file of corrections for this data, and the data's name and label column in it."""
    file, column = _find(source.name), (source.label or "").casefold()
    # The column that is read when none is named is stored as empty.
    return file, _name(source.name, file), "" if column == "label" else column


def _find(source: str) -> Path:
    """The file that knows this data, in the working folder or above the data. Else that of the working folder."""
    for file in (FILE, *(folder / FILE for folder in Path(source).parents)):
        if _name(source, file) in {each.data for each in _read(file)}:
            return Path(os.path.relpath(file)) if file.drive in ("", Path.cwd().drive) else file
    return FILE


def _name(source: str, file: Path) -> str:
    """The same in every clone of the file's folder."""
    path, folder = Path(source), file.parent.resolve()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _case(item: Item) -> str:
    return _digest(item.state or item.id)


def _wording(question: Question) -> str:
    return _digest(question.get("instructions"))


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]


def _read(file: Path) -> list[Correction]:
    return read_stored(file, list[Correction], "Repair it, or delete it to lose its labels.")
