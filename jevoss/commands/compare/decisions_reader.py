"""Reading a decisions file, as JevOss 0.1 and `--out x.jsonl` write it: one line a decision."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from jevoss.analysis.table import NONE, AnswersBuilder, Decisions, Table, Traffic
from jevoss.backends.base import Failure
from jevoss.data.cells import CACHE_SIZE, Row, as_text, read_tags
from jevoss.data.formats import json_table
from jevoss.data.items import MAX_WEIGHT, About, Gold, Item
from jevoss.data.labels import check_total
from jevoss.data.table import HeaderNames
from jevoss.errors import InputError, brief, suggest
from jevoss.protocol import MAX_OPTIONS, NOUL_LABELS, Answer, Kind, Question, answer_from, labels
from jevoss.results.run_parts import Error
from jevoss.runs.records import Header
from jevoss.target import Target

_Label = str | int | bool
_Shares = list[Annotated[float, msgspec.Meta(ge=0, le=1.000001)]]
_NOUL_WORDS = {"no": "no", "false": "no", "yes": "yes", "true": "yes"}
_NO_ANSWER = Failure("unanswered", Error.NOT_IN_FILE.value)


class _Line(msgspec.Struct):
    item: str | float | int
    field: Annotated[str, msgspec.Meta(min_length=1)]
    kind: Kind
    values: Annotated[list[_Label], msgspec.Meta(min_length=1, max_length=MAX_OPTIONS)]
    probs: _Shares | None
    gold: _Label | None
    gold_dist: _Shares | None = None
    answer: _Label | msgspec.UnsetType | None = msgspec.UNSET
    lang: str | None = None
    tags: Any = None
    group: Any = None
    weight: Annotated[float, msgspec.Meta(gt=0, le=MAX_WEIGHT)] = 1.0


def read_decisions(path: Path, encoding: str | None = None) -> tuple[Table, Header]:
    """The file's answers, and a header that stands in for a run's. The items have no states and no wording."""
    items: dict[str, Item] = {}
    answers: dict[tuple[str, str], Answer | None] = {}
    table = json_table(path, encoding, HeaderNames(["item", "kind", "state", "text"]))
    for place, row in table.rows():
        try:
            line = _checked(row)
            name = as_text(line.item, '"item"')
            if (name, line.field) in answers:
                raise InputError(f'an earlier line already answers "{brief(line.field)}" for "{brief(name)}"')
            group = as_text(line.group, '"group"') or None
            item = items.setdefault(name, Item(name, "", {}, {}, line.lang, read_tags(line.tags), group=group))
            item.questions[line.field], gold, answers[name, line.field] = _decision(line)
        except InputError as error:
            raise InputError(f"{path}, {table.notes.unit} {place}: {error}") from None
        if gold:
            item.gold[line.field] = gold
    if not items:
        raise InputError(f"{path} holds no decisions")
    header = Header(
        status="complete",
        created="",
        target=Target(name=path.stem, backend="decisions file", model=path.stem),
        suite=About(path.name, len(items), labels_by="those in the file"),
        planned=len(items),
    )
    return _table(list(items.values()), answers), header


def _checked(row: Row) -> _Line:
    if "values" not in row:
        raise InputError(
            "a decisions file has one decision a line. Give a run's folder, or write --out FILE.jsonl. "
            "To compare targets on a file of items, use --suite"
        )
    try:
        return msgspec.convert(row, _Line, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"not a decision: {brief(error, 200)}") from None


def _decision(line: _Line) -> tuple[Question, Gold | None, Answer | None]:
    names = tuple(_text(value, line.kind) for value in line.values)
    question, gold = _question(line.kind, names), None
    if line.gold is not None:
        dist = None if line.gold_dist is None else _shares(line.gold_dist, names, "gold_dist")
        gold = Gold(_label(line.gold, line, names), dist, line.weight)
    chosen = None if line.answer in (None, msgspec.UNSET) else _label(line.answer, line, names)
    if line.answer is None or line.probs is None:
        return question, gold, None if chosen is None else Answer(chosen)
    shares, options = _shares(line.probs, names, "probs"), labels(question)
    implied = answer_from(question, options, [shares[option] for option in options])
    chosen = chosen or implied.label
    return question, gold, Answer(chosen, implied.probs, round(shares[chosen], 9))


def _label(value: Any, line: _Line, names: tuple[str, ...]) -> str:
    """One of the values, or its index unless they are numbers themselves."""
    if type(value) is int and int not in map(type, line.values) and 0 <= value < len(names):
        return names[value]
    text = _text(value, line.kind)
    if text not in names:
        raise InputError(f'"{brief(value)}" is not one of "values".{suggest(text, names)}')
    return text


def _text(value: _Label, kind: Kind) -> str:
    return _NOUL_WORDS.get(str(value).lower(), str(value)) if kind == "noul" else str(value)


@lru_cache(CACHE_SIZE)
def _question(kind: Kind, names: tuple[str, ...]) -> Question:
    if len(set(names)) < len(names):
        raise InputError(f'"values" has a label twice: {brief(", ".join(names))}')
    if kind == "noul" and set(names) == set(NOUL_LABELS):
        return {"type": "noul"}
    if kind == "score" and set(names) == set(map(str, range(len(names)))):
        return {"type": "score", "criteria": sorted(names, key=int)}
    if kind == "noul" and not set(names) > set(NOUL_LABELS):
        raise InputError(f'the "values" of a noul are "no" and "yes", not {brief(", ".join(names))}')
    # Also a noul or score with a further label, such as `unknown`.
    return {"type": "choice", "criteria": dict.fromkeys(names)}


def _shares(numbers: list[float], names: tuple[str, ...], what: str) -> dict[str, float]:
    if len(numbers) != len(names):
        raise InputError(f'"{what}" has {len(numbers)} numbers for {len(names)} values')
    check_total(numbers, what)
    return dict(zip(names, numbers, strict=True))


def _table(items: list[Item], answers: dict[tuple[str, str], Answer | None]) -> Table:
    decisions, rows = Decisions(items), AnswersBuilder()
    traffic = Traffic(np.full(len(items), np.nan), np.full(len(items), np.nan), requests=len(items))
    for first, layout, item in zip(decisions.first, decisions.layouts, items, strict=True):
        failed = 0
        for name, (offset, _, options) in layout.items():
            if (answer := answers[item.id, name]) is None:
                rows.add(first + offset, NONE, None, None, False)
                failed += 1
            else:
                rows.add(first + offset, options.index(answer.label), answer.probs, answer.stated, False)
        if failed == len(layout):
            traffic.failures[_NO_ANSWER] += 1
        elif failed:
            traffic.refusals[_NO_ANSWER.message] += failed
    return Table(decisions, rows.answers(decisions), traffic)
