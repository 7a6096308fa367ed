"""Named probes and backends: our own, imported on first use, and those that other packages register."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from jevoss.errors import InputError, unknown_name

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to `module:attribute` references. Plugins join through the `jevoss.<noun>s` entry points."""

    def __init__(self, noun: str, own: Mapping[str, str]) -> None:
        self._noun = noun
        self._own = own

    def _all(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        plugins = {entry.name: entry.value for entry in entry_points(group=f"jevoss.{self._noun}s")}
        return {**self._own, **{name: plugins[name] for name in sorted(plugins) if name not in self._own}}

    def names(self) -> list[str]:
        return list(self._all())

    def get(self, name: str) -> T:
        if name in self._own:
            return cast(T, resolve_name(self._own[name]))
        known = self._all()
        if name not in known:
            raise unknown_name(self._noun, name, known)
        try:
            return cast(T, resolve_name(known[name]))
        except Exception as error:
            raise InputError(f'The {self._noun} plugin "{name}" failed to load: {error!r}') from error
