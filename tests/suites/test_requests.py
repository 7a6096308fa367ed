import io
import json

import pytest

from jevoss.errors import InputError
from jevoss.protocol import Request
from jevoss.suites import read_request
from jevoss.text import read_text

QUESTIONS = {"q": {"type": "noul", "instructions": "Größe?"}}
BODY = {"model": "m", "state": "s", "questions": QUESTIONS}
TEXT = json.dumps(BODY, ensure_ascii=False)


def test_a_request_is_read_from_text_a_file_standard_input_or_a_finding(write, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-8-sig")), encoding="cp1252"))
    for given in (TEXT, write("r.json", "\ufeff" + TEXT), "-", json.dumps({"probe": "noul", "request": BODY})):
        assert read_request(given) == (Request("s", QUESTIONS), {"model": "m"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"state": "é",\n}', "r.json, line 3: not valid JSON: trailing comma"),
        ('{"State": "s"}', 'r.json: the request has no "state"'),
        ("", "r.json is empty"),
        (TEXT.encode("utf-16"), "r.json is not UTF-8 text"),
    ],
)
def test_a_bad_request_names_its_file(write, content, cause):
    with pytest.raises(InputError, match=cause):
        read_request(write("r.json", content))


def test_text_is_refused_when_missing_too_large_or_in_no_known_encoding(write):
    path = write("a.txt", "é" * 10)
    assert read_text(path, limit=10) == "é" * 10
    with pytest.raises(InputError, match="too large"):
        read_text(path, limit=9)
    with pytest.raises(InputError, match="not a known text encoding"):
        read_text(path, "base64")
    with pytest.raises(InputError, match="cannot read"):
        read_text(path + "x")
