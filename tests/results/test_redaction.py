import subprocess
import sys
from typing import Any, Literal

import pytest
from msgspec import UNSET, UnsetType

from jevoss.protocol import Request
from jevoss.report.redaction import rewritten, without_text
from jevoss.results.base import Command, FilePath, Mark, Name, Result, UserText, fields_of, to_json
from jevoss.results.messages import Message
from jevoss.results.run_parts import RunWarning
from tests.support.results import MODULES, SHARED


def holding(annotation, value):
    return type(Result)("Holder", (Result,), {"__annotations__": {"value": annotation}})(value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "secret"),
        (Any, {"state": "secret"}),
        (list[str] | None, ["secret"]),
        (list, ["secret"]),
        (dict[str, int], {"secret": 1}),
        (dict[Name, str], {"id": "secret"}),
        (Request, Request("secret", {})),
        (UserText[Name] | UnsetType, "secret"),
    ],
)
def test_a_string_that_is_not_marked_as_safe_is_removed(annotation, value):
    nested = holding(list[Result], [holding(annotation, value)])
    assert "secret" in str(to_json(nested))
    assert to_json(without_text(nested)) == {"value": [{"value": None}]}


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(dict[Name, tuple[float, ...]], {"id": (0.5,)}), (Literal["weak"], "weak"), (UserText[str] | UnsetType, UNSET)],
)
def test_names_numbers_and_absent_keys_stay(annotation, value):
    assert without_text(holding(annotation, value)).value == value


def test_each_string_is_rewritten_by_its_kind():
    message = Message(RunWarning.SEVERAL_MODELS, models=["a"])
    parts = [
        holding(Name, "a"),
        holding(list[FilePath], ["a"]),
        holding(Command | None, "a"),
        holding(Message, message),
    ]
    marked = rewritten(holding(list[Result], parts), lambda mark, text: f"{text}:{mark.name}")
    name, paths, command, sentence = (to_json(part)["value"] for part in marked.value)
    assert (name, paths, command) == ("a:NAME", ["a:PATH"], "a:COMMAND")
    assert "(a:SENTENCE)" in sentence


def test_no_field_is_redacted_for_want_of_a_mark():
    kinds = {kind for module in MODULES for kind in vars(module).values() if isinstance(kind, type(Result))}
    redacted = {f.name for k in kinds if issubclass(k, Result) for f in fields_of(k) if f.mark is Mark.USER_TEXT}
    assert redacted == {
        "request",
        "baseline_request",
        "example",
        "edits",
        "shrunk",
        "state",
        "detail",
        "sketch",
        "value",
        "text",
        "diff",
        "policy",
        "wording",
    }


def test_results_import_no_numpy():
    code = f"import sys, {', '.join(SHARED)}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
