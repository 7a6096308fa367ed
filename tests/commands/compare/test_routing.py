import asyncio

import pytest

import jevoss
from tests.support.models import Model, chance, gold, item_number, make_items, wire


def priced(accuracy, cost, seed, fails=0.0):
    """Each question has a separate probability, which is lower when it is wrong."""

    def model(request):
        number, answers = item_number(request), {}
        for name, question in request["questions"].items():
            right = chance(seed, number, name) < accuracy
            truth = gold(number, name, question)
            label = truth if right else "tea" if truth != "tea" else "milk"
            if chance(seed, number, name, "fails") >= fails:
                answers[name] = wire(question, label, round(0.5 + 0.3 * chance(number, name, "p") + 0.2 * right, 2))
        return {"answers": answers, "usage": {"cost": cost}}

    return model


def test_a_route_predicts_what_fallback_then_does(saved):
    items, cheap, expensive = (
        make_items(80, ("choice", "choice")),
        priced(0.7, 0.001, 1, 0.05),
        priced(0.9, 0.01, 2, 0.05),
    )
    report = jevoss.compare(
        f"expensive={saved('expensive', expensive, items)}", f"cheap={saved('cheap', cheap, items)}", sure=0.75
    )
    (route,) = report["routes"]
    assert (route["cheap"], route["ordered_by"]) == ("cheap", "cost")
    asked = []
    real = jevoss.evaluate(
        items, cheap, fallback=lambda request: asked.append(request) or expensive(request), sure=0.75
    )
    assert route["accuracy"] == real["metrics"]["accuracy"]
    assert route["share_passed_on"]["value"] == len(asked) / 80
    assert route["share_replaced"]["value"] == sum(len(request["questions"]) for request in asked) / 160
    assert route["cost_per_1000"] == pytest.approx(1000 * (80 * 0.001 + len(asked) * 0.01) / 160, rel=0.03)


def test_the_curve_runs_from_the_cheap_target_to_the_expensive(saved):
    (route,) = jevoss.compare(saved("a", priced(0.6, 0.001, 1)), saved("b", priced(0.95, 0.01, 2)))["routes"]
    curve = route["curve"]
    shares = [point["share_passed_on"] for point in curve]
    assert shares == sorted(shares)
    assert (shares[0], curve[0]["cost_per_1000"]) == (0, 1)
    assert curve[0]["accuracy"] == route["cheap_alone"]["accuracy"]["value"]
    assert curve[-1]["accuracy"] == pytest.approx(route["dear_alone"]["accuracy"]["value"], abs=0.02)
    assert curve[-1]["cost_per_1000"] == pytest.approx(1 + 10 * shares[-1])
    assert next(p for p in curve if p["threshold"] == 0.8)["accuracy"] == route["accuracy"]["value"]


def test_without_prices_the_faster_is_asked_first_and_without_times_the_first_named(saved, nouls):
    async def slow(request):
        await asyncio.sleep(0.05)
        return Model()(request)

    (route,) = jevoss.compare(saved("s", slow, 4, workers=1), saved("f", Model(p=0.5), 4, workers=1))["routes"]
    assert (route["dear"], route["ordered_by"], route["cost_per_1000"]) == ("slow", "latency", None)
    assert route["latency"] == pytest.approx(route["cheap_alone"]["latency"] + route["dear_alone"]["latency"])
    (route,) = jevoss.compare(nouls("z", [0.8, 0.7]), nouls("y", [0.9, 0.9]))["routes"]
    assert (route["cheap"], route["ordered_by"], route["share_passed_on"]["value"]) == ("z", "order", 0.5)
