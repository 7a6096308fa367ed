import json

import httpx2
import pytest
from typesafe_sdk import TypeSafeClient

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.protocol import Request, read_reply
from jevoss.runs.log import Run
from tests.support.acting import World
from tests.support.models import make_items
from tests.support.policies import QUESTIONS, TEAM, TUNED, Leaning, content, items, write_policy
from tests.support.server import serving
from tests.support.tunable import colour_items, robust


def post(url, state, questions):
    body = {"state": state, "questions": questions}
    return httpx2.post(f"{url}/v1/systemone", json=body, trust_env=False, verify=False)


def written():
    return items(12), Leaning(), content()


def fitted():
    cases, model = World(fraud=0.3, sharpen=2, places=2).suite(400)
    costs = {"review": 1, "mistake": 3, "missed": {"Fraud": 100}}
    return cases[:20], model, jevoss.calibrate(cases, model, costs=costs, protect="Fraud<=0.05").data


def with_text_model():
    model = robust(0.85)
    return colour_items(30, seed=1), model, jevoss.tune(jevoss.evaluate(colour_items(120), model)).data


@pytest.mark.parametrize("make", [written, fitted, with_text_model])
def test_eval_serve_ask_and_an_application_decide_alike(served, make):
    cases, model, source = make()
    table = read_table(Run(jevoss.evaluate(cases, model, policy=source)["run"]))
    base, policy, url = table.baseline, jevoss.load_policy(source), served(model, policy=source)
    expected = {
        (base.item_at(row).id, base.question_at(row).name): (label, "act" if table.acted[row] else "review")
        for row, label in enumerate(base.label_texts(base.label))
    }
    assert {action for _, action in expected.values()} == {"act", "review"}
    for case in cases:
        response = post(url, case["state"], case["questions"])
        answers = read_reply(response.content, Request("", case["questions"])).answers
        asked = jevoss.ask(case, model, policy=source)["answers"]
        decisions = policy.decide(jevoss.ask(policy.request(case["state"]), model), case["state"])
        assert asked == response.json()["answers"]
        for name, decision in decisions.items():
            assert (decision.answer, decision.action) == expected[case["id"], name]
            assert (answers[name].label, asked[name]["x_action"]) == expected[case["id"], name]


def test_a_yes_that_costs_chose_reads_as_yes(served):
    answer = post(served(Leaning(), policy=content()), "#0#", QUESTIONS).json()["answers"]["urgent"]
    assert answer == {"type": "noul", "noul": 0.51, "x_noul": 0.3, "x_action": "act"}


def test_options_in_another_order_get_the_order_of_the_fit(served):
    url = served(model := Leaning(), policy=content())
    backwards = QUESTIONS | {"team": TEAM | {"criteria": dict(reversed(TEAM["criteria"].items()))}}
    assert post(url, "#2#", backwards).json() == post(url, "#2#", QUESTIONS).json()
    assert list(model.requests[0]["questions"]["team"]["criteria"]) == list(TUNED["criteria"])


def fitted_under(name):
    """A policy that was fitted on "leaning-1", when it was asked for by `name`."""
    return content() | {"target": {"model": name}}


def test_each_reply_from_another_model_than_the_fits_says_that_no_guarantee_holds(served):
    model, warnings = Leaning(), []
    url = served(model, policy=fitted_under("jev-latest"), warn=warnings.append)
    before = post(url, "#1#", QUESTIONS).json()
    assert "x_warnings" not in before and not warnings
    model.name = "leaning-2"
    for _ in range(2):
        after = post(url, "#1#", QUESTIONS).json()
        assert (after["answers"], after["x_warnings"]) == (before["answers"], warnings)
    (warning,) = warnings
    assert all(part in warning for part in ('"leaning-1"', '"leaning-2"', "guarantee"))


@pytest.mark.parametrize(
    ("asked_for", "listed", "shown"),
    [
        ("jev-latest", "leaning-2", "leaning-2"),
        ("jev-latest", "jev-latest", "jev-latest"),
        ("leaning-2", "leaning-1", "leaning-2"),
        ("jev-latest", "leaning-1", None),
        ("leaning-1", "jev-latest", None),
    ],
)
def test_the_start_says_if_the_target_or_the_list_shows_another_name(served, asked_for, listed, shown):
    model, warnings = Leaning(), []
    upstream = served(model, model_name=listed)
    served(upstream, model_name=asked_for, policy=fitted_under("jev-latest"), warn=warnings.append)
    assert [shown in text and "no guarantee carries over" in text for text in warnings] == ([True] if shown else [])
    assert not model.requests


def test_another_question_or_model_is_warned_of_once(served):
    url = served(model := Leaning("other"), policy=fitted_under("jev-latest"), warn=(warnings := []).append)
    reworded = {"urgent": QUESTIONS["urgent"] | {"instructions": "Hurry?"}}
    for _ in range(2):
        assert post(url, "#1#", reworded).json()["answers"]["urgent"] == {
            "type": "noul",
            "noul": 0.98,
            "x_action": "review",
        }
    assert model.requests[0]["questions"] == reworded
    assert len(warnings) == 2


def test_the_legend_is_the_callers(served, model):
    (case,) = make_items(1, ["score"])
    original = case["questions"]["q0"]
    entry = {"original": original, "tuned": original | {"criteria": ["a secret", "b", "c"]}}
    assert "secret" not in post(served(policy={"policy": {"questions": {"q0": entry}}}), "x", {"q0": original}).text


def test_decide_takes_the_official_sdks_reply(served):
    policy, http = jevoss.load_policy(content()), httpx2.Client(trust_env=False)
    with TypeSafeClient(api_key="none", base_url=served(Leaning()), http_client=http) as client:
        reply = client.system_one("#0#", policy.questions)
    assert policy.decide(reply)["urgent"] == jevoss.Decision("yes", 0.3, "act")
    assert policy.decide(type(reply).model_validate_json(reply.model_dump_json())) == policy.decide(reply)


def test_ask_says_what_to_do(cli):
    with serving(Leaning()) as url:
        request = json.dumps(
            {"state": "#0#", "questions": {"urgent": QUESTIONS["urgent"], "team": TEAM | {"instructions": "?"}}}
        )
        done = cli("ask", request, "--endpoint", url, "--policy", write_policy())
    assert ("Act on it" in done.out, "Review it" in done.out, 'for "team"' in done.err) == (True, True, True)
