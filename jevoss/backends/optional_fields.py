"""Learning which optional request fields a server takes, since no server says so beforehand."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from jevoss.protocol import Request

# Requests that must succeed without a field before it is dropped for good, when the refusal did not name it.
CONFIRMATIONS = 2
_TOO_LARGE = re.compile(r"too (long|large|many)|exceed|context (length|size|window)", re.I)
_Setting = tuple[str, str]
"""A field's name and the `repr` of its value. A server may take one value and refuse another."""


class Field(NamedTuple):
    """How to treat an optional field."""

    note: str | None = 'The server refused the "{}" field, so requests went without it.'
    """What a report says once a request has gone without it."""
    words: str = ""
    """A pattern for what a refusal calls it, if not just its name. Fields with the same pattern go together."""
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
        self._evidence: Counter[_Setting] = Counter()
        self._trials: dict[bytes, dict[_Setting, int]] = {}
        """For each refused request, the settings that it now goes without, and how much each would prove."""

    def offer(self, request: Request, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `wanted` that are set, and that the next attempt at `request` should carry."""
        trial, offered = self._trial(request), {}
        for name, value in wanted.items():
            setting = (name, repr(value))
            suspected = setting in trial or self._evidence[setting] >= CONFIRMATIONS
            if value is not None and (setting in self._accepted or not suspected):
                offered[name] = value
        return offered

    def refused(self, request: Request, offered: Mapping[str, Any], complaint: str) -> bool:
        """Take in a refusal of `offered`, and say whether another attempt would carry fewer fields."""
        untested = {setting: self._fields[setting[0]] for setting in _settings(offered) - self._accepted}
        mentions = {
            setting: match.start()
            for setting, field in untested.items()
            if (match := re.search(rf"\b({field.words or setting[0]})\b", complaint))
        }
        # Only the first mention counts. What follows is often advice on what to send.
        suspects = {setting: CONFIRMATIONS for setting, place in mentions.items() if place == min(mentions.values())}
        for turn in ("first", "last"):
            if not suspects and not _TOO_LARGE.search(complaint):
                suspects = {setting: 1 for setting, field in untested.items() if field.blamed == turn}
        key = msgspec.json.encode(request)
        trial = self._trials.pop(key, {})
        if suspects:
            self._trials[key] = trial | suspects
        return bool(suspects)

    def succeeded(self, request: Request, offered: Mapping[str, Any]) -> None:
        settings, trial = _settings(offered), self._trial(request)
        self._accepted |= settings
        if trial and settings.isdisjoint(trial):
            self._evidence.update(self._trials.pop(msgspec.json.encode(request)))
            for name, _ in sorted(trial):
                if note := self._fields[name].note:
                    self._note(note.format(name))

    def _trial(self, request: Request) -> dict[_Setting, int]:
        return self._trials.get(msgspec.json.encode(request), {}) if self._trials else {}


def _settings(fields: Mapping[str, Any]) -> set[_Setting]:
    return {(name, repr(value)) for name, value in fields.items()}
