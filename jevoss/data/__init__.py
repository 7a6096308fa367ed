"""Any file to rows, and rows to items and labels. This module lists the built-in suites, with no heavy import."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class Builtin(NamedTuple):
    """One line of `jevoss suites`."""

    name: str
    size: int
    kinds: tuple[str, ...]
    language: str
    licence: str
    description: str


def builtin_manifests() -> dict[str, Path]:
    """Each built-in suite's manifest: inside the package when installed from a wheel, beside it in a checkout."""
    here = Path(__file__).resolve().parent
    folder = here / "builtin" if (here / "builtin").is_dir() else here.parents[1] / "suites"
    return dict(sorted((path.stem, path) for path in folder.glob("*.toml")))


def builtin_suites() -> list[Builtin]:
    """The built-in suites, by name."""
    suites = []
    for name, path in builtin_manifests().items():
        data = tomllib.loads(path.read_text(encoding="utf-8"))
        kinds = data.get("kinds") or dict.fromkeys(question["type"] for question in data["questions"].values())
        suites.append(Builtin(name, data["size"], tuple(kinds), data["language"], data["licence"], data["description"]))
    return suites
