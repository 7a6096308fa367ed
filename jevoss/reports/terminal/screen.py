"""Building blocks for the terminal. Text goes through `safe`, and is never read as markup."""

import os
import re
import sys
from collections.abc import Iterable
from typing import IO

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from jevoss.reports.escaping import escaped
from jevoss.reports.kinds import Json
from jevoss.reports.outline import Cell
from jevoss.reports.words import Sentence, Tone

WIDTH = 80
# How many cases a report quotes.
EXAMPLES = 3
STYLES: dict[Tone, str] = {"plain": "", "good": "green", "bad": "red", "unsure": "yellow"}
_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# Up to the next option that is outside quotes.
_OPTION = re.compile(r"""(?:'[^']*'|"[^"]*"|[^ ])(?:'[^']*'|"[^"]*"|[^ ]| (?!--))*""")


def safe(text: object, style: str = "") -> Text:
    return Text(escaped(text), style, overflow="fold")


def verdict(mark: Cell) -> Text:
    """A cell in the colour of its tone. One with no tone is only a remark."""
    return safe(mark.text, STYLES[mark.tone] if mark.tone else "dim")


def console(file: IO[str] | None = None) -> Console:
    # In a notebook, rich would display the text itself and leave `file` empty.
    screen = Console(file=file, force_jupyter=False, markup=False, emoji=False, highlight=False)
    screen.width = min(screen.width, WIDTH)
    return screen


def show(parts: Iterable[RenderableType], file: IO[str] | None = None) -> None:
    """Print without the spaces that rich pads lines with. A `Command` is left unwrapped, so that it can be pasted."""
    screen = console(file)
    with screen.capture() as capture:
        for part in parts:
            screen.print(part, soft_wrap=isinstance(part, Command))
    screen.file.write(re.sub(r" +$", "", capture.get(), flags=re.MULTILINE))
    screen.file.flush()


class Command(Text):
    """A line to paste into a shell."""


def command(line: str, indent: int = 2) -> Command:
    """Broken before options, with backslashes, where it would not fit."""
    lines, line = [""], escaped(line)
    # Windows shells continue a line in other ways, and a backslash may escape a quote.
    for part in [line] if os.name == "nt" or "\\" in line else _OPTION.findall(line):
        if lines[-1] and indent + len(lines[-1]) + len(part) + 5 > WIDTH:
            lines.append(" ")
        lines[-1] += f" {part}" if lines[-1] else part
    return Command(" " * indent + f" \\\n{' ' * indent}".join(lines), "cyan")


def sentence(line: Sentence) -> Text:
    lead = safe(f"{line.lead} " if line.lead else "", f"bold {STYLES[line.tone]}")
    return Text.assemble(lead, safe(line.text))


def bar(share: float, width: int) -> str:
    return ("█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#") * round(share * width)


def indented(part: RenderableType, by: int = 2) -> Padding:
    return Padding(part, (0, 0, 0, by), expand=False)


def table(*headings: str) -> Table:
    """A heading that starts with `>` is of a column of numbers."""
    grid = Table(box=_RULE, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        numeric = heading.startswith(">")
        grid.add_column(safe(heading.removeprefix(">")), justify="right" if numeric else "left", overflow="fold")
    return grid


def warnings(report: Json) -> list[RenderableType]:
    lines: list[RenderableType] = [sentence(Sentence("Warning:", text, "unsure")) for text in report["warnings"]]
    lines += [
        indented(safe(f"{error['message']}: {error['detail']}", "dim"))
        for error in report.get("errors", [])[:3]
        if error["detail"]
    ]
    return [*lines, ""] if lines else []
