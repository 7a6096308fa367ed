"""The base class of results, the annotations that their fields use, and their JSON form.

Every field that can hold a string says what kind it is: `Name`, `Sentence`, `FilePath`, `Command` or `UserText`.
A plain `str` or `Any` counts as `UserText`, so a field that was not thought about is redacted.
"""

from enum import Enum, IntEnum, auto
from functools import cache
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar, dataclass_transform, get_args, get_origin

import msgspec
from msgspec import UNSET, Struct, UnsetType

from jevoss.results.messages import Message

REPORT_FORMAT = 1

T = TypeVar("T")


class Mark(IntEnum):
    """A kind of string, the least private first. A field that names several kinds is of the most private."""

    NAME = auto()
    SENTENCE = auto()
    COMMAND = auto()
    PATH = auto()
    USER_TEXT = auto()


class _Layout(Enum):
    INLINE = auto()
    INTERNAL = auto()


Name = Annotated[str, Mark.NAME]
"""An id, a label, a question's wording or a word of ours. It is always shown as it is."""
Sentence = Annotated[str, Mark.SENTENCE]
"""Prose that holds no state, but may mention a path. The strings inside a `Message` are of this kind."""
Command = Annotated[str, Mark.COMMAND]
"""A shell command, any word of which may be a path."""
FilePath = Annotated[str, Mark.PATH]
NameOrPath = FilePath
"""The name of a target, model or suite, which is sometimes that of its file."""
UserText = Annotated[T | None, Mark.USER_TEXT]
"""A state, a request, or a server's error text, which may echo one. None once redacted."""

Inline = Annotated[T, _Layout.INLINE]
"""A result whose keys the JSON puts among those of its parent. None adds no keys."""
Internal = Annotated[T, _Layout.INTERNAL]
"""Not in the JSON."""


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Result(Struct, frozen=True):
    """A command's result, or a part. Its fields are the keys of its JSON, less those that are `UNSET` (falsy)."""

    derived: ClassVar[tuple[str, ...]] = ()
    """Properties that are keys too. A verdict that is worked out from the fields can never disagree with them."""


class Field(NamedTuple):
    name: str
    key: str
    mark: Mark | None
    """None when it holds only numbers, fixed words, messages and other results."""
    layout: _Layout | None


@cache
def fields_of(kind: type[Result]) -> list[Field]:
    fields = []
    for field in msgspec.structs.fields(kind):
        layout = next((note for note in get_args(field.type) if isinstance(note, _Layout)), None)
        fields.append(Field(field.name, field.encode_name, max(_marks(field.type), default=None), layout))
    return fields


def _marks(annotation: Any) -> list[Mark]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [note for note in arguments if isinstance(note, Mark)] or _marks(arguments[0])
    if origin is Literal:
        return []
    if arguments:
        return [mark for argument in arguments if argument is not ... for mark in _marks(argument)]
    safe = isinstance(annotation, type) and issubclass(annotation, (Result, Message, int, float, NoneType, UnsetType))
    return [] if safe else [Mark.USER_TEXT]


def to_json(node: Any) -> Any:
    """A result as the dicts, lists, strings and numbers that `--json` prints."""
    if node is None or isinstance(node, (float, int, str)):
        return node
    if isinstance(node, Result):
        data: dict[str, Any] = {}
        for name, key, _, layout in fields_of(type(node)):
            value = getattr(node, name)
            if layout is _Layout.INLINE:
                data.update(to_json(value) or {})
            elif layout is None and value is not UNSET:
                data[key] = to_json(value)
        for name in node.derived:
            data[name] = to_json(getattr(node, name))
        return data
    if isinstance(node, Message):
        return str(node)
    if isinstance(node, dict):
        return {key: to_json(value) for key, value in node.items()}
    if isinstance(node, (list, tuple)):
        return [to_json(value) for value in node]
    return msgspec.json.decode(msgspec.json.encode(node))
