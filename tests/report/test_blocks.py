"""Renderers draw any document, and each shows only its form of it."""

import re
import subprocess
import sys
from html import unescape
from io import StringIO

import pytest

import jevoss
from jevoss.report import html, markdown, terminal
from jevoss.report.blocks import Cell, Code, Column, Document, Facts, Note, Row, Section, Sentence, Table
from tests.support.models import Model, make_items


def in_terminal(document):
    terminal.show(document, text := StringIO())
    return text.getvalue()


def in_markdown(document):
    return "".join(markdown.render(document.in_form("full")))


def on_page(document):
    return unescape(re.sub("<[^>]*>", "", "".join(html.draw(document.in_form("full"))).partition("<body>")[2]))


def document_of(*blocks):
    return Document(command="new", title="Title", sections=[Section("Section", blocks)])


@pytest.mark.parametrize(("render", "form"), [(in_terminal, "short"), (in_markdown, "full"), (on_page, "full")])
@pytest.mark.parametrize("only", [None, "short", "full"])
def test_every_part_is_shown_in_its_form_alone(render, form, only):
    table = Table(
        [Column("Name"), Column("Mark1", numeric=True, only=only)],
        [Row(("kept", "Mark2")), Row(("Mark3", ""), only=only)],
        [Note("Mark4", only=only)],
    )
    blocks = (Sentence("", "Mark5", only=only), Note("Mark6", only=only), Code(["Mark7"], only=only))
    document = document_of(table, *blocks, Facts([("Name", "Mark8")], only=only))
    document.sections.append(Section("Other", [Sentence("", "Mark9")], only=only))
    text = render(document)
    assert "kept" in text
    assert set(re.findall(r"Mark(\d)", text)) == (set("123456789") if only in (None, form) else set())


def test_the_terminal_shows_markup_and_control_characters_as_text():
    plain = "[red]:x:\x1b[2J"
    table = Table([Column(plain, details=plain), Column(plain)], [Row((Cell(plain, plain), plain))], [Note(plain)])
    text = in_terminal(document_of(Sentence(plain, plain), Code([plain]), Note(plain), table))
    assert "\x1b" not in text and text.count(r"[red]:x:\x1b[2J") == 11


def test_a_wide_table_is_printed_in_parts_and_a_long_name_is_wrapped():
    columns = [Column("Name"), *(Column(f"model{n}", numeric=True) for n in range(12))]
    name = "Assigned_Team:Fraud_and_Disputes"
    text = in_terminal(document_of(Table(columns, [Row((name, *(f"{n}.125%" for n in range(12))))])))
    assert re.findall(r"(\d+)\.125%", text) == [str(n) for n in range(12)]
    assert text.count(name[:21]) == text.count(name[21:]) == 3
    assert max(map(len, text.splitlines())) <= 80


def test_the_terminal_report_imports_no_template_engine():
    run = jevoss.probe(make_items(5), Model())["run"]
    code = "import sys, jevoss; print(jevoss.load_run(sys.argv[1]), 'jinja2' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True, check=True).stdout
    assert "Noise: asking again" in printed and printed.split()[-1] == "False"
