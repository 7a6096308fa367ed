"""A report without users' text, for `--no-text` and for formats that get posted."""

from typing import Any

# Lists whose entries may hold states, or a server's echo of one, and the fields that do.
_LISTS = ("findings", "mistakes", "disagreements", "errors")
_TEXT = ("request", "baseline_request", "edits", "shrunk", "state", "detail")


def without_text(report: dict[str, Any]) -> dict[str, Any]:
    """Ids, labels and numbers stay. `report` is left as it was."""
    bare = dict(report)
    for name in _LISTS:
        if name in bare:
            bare[name] = [{key: None if key in _TEXT else v for key, v in entry.items()} for entry in bare[name]]
    for name in ("targets", "pairs"):
        if name in bare:
            bare[name] = [without_text(part) for part in bare[name]]
    return bare
