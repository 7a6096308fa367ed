"""Users' text, kept as text in a terminal, a page, a file or a spreadsheet."""

import re

# Control characters, those that reorder or break a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Where a spreadsheet would start a formula: at the start of a cell, and after a semicolon, at which Excel splits cells
# in much of Europe. The signs are those of OWASP's note on CSV injection, with their full-width forms.
_FORMULA = re.compile(r"^(?=[\t\r\n]|\s*[-=+@－＝＋＠])(?!-[0-9]+(?:\.[0-9]+)?\Z)|(?<=;)(?=[-=+@])")


def escaped(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def visible(text: str) -> str:
    """Like `escaped`, but line breaks and tabs stay."""
    if text.isprintable():
        return text
    return "\n".join("\t".join(map(escaped, line.split("\t"))) for line in text.replace("\r\n", "\n").split("\n"))


def as_cell(text: str) -> str:
    """With an apostrophe wherever a spreadsheet would start a formula."""
    return _FORMULA.sub("'", text)
