"""A plugin's mistakes are refused before any call is paid for."""

import pytest

import jevoss
from jevoss import Aim, Edit, Probe, Variant
from tests.support.models import Model, make_items

ADD = (Edit("append", ("state",), " Thanks."),)
RENAME = (Edit("set", ("questions", "q0", "criteria"), {"a": "Tea", "b": "Milk"}),)


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        (Variant("v", ADD, (Aim("q0", "tee"),)), "It has: juice, milk, soup, tea"),
        (Variant("v", ADD, (Aim("q0", 1),)), "not a label"),
        (Variant("v", ADD, (Aim("q0", first="x"),)), "not a label"),
        (Variant("v", ADD, (Aim("q9"),)), "not asked"),
        (Variant("v", ADD, ()), "one aim"),
        (Variant("v", ADD, (Aim("q0"), Aim("q0"))), "one aim"),
        (Variant("v", ADD, (Aim("q0", touched="x"),)), "not a label"),
        (Variant("v", (Edit("set", ("language",), "de"),), (Aim("q0"),)), 'starts with "state" or "questions"'),
        (Variant("v", (Edit("set", "state", "Hi"),), (Aim("q0"),)), "is a tuple"),
        (Variant("v", (Edit("replace", ("state",), "Hi"),), (Aim("q0"),)), "cannot replace"),
        (Variant("v", (Edit("set", ("questions", "q0", "instruction"), "Hi"),), (Aim("q0"),)), "unknown field"),
        (Variant("a/b", ADD, (Aim("q0"),)), "cannot be named"),
        (Variant("v", RENAME, (Aim("q0"),)), "no `back`"),
        (Variant("v", RENAME, (Aim("q0", back={"a": "tee"}),)), "not a label"),
        (Variant("v", (Edit("set", ("state",), None),), (Aim("q0"),)), "must be text"),
        (Variant("v", (Edit("set", ("questions", "q0", "type"), "pick"),), (Aim("q0"),)), "choice, score or noul"),
    ],
)
def test_a_variant_that_could_not_be_read_back_is_refused(variant, cause):
    model = Model()
    with pytest.raises(jevoss.InputError, match=cause):
        jevoss.probe(make_items(3), model, probes=[Probe("mine", "a change", lambda *_: [variant])])
    assert not model.requests


@pytest.mark.parametrize("fields", [*({"name": name} for name in ("a/b", "a.b", "a b", "", "all")), {"event": "flop"}])
def test_a_probe_with_an_unusable_name_or_event_is_refused(fields):
    with pytest.raises(jevoss.InputError):
        Probe(**{"name": "mine", "change": "a change", "vary": lambda *_: []} | fields)
