"""A document's short form in 80 columns. All text goes through `_text`, and is never read as markup."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import IO, assert_never

import rich.table
from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from jevoss.errors import brief
from jevoss.reports.blocks import (
    AnswerList,
    Bars,
    Block,
    Case,
    CaseList,
    Cell,
    Code,
    Column,
    Document,
    Facts,
    Matrix,
    Note,
    Plot,
    Row,
    Sentence,
    Table,
    Tone,
)
from jevoss.reports.edits import describe_edits, one_line
from jevoss.reports.escaping import escaped
from jevoss.results.probe import Finding

_WIDTH = 80
_NAME_WIDTH = 21
_BAR_WIDTH = 30
_MOST_CASES = 3
# A table with more columns than this beside its first is printed in parts.
_MOST_COLUMNS = 5
_STYLES: dict[Tone | None, str] = {None: "", "plain": "", "good": "green", "bad": "red", "unsure": "yellow"}
_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# Up to the next option that is outside quotes.
_OPTION = re.compile(r"""(?:'[^']*'|"[^"]*"|[^ ])(?:'[^']*'|"[^"]*"|[^ ]| (?!--))*""")


class _Code(Text):
    """Never wrapped, so that it can be pasted."""


def show(document: Document, file: IO[str] | None = None) -> None:
    # In a notebook, rich would display the text itself and leave `file` empty.
    console = Console(file=file, force_jupyter=False, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDTH)
    with console.capture() as capture:
        for index, paragraph in enumerate(filter(None, _paragraphs(document.in_form("short")))):
            console.line(index > 0)
            for part in paragraph:
                console.print(part, soft_wrap=isinstance(part, _Code))
    # rich pads lines with spaces.
    console.file.write(re.sub(r" +$", "", capture.get(), flags=re.MULTILINE))
    console.file.flush()


def _paragraphs(document: Document) -> Iterator[Sequence[RenderableType]]:
    """The groups of lines that blank lines separate."""
    yield [_text(document.title, "bold")] if document.title else []
    yield [*map(_sentence, document.warnings)]
    yield [*map(_sentence, document.summary)]
    for section in document.sections:
        paragraph: list[RenderableType] = [_text(section.short_title, "bold")] if section.short_title else []
        for block in section.blocks:
            paragraph += _block(block)
            if isinstance(block, Table):
                yield paragraph
                paragraph = []
        yield paragraph
    notes = [block.text for section in document.sections for block in section.blocks if isinstance(block, Note)]
    yield [_text(" ".join(notes), "dim")] if notes else []
    yield [*map(_sentence, document.gates)]
    if step := document.next_step:
        yield [_sentence(Sentence("Next step:", step.text)), *([_code(step.command)] if step.command else [])]


def _block(block: Block) -> list[RenderableType]:
    match block:
        case Sentence():
            return [_sentence(block)]
        case Code():
            return [_code(line) for line in block.lines]
        case Facts():
            return [_sentence(Sentence(f"{name}:", text)) for name, text in block.pairs]
        case Table():
            return [*_table(block)]
        case CaseList():
            return [part for case in _examples(block.cases) for part in _case(case)]
        case Note() | Plot() | Bars() | Matrix() | AnswerList():
            return []
    assert_never(block)


def _text(text: str, style: str = "") -> Text:
    return Text(escaped(text), style, overflow="fold")


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, 2), expand=False)


def _sentence(sentence: Sentence) -> RenderableType:
    if sentence.minor:
        return _indented(_text(str(sentence), "dim"))
    lead = _text(f"{sentence.lead} " if sentence.lead else "", f"bold {_STYLES[sentence.tone]}")
    return Text.assemble(lead, _text(sentence.text))


def _code(line: str) -> _Code:
    """Broken before options, with backslashes, where it would not fit."""
    lines, line = [""], escaped(line)
    # Windows shells continue a line in other ways, and a backslash may escape a quote.
    for part in [line] if os.name == "nt" or "\\" in line else _OPTION.findall(line):
        if lines[-1] and len(lines[-1]) + len(part) + 7 > _WIDTH:
            lines.append(" ")
        lines[-1] += f" {part}" if lines[-1] else part
    return _Code("  " + " \\\n  ".join(lines), "cyan")


def _table(table: Table) -> Iterator[RenderableType]:
    for start in range(1, max(len(table.columns), 2), _MOST_COLUMNS):
        if start > 1:
            yield ""
        yield _grid(table, [0, *range(start, len(table.columns))[:_MOST_COLUMNS]])
    if table.note:
        yield _text(table.note, "dim")


def _grid(table: Table, indexes: list[int]) -> RenderableType:
    """An interval stands after its number, and other details and bars stand last."""
    rows, nested = table.rows, any(row.minor for row in table.rows)
    columns: list[tuple[Column, Sequence[RenderableType]]] = []
    last = columns.copy()
    for index in indexes:
        column, cells = table.columns[index], [row.cells[index] for row in rows]
        texts = [_cell(cell, column) for cell in cells] if index else [_name(row, nested) for row in rows]
        columns.append((column, texts))
        if column.details is not None and any(cell.detail for cell in cells):
            details = [_text(cell.detail, "" if column.numeric else "dim") for cell in cells]
            (columns if column.numeric else last).append((Column(column.details, column.numeric), details))
    if any(row.text_bar for row in rows):
        block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
        last.append((Column(""), [block * round((row.text_bar or 0) * _BAR_WIDTH) for row in rows]))

    has_header = any(column.heading for column in table.columns)
    grid = rich.table.Table(
        box=_RULE if has_header else None, show_header=has_header, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for column, _ in columns + last:
        grid.add_column(
            _text(column.heading + _star(column, False)),
            justify="right" if column.numeric else "left",
            overflow="fold",
            max_width=column.width or (None if grid.columns else _NAME_WIDTH),
        )
    for row, *texts in zip(rows, *(texts for _, texts in columns + last), strict=True):
        grid.add_row(*texts, style="bold cyan" if row.highlighted else "")
    return grid if has_header else _indented(grid)


def _name(row: Row, nested: bool) -> RenderableType:
    name = _text(brief(row.cells[0].text, 3 * _NAME_WIDTH), "bold" if nested and not row.minor else "")
    return _indented(name) if row.minor else name


def _cell(cell: Cell, column: Column) -> Text:
    style = _STYLES[cell.tone] if cell.tone or column.numeric else "dim"
    return _text(cell.text + _star(column, cell.tone is not None), style)


def _star(column: Column, marked: bool) -> str:
    return ("*" if marked else " ") if column.starred else ""


def _examples(cases: Sequence[Case]) -> list[Case]:
    """The worst of each group first, all on different items."""
    chosen: list[Case] = []
    for groups_repeat in (False, True):
        for case in cases:
            if len(chosen) < _MOST_CASES and all(
                case.item != other.item and (groups_repeat or case.group != other.group) for other in chosen
            ):
                chosen.append(case)
    return chosen


def _case(case: Case) -> Iterator[RenderableType]:
    yield _sentence(case.headline)
    if case.state is not None:
        yield _indented(_text(f'"{brief(one_line(case.state), 150)}"', "dim"))
    yield from _finding(case.finding) if case.finding else ()
    yield from (_indented(_text(note.text, "yellow")) for note in case.notes)
    if case.finding and case.finding.replay:
        yield _code(case.finding.replay)


def _finding(finding: Finding) -> Iterator[RenderableType]:
    if finding.edits is not None and finding.baseline_request is not None:
        options = finding.baseline_request.questions[finding.question].get("criteria") or ()
        yield _indented(_text(describe_edits(finding.edits, finding.question, options)))
    if shrunk := finding.shrunk:
        question = shrunk.request.questions[finding.question]
        options = f", options: {brief(', '.join(question['criteria']), 100)}" if question["type"] == "choice" else ""
        sizes = f"shrunk from {shrunk.original_size:,} to {shrunk.size:,} bytes"
        yield _indented(_text(f'{sizes}: "{brief(one_line(shrunk.request.state), 200)}"{options}'))
