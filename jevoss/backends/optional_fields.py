"""Learning which optional request fields a server takes, since no server says so beforehand."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from jevoss.protocol import Request

# Requests that must succeed without a field before it is dropped for good, when the refusal did not name it.
CONFIRMATIONS = 2
_MAX_TRIALS = 10_000
_TOO_LARGE = re.compile(r"too (long|large|many)|exceed|context (length|size|window)", re.I)
_encode = msgspec.json.Encoder().encode
_Setting = tuple[str, str]


class Field(NamedTuple):
    """How to treat an optional field. One that is not described gets these defaults."""

    note: str | None = 'The server refused the "{}" field, so requests went without it.'
    """What a report says once a request has gone without it."""
    words: str = ""
    """A pattern for the other words by which a refusal may name it."""
    group: str = ""
    """A server that refuses one field of a group refuses them all."""
    blamed: Literal["first", "last", "never"] = "first"
    """Its turn to be left out after a refusal that names no field. Nearly every server takes one that never is."""


class OptionalFields:
    """A refused request is tried again without the suspected fields, while other requests still carry them.

    Only success without a field shows that it was at fault, so a request that is bad in itself drops nothing.
    """

    def __init__(self, fields: Mapping[str, Field], note: Callable[[str], None]) -> None:
        self._fields = fields
        self._note = note
        self._accepted: set[_Setting] = set()
        self._last_accepted: Mapping[str, Any] = {}
        self._evidence: Counter[_Setting] = Counter()
        self._dropped: set[_Setting] = set()
        self._trials: dict[int, dict[_Setting, int]] = {}
        """For each refused request, the settings that it now goes without, and how much each would prove."""

    def offer(self, request: Request, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `wanted` that are set, and that the next attempt at `request` should carry."""
        offered = {name: value for name, value in wanted.items() if value is not None}
        if not self._trials and not self._dropped:
            return offered
        trial = self._trials.get(_key(request), ()) if self._trials else ()
        withheld = (self._dropped | set(trial)) - self._accepted
        return {name: value for name, value in offered.items() if (name, repr(value)) not in withheld}

    def refused(self, request: Request, offered: Mapping[str, Any], complaint: str) -> bool:
        """Take in a refusal of `offered`, and say whether another attempt would carry fewer fields."""
        untested = [name for name, value in offered.items() if (name, repr(value)) not in self._accepted]
        named = self._named(untested, complaint)
        suspects = named
        for turn in () if _TOO_LARGE.search(complaint) else ("first", "last"):
            suspects = suspects or [name for name in untested if self._field(name).blamed == turn]
        if suspects:
            if len(self._trials) >= _MAX_TRIALS:
                del self._trials[next(iter(self._trials))]
            trial = self._trials.setdefault(_key(request), {})
            trial |= {(name, repr(offered[name])): CONFIRMATIONS if named else 1 for name in suspects}
        return bool(suspects)

    def succeeded(self, request: Request, offered: Mapping[str, Any]) -> None:
        if offered != self._last_accepted:
            self._last_accepted = offered
            self._accepted.update((name, repr(value)) for name, value in offered.items())
        trial = self._trials.get(_key(request)) if self._trials else None
        if not trial or any((name, repr(value)) in trial for name, value in offered.items()):
            return
        del self._trials[_key(request)]
        self._evidence.update(trial)
        self._dropped |= {setting for setting in trial if self._evidence[setting] >= CONFIRMATIONS}
        for name, _ in trial:
            if note := self._field(name).note:
                self._note(note.format(name))

    def _field(self, name: str) -> Field:
        return self._fields.get(name, Field())

    def _named(self, names: Collection[str], complaint: str) -> list[str]:
        """The field that a refusal names first, with its group. What follows is often advice on what to send."""
        patterns = {name: "|".join(filter(None, (name, self._field(name).words))) for name in names}
        places = {name: m.start() for name in names if (m := re.search(rf"\b({patterns[name]})\b", complaint))}
        if not places:
            return []
        first = min(places, key=places.__getitem__)
        group = self._field(first).group
        return [name for name in names if name == first or (group and self._field(name).group == group)]


def _key(request: Request) -> int:
    return hash(_encode(request))
