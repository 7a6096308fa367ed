"""A report for a pull request or a model card, in GitHub's Markdown."""

import re
from collections.abc import Iterator
from html import escape

from jevoss.reports import outline
from jevoss.reports.escaping import escaped
from jevoss.reports.files import Subject
from jevoss.reports.outline import Block, Cell, Code, Facts, Grid, Plot
from jevoss.reports.posted import for_posting
from jevoss.reports.words import Sentence

# An underscore inside a word, or a `>` inside a line, means nothing.
_MARKUP = re.compile(r"[\\`*\[\]<|~&$]|(?<![^\W_])_|_(?![^\W_])|^[>#+-](?![\d.])|#$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?= |$))")
# GitHub finds mentions, issue numbers, addresses and emoji after it has read the Markdown, so a backslash does not
# stop them. A word joiner, which has no width, does.
_LINKED = re.compile(r"@(?=\S)|#(?=\d)|\bGH(?=-\d)|:(?=//|(?!\d\d:)[a-z0-9_+-]+:)|\bwww(?=\.)", re.I)


def text(plain: str) -> str:
    """`plain` as Markdown that shows just that, on one line."""
    marked = _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", escaped(plain).strip()))
    return _LINKED.sub(r"\g<0>&#8288;", marked)


def render(subject: Subject) -> Iterator[str]:
    report = for_posting(subject.data)
    parts = [f"## {text(outline.title(report))}"]
    parts += [f"> {_sentence(Sentence('Warning:', warning))}" for warning in report["warnings"]]
    parts.append("\n".join(f"- {_sentence(line)}" for line in outline.opening(report)))
    for section in outline.sections(report):
        if blocks := [_block(block) for block in section.blocks if not isinstance(block, Plot)]:
            parts += [f"### {text(section.title)}", *blocks]
    yield "\n\n".join(filter(None, parts)) + "\n"


def _sentence(line: Sentence) -> str:
    pieces = outline.OWN_COMMAND.split(line.text)
    body = " ".join(f"`{piece}`" if at % 2 else text(piece) for at, piece in enumerate(pieces))
    body = re.sub(r"` (?=[.,;:)])", "`", body)
    return f"**{text(line.lead)}** {body}".strip() if line.lead else body.strip()


def _block(block: Block) -> str:
    if isinstance(block, Sentence):
        return _sentence(block)
    if isinstance(block, Code):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return "\n".join([fence + block.language, *map(escaped, block.text.split("\n")), fence])
    if isinstance(block, Facts):
        return "\n".join(f"- {_sentence(Sentence(f'{name}:', fact))}" for name, fact in block.pairs)
    assert isinstance(block, Grid)
    lines = [
        [text(heading.removeprefix(">")) for heading in block.headings],
        ["--:" if heading.startswith(">") else ":--" for heading in block.headings],
    ]
    for row in block.rows:
        first, *rest = map(_cell, row.cells)
        lines.append(["&emsp;" * row.minor + first, *rest])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines) + (f"\n\n{text(block.note)}" if block.note else "")
    if block.folded:
        return f"<details><summary>{escape(block.title)}</summary>\n\n{table}\n\n</details>"
    return f"**{text(block.title)}**\n\n{table}" if block.title else table


def _cell(cell: Cell | str) -> str:
    if isinstance(cell, str):
        return text(cell)
    main = f"**{text(cell.text)}**" if cell.tone in ("good", "bad") else text(cell.text)
    return f"{main} ({text(cell.aside)})" if cell.aside else main
