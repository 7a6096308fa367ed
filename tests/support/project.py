"""A folder with a table of cases and a `jevoss.toml`."""

import csv
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.models import first_option
from tests.support.server import serving
from tests.support.tunable import Reader, colour_items

DATA = 'suite = "cases.csv"\ntext = "Body"\nlabel = "Colour"\nquestion = "Which colour?"\n'
DATA_FLAGS = ["cases.csv", "--text", "Body", "--label", "Colour", "--question", "Which colour?"]


def write_cases(name="cases.csv", count=30, columns=("Body", "Colour")):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *((i["state"], i["targets"]["colour"]) for i in colour_items(count))])


def write_project(*lines):
    Path("jevoss.toml").write_text("\n".join(["[project]", *lines]), encoding="utf-8")


@contextmanager
def recording():
    """A server with a `url`, and the `requests` that it got."""
    requests, model = [], Reader()

    async def decide(request):
        requests.append(request)
        is_colours = all("red" in (each.get("criteria") or ()) for each in request["questions"].values())
        return await model(request) if is_colours else first_option(request)

    with serving(decide) as url:
        yield SimpleNamespace(url=url, requests=requests)
