"""Users' files as text, and text as JSON or TOML, with errors that name the place and the cause."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import msgspec

from jevoss.errors import InputError, brief
from jevoss.protocol import MAX_DEPTH

MAX_TEXT = 16_000_000
"""Characters in a file that is read whole, or in one line or cell of a file that is streamed."""
ENCODING_HINT = "Save it as UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)."
UTF8_ONLY = "Save it as UTF-8."


@contextmanager
def open_text(path: str | PathLike[str], encoding: str | None = None, hint: str = ENCODING_HINT) -> Iterator[TextIO]:
    """A text file whose line ends all read as a line feed. Failures, also later ones, become `InputError`."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        file = Path(path).open(encoding="utf-8-sig" if codec == "utf-8" else codec)  # noqa: SIM115
    except LookupError:
        raise InputError(f'"{brief(encoding)}" is not a known text encoding. Try cp1252 or utf-16.') from None
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    try:
        with file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {hint}") from error
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: str | PathLike[str], error: Exception) -> InputError:
    """The error for a file that the system or a library would not read."""
    return InputError(f"cannot read {brief(path, 300)}: {brief(getattr(error, 'strerror', None) or error, 200)}")


def read_text(
    path: str | PathLike[str], encoding: str | None = None, *, limit: int = MAX_TEXT, hint: str = ENCODING_HINT
) -> str:
    """A whole file, as UTF-8 with or without a byte-order mark unless `encoding` says otherwise."""
    with open_text(path, encoding, hint) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path} is too large: the limit is {limit:,} characters")
    return text


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines of a file of any size."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_TEXT + 1), ""), 1):
            if len(line) > MAX_TEXT:
                raise InputError(f"{path}, line {number}: too long; the limit is {MAX_TEXT:,} characters")
            yield line


def parse_json(text: str, where: str | None = None) -> Any:
    """Decode JSON. With `where`, the name of the text's file, an error starts with that and the line."""
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        cause, line = f"the JSON is nested more than {MAX_DEPTH} levels deep", None
    except ValueError as error:
        cause, line = _json_fault(text, str(error))
    raise InputError(cause if where is None else f"{where}{f', line {line}' if line else ''}: {cause}")


def _json_fault(text: str, message: str) -> tuple[str, int | None]:
    message = message.removeprefix("JSON is malformed: ")
    if "\0" in text[:100]:
        return f"not valid JSON: it holds NUL characters, so it is not UTF-8 text. {ENCODING_HINT}", 1
    if "truncated" in message:
        return "not valid JSON: it ends too early", text.rstrip().count("\n") + 1
    if not (found := re.search(r" \(byte (\d+)\)", message)):
        return f"not valid JSON: {brief(message)}", None
    before = text.encode(errors="replace")[: int(found[1])].decode(errors="ignore")
    column = len(before) - before.rfind("\n")
    near = _near(text, len(before))
    return f"not valid JSON: {message[: found.start()]} at column {column}{near}", before.count("\n") + 1


def _near(text: str, offset: int) -> str:
    """The text at a syntax error. A no-break space or a curly quote is hard to see, so it is named."""
    excerpt = text[offset : offset + 20].partition("\n")[0]
    if not excerpt:
        return ""
    name = "" if excerpt[0].isascii() else unicodedata.name(excerpt[0], "").lower()
    return f", near {excerpt!r}" + (f", which starts with the character {name}" if name else "")


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """A TOML file's tables."""
    text = read_text(path, hint=UTF8_ONLY)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is not valid TOML: it is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        at = re.search(r"line (\d+), column (\d+)\)$", str(error))
        near = _near(text.split("\n")[int(at[1]) - 1], int(at[2]) - 1) if at else ""
        raise InputError(f"{path} is not valid TOML: {brief(error, 200)}{near}") from error
