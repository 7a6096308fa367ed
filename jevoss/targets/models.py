"""A model named as `BACKEND:MODEL`, such as `transformers:google/flan-t5-base`."""

import re

from jevoss.backends import BACKENDS
from jevoss.errors import InputError, brief, suggest

_NAME = re.compile(r"([\w-]+):(?!//)(.*)", re.DOTALL)


def split_backend(spec: object) -> tuple[str, str] | None:
    """The backend and the model, if `spec` starts with a registered backend's name and a colon."""
    match = _NAME.fullmatch(spec.strip()) if isinstance(spec, str) else None
    return (match[1], match[2].strip()) if match and match[1] in BACKENDS.names() else None


def refuse_mistyped_backend(spec: str) -> None:
    """Otherwise the error would be about a URL or a path. What follows the colon may be a password, so is not shown."""
    match = _NAME.fullmatch(spec)
    if match is None or match[2][:1].isdigit():  # A number after the colon is a port.
        return
    if hint := suggest(match[1], BACKENDS.names()):
        raise InputError(f'There is no backend "{brief(match[1])}".{hint}')
