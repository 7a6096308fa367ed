import re
from pathlib import Path

import yaml

from jevoss.commands.about import BIBTEX
from jevoss.version import __version__

CFF = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text(encoding="utf-8"))


def as_bibtex_fields(work):
    (author,) = work["authors"]
    fields = {
        "author": f"{{{author['name']}}}" if "name" in author else f"{author['family-names']}, {author['given-names']}",
        "title": f"{{{work['title']}}}",
        "year": str(work["year"]),
        "version": work.get("version"),
        "url": work.get("repository-code"),
    }
    return {name: value for name, value in fields.items() if value}


def test_bibtex_and_the_citation_file_list_the_same_works():
    entries = [dict(re.findall(r"^  (\w+) += \{(.*)\},?$", entry, re.M)) for entry in BIBTEX.split("@software")[1:]]
    assert entries == [as_bibtex_fields(work) for work in (CFF["preferred-citation"], *CFF["references"])]
    assert len(entries) == 4


def test_the_citation_file_describes_this_release():
    assert CFF["version"] == __version__
    assert all(CFF[field] == CFF["preferred-citation"][field] for field in ("title", "authors", "version"))
