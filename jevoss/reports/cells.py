"""Keeping text from being run as a formula."""

import re

# Where a spreadsheet would start a formula: at the start of a cell, and after a semicolon, at which Excel splits cells
# in much of Europe. The signs are those of OWASP's note on CSV injection, with their full-width forms.
_FORMULA = re.compile(r"^(?=[\t\r\n]|\s*[-=+@－＝＋＠])(?!-[0-9]+(?:\.[0-9]+)?\Z)|(?<=;)(?=[-=+@])")


def as_cell(text: str) -> str:
    return _FORMULA.sub("'", text)
