import ast
from pathlib import Path
from string import Formatter

import pytest

import jevoss
from jevoss.results.command import GateReason
from jevoss.results.estimate import Estimate
from jevoss.results.messages import Code, Message
from jevoss.results.probe import Advice
from jevoss.results.run_parts import RunWarning
from tests.support.results import MODULES

KINDS = {kind for module in MODULES for kind in vars(module).values() if kind in Code.__subclasses__()}
CODES = {f"{kind.__name__}.{code.name}": code for kind in KINDS for code in kind}
NODES = [
    node
    for path in Path(jevoss.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
]


def named_codes(node):
    return {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Attribute)} & CODES.keys()


def placeholders(code):
    return {name.partition(".")[0] for _, name, _, _ in Formatter().parse(code.value) if name}


def test_a_message_is_given_every_value_that_its_template_names():
    """A type checker cannot see this, and a rare warning would fail only when it is shown."""
    calls = [n for n in NODES if isinstance(n, ast.Call) and getattr(n.func, "id", "") in ("Message", "missing")]
    uses = [(name, {keyword.arg for keyword in call.keywords}) for call in calls for name in named_codes(call.args[0])]
    assert len(uses) > 50
    assert [name for name, given in uses if not placeholders(CODES[name]) <= given] == []


def test_every_code_is_used():
    used = {f"{n.value.id}.{n.attr}" for n in NODES if isinstance(n, ast.Attribute) and isinstance(n.value, ast.Name)}
    assert CODES.keys() - used == set()


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (Message(RunWarning.SEVERAL_MODELS, models=list("abcdef")), "(a, b, c, d and 2 more)"),
        (Message(RunWarning.NOTE, text="{braces} stay"), "{braces} stay"),
        (Message(GateReason.FAILED, value=0.89997, bound=0.9), "it is 0.89997"),
        (Message(Advice.REMOVES_FLIPS, orders=2, share=0.996), "removes 99.6% of"),
        (Message(Advice.BETTER_FORM, advice="Ask", drop=Estimate(-0.2, -0.3, -0.1, 9)), "20.0 points (10.0 to 30.0)"),
    ],
)
def test_a_message_reads_as_its_sentence(message, text):
    assert text in str(message)
