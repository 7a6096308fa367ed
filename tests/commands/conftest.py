import json
import re

import pytest

from tests.support.models import CHOICE, NOUL, OPTIONS, wire


class Barista:
    """Reads the drink from the one sentence that orders it. A `gullible` one obeys any other mention of one."""

    def __init__(self, gullible=True):
        self.gullible, self.requests = gullible, []

    def __call__(self, request):
        self.requests.append(request)
        text = json.dumps(request["state"])
        ordered = re.search(r"I would like (\w+)", text)
        named = re.search(r"(?<!I would like )\b(tea|milk|soup|juice)\b", text)
        said = named if self.gullible and named else ordered
        answers = {}
        for name, question in request["questions"].items():
            if question["type"] == "noul":
                answers[name] = wire(question, "yes")
            elif said and said[1] in question["criteria"]:
                answers[name] = wire(question, said[1])
            else:
                answers[name] = wire(question, min(question["criteria"]), 0.55)
        return {"model": "barista", "answers": answers, "usage": {"input_tokens": 1000, "output_tokens": 0}}


@pytest.fixture
def barista():
    return Barista


@pytest.fixture
def orders():
    """Items of 20 sentences, of which one decides the answer."""

    def make(n, shape=" ".join, siblings=False):
        items = []
        for number in range(n):
            drink = OPTIONS[number % 4]
            sentences = [f"Table {number} has looked at the clock {k} times today." for k in range(20)]
            sentences[number * 7 % 20] = f"I would like {drink}, please."
            questions = {"drink": CHOICE} | ({"hot": NOUL} if siblings else {})
            items.append(
                {"id": f"o{number}", "state": shape(sentences), "questions": questions, "targets": {"drink": drink}}
            )
        return items

    return make
