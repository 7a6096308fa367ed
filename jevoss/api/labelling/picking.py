"""From saved runs to a sheet of cases to label."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jevoss.analysis.labelling.picking import pick_sample, pick_suspects
from jevoss.analysis.table import NONE, Answers
from jevoss.api.labelling.books import Book, translated
from jevoss.api.outputs import SHEET, writing
from jevoss.api.report import Report
from jevoss.errors import InputError
from jevoss.items import Item
from jevoss.protocol import labels
from jevoss.reports.sheet import MOST_CHARACTERS, write_sheet
from jevoss.results.labels import LabelResult, LabelWarning, PickedCase
from jevoss.results.messages import Message
from jevoss.runs.command import shell_line
from jevoss.runs.labels import Round
from jevoss.settings import Settings
from jevoss.stats.arrays import Ints
from jevoss.suites.sheet import cell_text

DEFAULT_COUNT = 100
SHEET_FORMATS = (".csv", ".xlsx")
# The report lists the options of so many questions.
_MOST_QUESTIONS = 8


def pick(books: Sequence[Book], sheet: Path, settings: Settings) -> Report:
    if sheet.suffix.lower() not in SHEET_FORMATS:
        raise InputError(f"Cannot tell the format of {sheet}. End the sheet's name with .csv or .xlsx.")
    (book, *others), wanted, runs = books, settings.count or DEFAULT_COUNT, _shared_answers(books)
    answers, paths = runs[0], [str(each.run.path) for each in books]
    differ = answers.label_texts(answers.label) != runs[1].label_texts(runs[1].label) if others else None
    if settings.suspects:
        checked = [row for each in book.rounds if each.kind == "suspects" for row in each.answered]
        eligible = answers.labelled & ~np.isin(answers.decision, checked)
        rows, chances = pick_suspects(runs, eligible, wanted, settings.seed), None
        new = Round(uuid.uuid4().hex, "suspects", answers.decision[rows].tolist())
    else:
        eligible = ~np.any([each.labelled for each in runs], axis=0)
        rng = np.random.default_rng([settings.seed, len(book.rounds)])
        rows, chances, strata = pick_sample(answers, eligible, wanted, rng, differ, settings.show_answers)
        chance, stratum = (np.bincount(answers.decision, column) for column in (chances.round(9), strata))
        picked = answers.decision[rows].tolist()
        new = Round(uuid.uuid4().hex, "sample", picked, [], chance.tolist(), stratum.astype(int).tolist())
    if not len(rows):
        raise InputError(_nothing_to_pick(paths, answers, settings.suspects))
    cases = [(answers.item_at(row), answers.question_at(row).name) for row in rows.tolist()]
    options = [_shown_options(item, name) for item, name in cases]
    by_question = {
        name: {tuple(its) for (_, other), its in zip(cases, options, strict=True) if other == name}
        for name in dict.fromkeys(name for _, name in cases)
    }
    in_rows = len(by_question) > _MOST_QUESTIONS or any(len(its) > 1 for its in by_question.values())
    lines = _lines(runs, rows, settings, in_rows)
    out = {row for each in book.rounds if each.kind == new.kind and not each.answered for row in each.picked}
    repeated = 0 if sheet.exists() else len(out.intersection(new.picked))
    with writing(sheet, SHEET) as draft:
        # The chances are saved first, since labels for a sheet without them could not be weighted.
        for each in books:
            each.rounds.append(new if each is book else translated(new, each.rows_in(book)))
            each.save({})
        write_sheet(draft, sheet.suffix, lines, options)
    why = Message(LabelWarning.ALL_CHECKED if settings.suspects else LabelWarning.ALL_PICKED)
    textless = sum(not line["text"] for line in lines)
    warnings = [Message(LabelWarning.FEWER, picked=len(rows), wanted=wanted, why=why)] * (len(rows) < wanted)
    warnings += [Message(LabelWarning.SHEET_OUT, repeated=repeated)] * bool(repeated)
    warnings += [Message(LabelWarning.NO_TEXT, cases=textless)] * bool(textless)
    warnings += [Message(LabelWarning.ANSWERS_SHOWN)] * settings.show_answers
    return Report(
        LabelResult(
            runs=paths,
            method="suspects" if settings.suspects else "disagreements" if others else "sample",
            sheet=str(sheet),
            candidates=int(eligible.sum()),
            disagreements=None if differ is None else int(differ[rows].sum()),
            picked=[
                PickedCase(item.id, name, None if chances is None else round(float(chances[row]), 9))
                for row, (item, name) in zip(rows.tolist(), cases, strict=True)
            ],
            options={name: list(next(iter(its))) for name, its in by_question.items() if not in_rows},
            warnings=warnings,
            command=shell_line("jevoss", "label", *paths, "--from", sheet),
        )
    )


def _shared_answers(books: Sequence[Book]) -> list[Answers]:
    """Each run's answers to the decisions that all were asked, row for row."""
    first = books[0].table.baseline
    if len(books) == 1:
        return [first]
    rows, second = books[0].rows_in(books[1])[first.decision], books[1].table.baseline
    shared = np.isin(rows, second.decision)
    return [first[shared], second.at(rows[shared])]


def _nothing_to_pick(paths: Sequence[str], answers: Answers, suspects: bool) -> str:
    if not len(answers):
        return f"No case in {' and '.join(paths)} was asked, so there is nothing to label."
    if not suspects:
        command = shell_line("jevoss", "label", *paths, "--suspects")
        return f"Every case has a label already. To check those that are most likely wrong: {command}"
    if answers.labelled.any():
        return "No label is left to check: each was checked before, or its case has no answer."
    return f"There are no labels to check yet. To pick cases to label: {shell_line('jevoss', 'label', *paths)}"


def _shown_options(item: Item, name: str) -> list[str]:
    """A score's levels go by their own text, since people do not count from 0."""
    question = item.questions[name]
    options = list(labels(question, item.abstain))
    levels = question["criteria"] if question["type"] == "score" else []
    if levels and all(isinstance(level, str) for level in levels) and len(set(levels)) == len(levels):
        options[: len(levels)] = levels
    return options


def _lines(runs: Sequence[Answers], rows: Ints, settings: Settings, with_options: bool) -> list[dict[str, str]]:
    """`with_options`, each row lists its own options."""
    answers, lines, wordings = runs[0], [], dict[str, set[str]]()
    for row in rows.tolist():
        item, name = answers.item_at(row), answers.question_at(row).name
        text = "" if settings.no_text else cell_text(item.state)
        shown = dict(zip(answers.question_at(row).labels, _shown_options(item, name), strict=True))
        line = {"id": item.id, "question": name, "text": text, "label": ""}
        line["instructions"] = cell_text(item.questions[name].get("instructions") or "")
        wordings.setdefault(name, set()).add(line["instructions"])
        if with_options:
            line["options"] = " | ".join(shown.values())
        if settings.show_answers:
            line["answer"] = " | ".join(shown.get(x.label_text(row, x.label[row]) or "", "") for x in runs)
        if settings.show_answers and answers.gold[row] != NONE:
            line["earlier label"] = shown[answers.question_at(row).labels[answers.gold[row]]]
        lines.append(line)
    left_out = "" if any(len(its) > 1 for its in wordings.values()) else "instructions"
    return [{key: _cut(text) for key, text in line.items() if key != left_out} for line in lines]


def _cut(text: str) -> str:
    # Excel counts some characters twice, and a CSV may add an apostrophe.
    most = MOST_CHARACTERS // 2 - 10
    return text if len(text) <= most else f"{text[:most]} [cut]"
