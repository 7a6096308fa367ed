"""Named probes and backends: the built-in ones, imported on first use, and those that other packages register."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from jevoss.errors import InputError, unknown_name

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to `module:attribute` references. Plugins join through the `jevoss.<noun>s` entry points."""

    def __init__(self, noun: str, built_in: Mapping[str, str]) -> None:
        self._noun = noun
        self._built_in = built_in

    def _plugins(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        plugins = {entry.name: entry.value for entry in entry_points(group=f"jevoss.{self._noun}s")}
        return {name: plugins[name] for name in sorted(plugins) if name not in self._built_in}

    def names(self) -> list[str]:
        return [*self._built_in, *self._plugins()]

    def items(self) -> Iterator[tuple[str, T]]:
        """Each that loads, the built-in ones first. A caller that stops early saves the search for plugins."""
        yield from ((name, self.get(name)) for name in self._built_in)
        for name in self._plugins():
            with suppress(InputError):
                yield name, self.get(name)

    def get(self, name: str) -> T:
        if name in self._built_in:
            return cast(T, resolve_name(self._built_in[name]))
        plugins = self._plugins()
        if name not in plugins:
            raise unknown_name(self._noun, name, self.names())
        try:
            return cast(T, resolve_name(plugins[name]))
        except Exception as error:
            raise InputError(f'The {self._noun} plugin "{name}" failed to load: {error!r}') from error
