"""A document's short form in up to 80 columns. All text goes through `_text`, and is never read as markup."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple, assert_never

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod, RenderableType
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
    NextStep,
    Note,
    Plot,
    Row,
    Sentence,
    Table,
    Tone,
)
from jevoss.reports.edits import describe_edits, one_line
from jevoss.reports.escaping import escaped
from jevoss.results.messages import whole_name
from jevoss.results.probe import Finding

_WIDTH = 80
_BAR_WIDTH = 30
_MOST_CASES = 3
# A table with more columns than this beside its first is printed in parts.
_MOST_COLUMNS = 5
_STYLES: dict[Tone | None, str] = {None: "", "plain": "", "good": "green", "bad": "red", "unsure": "yellow"}
_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# Up to the next option that is outside quotes.
_OPTION = re.compile(r"""(?:'[^']*'|"[^"]*"|[^ ])(?:'[^']*'|"[^"]*"|[^ ]| (?!--))*""")
# The parts of a long name, each up to a separator.
_PIECE = re.compile(r"[^-_:/]+[-_:/]*|[-_:/]+")


class _Code(Text):
    """Never wrapped, so that it can be pasted."""


def show(document: Document, file: IO[str] | None = None) -> None:
    # In a notebook, rich would display the text itself and leave `file` empty.
    console = Console(file=file, force_jupyter=False, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDTH)
    with console.capture() as capture:
        for index, paragraph in enumerate(filter(None, _paragraphs(document.in_form("short"), console.width))):
            console.line(index > 0)
            for part in paragraph:
                console.print(part, soft_wrap=isinstance(part, _Code))
    # rich pads lines with spaces.
    console.file.write(re.sub(r" +$", "", capture.get(), flags=re.MULTILINE))
    console.file.flush()


def show_next_step(step: NextStep) -> None:
    """For a document that was shown without it."""
    print()
    show(Document("", next_step=step))


def _paragraphs(document: Document, width: int) -> Iterator[Sequence[RenderableType]]:
    """The groups of lines that blank lines separate."""
    yield [_text(document.title, "bold")] if document.title else []
    yield [*map(_sentence, document.warnings)]
    yield [*map(_sentence, document.summary)]
    for section in document.sections:
        paragraph: list[RenderableType] = [_text(section.short_title, "bold")] if section.short_title else []
        for block in section.blocks:
            paragraph += _block(block, width)
            if isinstance(block, Table):
                yield paragraph
                paragraph = []
        yield paragraph
    notes = [block.text for section in document.sections for block in section.blocks if isinstance(block, Note)]
    yield [_text(" ".join(notes), "dim")] if notes else []
    yield [*map(_sentence, document.gates)]
    if step := document.next_step:
        yield [_sentence(Sentence("Next step:", step.text)), *([_code(step.command)] if step.command else [])]


def _block(block: Block, width: int) -> list[RenderableType]:
    match block:
        case Sentence():
            return [_sentence(block)]
        case Code():
            return [_code(line) for line in block.lines]
        case Facts():
            return [_sentence(Sentence(f"{name}:", text)) for name, text in block.pairs]
        case Table():
            return [*_table(block, width)]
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


def _table(table: Table, width: int) -> Iterator[RenderableType]:
    """In parts, each with the names of the rows, where one table would have to break words or numbers."""
    has_header = any(column.heading for column in table.columns)
    # Without a header, the table is indented and has no rule between its columns.
    room, gap = (width, 2) if has_header else (width - 2, 1)
    names = _GridColumn(table.columns[0], [_name(row, table) for row in table.rows])
    parts = [_details(table, 0, numeric=False)]
    for count, group in enumerate(_column_groups(table)):
        needed = sum(column.least(room) + gap for column in (names, *parts[-1], *group)) - gap
        if count and (needed > room or count % _MOST_COLUMNS == 0):
            parts.append([])
        parts[-1] += group
    parts[-1] += _bars(table.rows, width)
    for number, part in enumerate(parts):
        columns = sorted([names, *part], key=lambda column: column.stands_last)
        grid = _grid(table.rows, columns, _widths(columns, room, gap), has_header, skip_empty=number > 0)
        yield from ["", grid] if number else [grid]
    if table.note:
        yield _text(table.note, "dim")


class _GridColumn(NamedTuple):
    column: Column
    cells: Sequence[Text]
    stands_last: bool = False

    @property
    def heading(self) -> Text:
        return _text(self.column.heading + _star(self.column, False))

    def natural(self) -> int:
        """The width at which nothing wraps, unless the column prefers less."""
        return min(max(text.cell_len for text in (self.heading, *self.cells)), self.column.width or _WIDTH)

    def least(self, room: int) -> int:
        """The width at which no number wraps, and only a heading or a very long word is broken."""
        texts = [" ".join(_PIECE.findall(self.heading.plain)), *(cell.plain for cell in self.cells)]
        # A word of an indented name needs room for the indent too.
        words = [cell_len(word) + 2 * text.startswith(" ") for text in texts for word in text.split()]
        least = max([*words, 0 if self.column.numeric else min(self.natural(), room // 5)])
        return max(self.number_width(), min(least, room // 2))

    def wrapped(self, width: int) -> int:
        """The total length of the texts that would wrap."""
        return sum(text.cell_len for text in (self.heading, *self.cells) if text.cell_len > width)

    def number_width(self) -> int:
        return max([1, *(cell.cell_len for cell in self.cells if self.column.numeric)])


def _column_groups(table: Table) -> Iterator[list[_GridColumn]]:
    """Each column after the first, with its details."""
    for index, column in enumerate(table.columns[1:], 1):
        cells = [_cell(row.cells[index], column) for row in table.rows]
        yield [_GridColumn(column, cells), *_details(table, index, column.numeric)]


def _details(table: Table, index: int, numeric: bool) -> list[_GridColumn]:
    """An interval stands after its number, and other details stand last."""
    heading, details = table.columns[index].details, [row.cells[index].detail for row in table.rows]
    if heading is None or not any(details):
        return []
    return [_GridColumn(Column(heading, numeric), [_text(d, "" if numeric else "dim") for d in details], not numeric)]


def _bars(rows: Sequence[Row], width: int) -> list[_GridColumn]:
    if not any(row.text_bar for row in rows):
        return []
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    longest = _BAR_WIDTH if width == _WIDTH else width // 5
    return [_GridColumn(Column(""), [Text(block * round((row.text_bar or 0) * longest)) for row in rows], True)]


def _widths(columns: Sequence[_GridColumn], room: int, gap: int) -> list[int]:
    """What is left after the least widths goes to the columns in which it saves the most lines."""
    widths, natural = [column.least(room) for column in columns], [column.natural() for column in columns]
    room -= gap * (len(columns) - 1)
    numbers = [column.number_width() for column in columns]
    while sum(widths) > max(room, sum(numbers)):
        widths[max(range(len(widths)), key=lambda at: widths[at] - numbers[at])] -= 1
    while sum(widths) < room and (wrapping := [at for at, width in enumerate(widths) if width < natural[at]]):
        widths[max(wrapping, key=lambda at: columns[at].wrapped(widths[at]) / widths[at] ** 2)] += 1
    return widths


def _grid(
    rows: Sequence[Row], columns: Sequence[_GridColumn], widths: list[int], has_header: bool, skip_empty: bool
) -> RenderableType:
    grid = rich.table.Table(
        box=_RULE if has_header else None, show_header=has_header, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for each, width in zip(columns, widths, strict=True):
        justify: JustifyMethod = "right" if each.column.numeric else "left"
        grid.add_column(_broken(each.heading, width), justify=justify, overflow="fold", width=width)
    for row, name, *texts in zip(rows, *(column.cells for column in columns), strict=True):
        if skip_empty and not any(text.plain.strip() for text in texts):
            continue
        # Padding also indents the further lines of a name that wraps.
        first = _indented(_broken(name[2:], widths[0] - 2)) if row.minor else _broken(name, widths[0])
        grid.add_row(first, *map(_broken, texts, widths[1:]), style="bold cyan" if row.highlighted else "")
    return grid if has_header else _indented(grid)


def _broken(text: Text, width: int) -> Text:
    """A word that is too long for its column goes on after one of its separators."""

    def lines(word: re.Match[str]) -> str:
        parts = [""]
        for piece in _PIECE.findall(word[0]):
            if parts[-1] and cell_len(parts[-1] + piece) > width:
                parts.append("")
            parts[-1] += piece
        return "\n".join(parts)

    return Text(re.sub(r"[^ ]+", lines, text.plain), text.style, overflow="fold")


def _name(row: Row, table: Table) -> Text:
    is_heading = not row.minor and any(other.minor for other in table.rows)
    return _text("  " * row.minor + whole_name(row.cells[0].text), "bold" if is_heading else "")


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
    if case.state:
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
