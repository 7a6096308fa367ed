"""A document as one page that needs no other file."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jevoss.reports.blocks import COMMAND, CaseList, Document
from jevoss.reports.escaping import escaped
from jevoss.reports.html import cases, charts
from jevoss.version import __version__

_OPTION = re.compile(r"(?<= )(--[a-z][a-z-]{0,15})")


def render(document: Document) -> Iterable[str]:
    style, script = _asset("page.css"), _asset("page.js")
    *sections, last = document.sections
    sections.sort(key=lambda section: any(isinstance(block, CaseList) for block in section.blocks))
    page = _templates().get_template("page.html")
    return page.generate(
        document=document,
        sections=[*sections, last],
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        version=__version__,
    )


def framed(document: Document) -> str:
    """The page for a notebook, in a frame that keeps its styles in and gives it no access to the notebook."""
    frame = Markup(
        '<iframe sandbox="allow-scripts" title="jevoss report" style="width:100%;height:720px;border:0" srcdoc="{}">'
        "</iframe>"
    )
    return str(frame.format("".join(render(document.in_form("full")))))


def _asset(name: str) -> Markup:
    return Markup((files(__name__) / "templates" / name).read_text(encoding="utf-8"))


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _visible(value: Any) -> Any:
    """Text with its control characters escaped, apart from line breaks and tabs. HTML escaping follows."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "\n".join("\t".join(map(escaped, line.split("\t"))) for line in value.replace("\r\n", "\n").split("\n"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"cases": cases, "charts": charts, "commands": COMMAND.split, "options": _OPTION.split}
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates
