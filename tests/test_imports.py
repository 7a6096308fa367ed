"""Imports between the packages of jevoss point one way."""

import ast
from pathlib import Path

import pytest

import jevoss

ROOT = Path(jevoss.__file__).parent
# Lowest first. Each may import only from the rows above its own.
LAYERS = [
    {"atomic", "errors", "notices", "version", "target"},
    {"citation", "protocol", "registry", "settings", "urls"},
    {"items", "text", "variants"},
    {"results"},
    {"policy", "probes", "suites"},
    {"attacks", "backends", "stats"},
    {"scheduler", "targets"},
    {"runs"},
    {"logs"},
    {"serve"},
    {"analysis"},
    {"reports", "stages"},
    {"api"},
    {"commands"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported(path):
    """The parts of jevoss that a file imports, wherever in it the import stands."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = f"{prefix}{alias.name}".split(".")
                if top == "jevoss":
                    yield rest[0] if rest and rest[0] in LEVEL else "__init__"


def part_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def test_every_part_has_a_layer():
    assert {part_of(path) for path in ROOT.rglob("*.py")} == set(LEVEL)


@pytest.mark.parametrize("part", sorted(LEVEL))
def test_a_part_imports_only_from_lower_layers(part):
    upward = [
        f"{path.relative_to(ROOT)} imports {other}"
        for path in ROOT.rglob("*.py")
        if part_of(path) == part
        for other in imported(path)
        if other != part and LEVEL[other] >= LEVEL[part]
    ]
    assert upward == []
