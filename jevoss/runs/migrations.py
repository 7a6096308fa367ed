"""Headers of earlier formats, brought up to today's as they are read. The files on disk stay as they are.

The tables here describe what an earlier release did, so they do not change when today's probes do.
"""

from typing import Any

import msgspec

from jevoss import urls
from jevoss.runs.records import FORMAT

_Json = dict[str, Any]

# For each probe of format 1: its remedy, what a `form` remedy keeps, and the advice of each variant.
_REMEDIES_1: dict[str, tuple[str, str, dict[str, str]]] = {
    "determinism": ("vote", "", {}),
    "permutation": ("average", "", {}),
    "distractors": ("length", "", {}),
    "paraphrase": ("form", "wording", {}),
    "noul": (
        "form",
        "yes/no questions as they are",
        {"twin": "Ask yes/no questions as a choice of two", "negated": "Ask yes/no questions the other way round"},
    ),
    "labels": (
        "form",
        "options' names",
        {
            "numbered": "Number the options in place of their names",
            "coded": "Give the options neutral codes in place of their names",
        },
    ),
    "siblings": (
        "form",
        "questions together, in their order",
        {"alone": "Ask each question in a request of its own", "reversed": "Put the questions in the reverse order"},
    ),
}


def migrated(header: bytes, version: int) -> bytes:
    """The content of a `run.json` of that version, in today's format. Raises `ValueError` if it is damaged."""
    if version == FORMAT:
        return header
    try:
        return msgspec.json.encode(_from_1(msgspec.json.decode(header)))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it does not fit format {version} ({error!r})") from None


def _from_1(header: _Json) -> _Json:
    lengths = header.get("probe_options", {}).get("words", [600])
    for probe in header.get("probes", []):
        probe["remedy"], probe["original"], advice = _REMEDIES_1.get(probe["name"], ("threshold", "", {}))
        probe["variants"] = {name: {"advice": text} for name, text in advice.items()}
        if probe["remedy"] == "length":
            probe["variants"] = {
                f"{side}-{words}" if len(lengths) > 1 else side: {"words": words}
                for side in ("after", "before")
                for words in lengths
            }
    if (source := header.get("source")) and source.get("questions"):
        from jevoss.data.request import without_state

        source["questions"] = without_state(source["questions"])
    _mask_addresses(header["target"])
    _mask_addresses(header.get("options") or {})
    return header | {"format": 2, "settings": _settings_1(header), "repeatable": header.get("options") is not None}


def _mask_addresses(fields: _Json) -> None:
    for name in ("endpoint", "fallback"):
        if isinstance(value := fields.get(name), dict):
            _mask_addresses(value)
        elif value and "://" in value:
            fields[name] = urls.masked(value)


def _settings_1(header: _Json) -> _Json:
    """Format 1 spread these over the header, and did not say which were given. Any but a default was."""
    probing, names = header.get("probe_options", {}), [probe["name"] for probe in header.get("probes", [])]
    sampled = names and not (header.get("source") or {}).get("rows")
    defaults = {
        "probes": ["permutation", "injection", "distractors", "noul"] if names else None,
        "limit": 100 if sampled else 0,
        "seed": 0,
        "sure": 0.8,
        "tolerance": 0.05,
        "thorough": False,
        "orders": None,
        "words": ["600"],
        "stop_early": False,
    }
    settings = {name: header.get(name, probing.get(name, default)) for name, default in defaults.items()}
    settings |= {
        "probes": names[1:] or names or None,
        "limit": header.get("limit") or 0,
        "words": [str(words) for words in settings["words"]],
    }
    options = header.get("options") or {}
    given = [*options, *(name for name in defaults if settings[name] != defaults[name])]
    return settings | options | {"location": header.get("location"), "given": given}
