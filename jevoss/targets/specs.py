"""Targets named with a colon: `BACKEND:MODEL`, `package.module:function` or `file.py:function`.

Importing runs code. So a function's name must come from the command line or a Python call, never from a shared file.
"""

import os
import re
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from jevoss.backends import BACKENDS
from jevoss.errors import InputError, brief, suggest
from jevoss.target import DecideFunction

_BACKEND_AND_MODEL = re.compile(r"([\w-]+):(?!//)(.*)", re.DOTALL)

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_FUNCTION = re.compile(rf"(?!\w+://)(.+\.py|{_DOTTED}):({_DOTTED})")


def split_backend(spec: object) -> tuple[str, str] | None:
    """The backend and the model, if `spec` starts with a registered backend's name and a colon."""
    match = _BACKEND_AND_MODEL.fullmatch(spec.strip()) if isinstance(spec, str) else None
    return (match[1], match[2].strip()) if match and match[1] in BACKENDS.names() else None


def names_function(spec: object) -> bool:
    return isinstance(spec, str) and bool(_FUNCTION.fullmatch(spec)) and not split_backend(spec)


def absolute(spec: str) -> str:
    """The same name, as it holds in any working folder."""
    source, _, attribute = spec.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{attribute}" if source.endswith(".py") else spec


def load(spec: str) -> Any:
    """Whatever `spec` names."""
    source, _, attribute = absolute(spec).rpartition(":")
    module = _imported(source)
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        public = [name for name in vars(module) if name[0] != "_"]
        raise InputError(f'{source} has no "{brief(attribute)}".{suggest(attribute, public)}') from None


def load_function(spec: str) -> tuple[str, DecideFunction]:
    """A short name for the function, and the function."""
    function, (source, _, attribute) = load(spec), absolute(spec).rpartition(":")
    if not callable(function) or isinstance(function, type):
        raise InputError(f"{spec} must be a function from a request to its reply, or an instance that can be called.")
    return f"{source.removesuffix('.py').replace(os.sep, '.').rpartition('.')[2]}.{attribute}", function


def _imported(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"There is no file {source}.")
    # As under `python file.py` and `python -m`, it can import its neighbours. They come last, and so hide no package.
    if (folder := str(Path(source).parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):  # What it prints must not end up in a report.
            return _run_file(source, Path(source).stat().st_mtime_ns) if is_file else import_module(source)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        frames = extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(folder) and frame.filename != __file__]
        place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise InputError(f"Importing {source} failed{place}: {type(error).__name__}: {brief(error, 300)}") from error


@cache
def _run_file(path: str, modified: int) -> ModuleType:
    """Once for each state of the file, since it may load a large model. Two files may have the same name."""
    spec = spec_from_file_location(f"jevoss_target_{hash((path, modified)) % 2**32:x}", path)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
