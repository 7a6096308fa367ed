"""Reading a decisions file, as JevOss 0.1 and `--out x.jsonl` write it: one line a decision."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from jevoss.analysis.table import NONE, AnswersBuilder, Decisions, Table, Traffic
from jevoss.backends.calls import Failure
from jevoss.errors import InputError, brief, suggest
from jevoss.items import MAX_WEIGHT, About, Gold, Item
from jevoss.protocol import KINDS, MAX_OPTIONS, NOUL_LABELS, Answer, Kind, Question, answer_from, labels
from jevoss.results.run import Error
from jevoss.runs.records import Header
from jevoss.target import Target
from jevoss.text import parse_json, read_lines

_Label = str | int | bool
_Shares = list[Annotated[float, msgspec.Meta(ge=0, le=1.000001)]]
_NOUL_WORDS = {"no": "no", "false": "no", "yes": "yes", "true": "yes"}
_NO_ANSWER = Failure("unanswered", Error.NOT_IN_FILE.value)


class _Line(msgspec.Struct):
    item: str | int
    field: Annotated[str, msgspec.Meta(min_length=1)]
    kind: Kind
    values: Annotated[list[_Label], msgspec.Meta(min_length=1, max_length=MAX_OPTIONS)]
    probs: _Shares | None
    gold: _Label | None
    gold_dist: _Shares | None = None
    answer: _Label | msgspec.UnsetType | None = msgspec.UNSET
    lang: str | None = None
    tags: tuple[str, ...] | None = None
    group: str | int | None = None
    weight: Annotated[float, msgspec.Meta(gt=0, le=MAX_WEIGHT)] = 1.0


class _Decision(NamedTuple):
    number: int
    question: Question
    gold: Gold | None
    answer: Answer | None


def read_decisions(path: Path, encoding: str | None = None) -> tuple[Table, Header]:
    """The file's answers, and a header that stands in for a run's. The items have no states and no wording."""
    by_item: dict[str, dict[str, _Decision]] = {}
    traits: dict[str, _Line] = {}
    questions: dict[tuple[Kind, tuple[str, ...]], Question] = {}
    for number, text in enumerate(read_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            line = _checked(text)
            decision = _decision(number, line, questions)
            if (first := by_item.setdefault(str(line.item), {}).setdefault(line.field, decision)) is not decision:
                raise InputError(f'line {first.number} already answers "{brief(line.field)}" for "{brief(line.item)}"')
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        traits.setdefault(str(line.item), line)
    if not by_item:
        raise InputError(f"{path} holds no decisions")
    items = []
    for name, lines in by_item.items():
        gold = {field: decision.gold for field, decision in lines.items() if decision.gold}
        asked, line = {field: decision.question for field, decision in lines.items()}, traits[name]
        group = None if line.group is None else str(line.group)
        items.append(Item(name, "", asked, gold, line.lang, line.tags or (), group=group))
    header = Header(
        status="complete",
        created="",
        target=Target(name=path.stem, backend="decisions file", model=path.stem),
        suite=About(path.name, len(items), labels_by="those in the file"),
        planned=len(items),
    )
    return _table(items, list(by_item.values())), header


def _checked(text: str) -> _Line:
    # A lone bracket opens a whole document, such as a JSON report, which has no single answers to pair.
    if text.strip() in ("{", "[") or not isinstance(record := parse_json(text), dict):
        raise InputError("a decisions file has one JSON object a line. Give a run's folder, or write --out FILE.jsonl")
    record = {key.strip().lower(): value for key, value in record.items()}
    if "values" not in record and record.keys() & {"state", "text", "questions"}:
        raise InputError("this is an item, not a decision. To compare targets on these items, use --suite")
    if isinstance(kind := record.get("kind"), str):
        record["kind"] = kind.strip().lower()
        if record["kind"] not in KINDS:
            raise InputError(f'"kind" is "{brief(kind, 40)}"; use choice, score or noul')
    try:
        return msgspec.convert(record, _Line, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"not a decision: {brief(error, 200)}") from None


def _decision(number: int, line: _Line, questions: dict[tuple[Kind, tuple[str, ...]], Question]) -> _Decision:
    names = tuple(_text(value, line.kind) for value in line.values)
    if (question := questions.get((line.kind, names))) is None:
        question = questions[line.kind, names] = _question(line.kind, names)
    options = labels(question)

    def label(value: _Label, what: str) -> str:
        if type(value) is int and not any(type(option) is int for option in line.values) and 0 <= value < len(names):
            return names[value]
        if (text := _text(value, line.kind)) not in names:
            raise InputError(f'the {what} "{brief(value)}" is not one of "values".{suggest(text, names)}')
        return text

    gold = None
    if line.gold is not None:
        dist = None if line.gold_dist is None else _shares(line.gold_dist, names, "gold_dist")
        gold = Gold(label(line.gold, "gold"), dist, line.weight)
    if line.answer is None or (line.probs is None and line.answer is msgspec.UNSET):
        return _Decision(number, question, gold, None)
    chosen = None if line.answer is msgspec.UNSET else label(line.answer, "answer")
    if line.probs is None:
        return _Decision(number, question, gold, Answer(str(chosen)))
    shares = _shares(line.probs, names, "probs")
    implied = answer_from(question, options, [shares[option] for option in options])
    chosen = implied.label if chosen is None else chosen
    return _Decision(number, question, gold, Answer(chosen, implied.probs, round(shares[chosen], 9)))


def _text(value: _Label, kind: Kind) -> str:
    return _NOUL_WORDS.get(str(value).lower(), str(value)) if kind == "noul" else str(value)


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
    # Each number may have been rounded to two places.
    if not sum(numbers) or abs(sum(numbers) - 1) > 0.005 * len(numbers) + 0.01:
        raise InputError(f'"{what}" adds up to {sum(numbers):.4g}, not 1')
    return dict(zip(names, numbers, strict=True))


def _table(items: list[Item], by_item: list[dict[str, _Decision]]) -> Table:
    decisions, rows = Decisions(items), AnswersBuilder()
    traffic = Traffic(np.full(len(items), np.nan), np.full(len(items), np.nan), requests=len(items))
    for first, layout, lines in zip(decisions.first, decisions.layouts, by_item, strict=True):
        failed = 0
        for name, (offset, _, options) in layout.items():
            if (answer := lines[name].answer) is None:
                rows.add(first + offset, NONE, None, None, False)
                failed += 1
            else:
                rows.add(first + offset, options.index(answer.label), answer.probs, answer.stated, False)
        if failed == len(lines):
            traffic.failures[_NO_ANSWER] += 1
        elif failed:
            traffic.refusals[_NO_ANSWER.message] += failed
    return Table(decisions, rows.answers(decisions), traffic)
