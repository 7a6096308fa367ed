"""A policy with every part, and a model whose answers it is known to repair."""

import json
from pathlib import Path

import msgspec
import numpy as np

from jevoss.policy.text_model import Features, TextModel, pack
from jevoss.protocol import labels
from tests.support.models import chance, item_number

QUOTED = "my card was stolen by Zanzibar"
TEAMS = ("Fraud", "Fees", "Cards")
TEAM = {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(TEAMS)}
TUNED = TEAM | {"criteria": {team: f"For {team}, such as: {QUOTED} {at}" for at, team in enumerate(TEAMS)}}
URGENT = {"type": "noul", "instructions": "Is it urgent?"}
QUESTIONS = {"team": TEAM, "urgent": URGENT}
COSTS = {"review": 1, "mistake": 3}


def truth(number):
    return {"team": TEAMS[number % 3], "urgent": "yes" if number % 3 == 0 else "no"}


def items(n, questions=QUESTIONS):
    return [
        {"id": f"i{at}", "state": f"Case #{at}# came in. It has two sentences.", "questions": questions}
        | {"targets": {name: {"label": truth(at)[name]} for name in questions if name in QUESTIONS}}
        for at in range(n)
    ]


class Leaning:
    """It needs descriptions to tell teams apart, and even then leans to Fees. It says yes to nothing."""

    def __init__(self, name="leaning-1"):
        self.name, self.requests = name, []

    def __call__(self, request):
        self.requests.append(request)
        answers = {name: self.answer(request, name, question) for name, question in request["questions"].items()}
        return {"model": self.name, "answers": answers}

    def answer(self, request, name, question):
        number = item_number(request)
        if name != "team":
            yes = 0.3 if truth(number)["urgent"] == "yes" else 0.02
            yes = yes if question["instructions"] == URGENT["instructions"] else 1 - yes
            shares = {"yes": yes, "no": 1 - yes}
            return {"noul": yes} if question["type"] == "noul" else {"choice": "no", "probabilities": shares}
        strength = 3 + 12 * chance(number)
        weights = {
            option: (strength if f"For {truth(number)['team']}," in str(text) else 1)
            * (20 if "Fees" in f"{option} {text}" else 1)
            for option, text in question["criteria"].items()
        }
        shares = {option: weights[option] / sum(weights.values()) for option in labels(question)}
        return {"choice": max(shares, key=shares.get), "probabilities": shares}


def content():
    """The correction of `team` removes the lean, and reads `urgent` too. Costs choose an unlikely "yes"."""
    inputs = [
        {"question": "team", "labels": list(TEAMS), "floor": 1e-4},
        {"question": "urgent", "labels": ["no", "yes"], "floor": 1e-4},
    ]
    weights = [[0, 0, 0, 0, 0.1], [0] * 5, [0] * 5]
    correction = {"kind": "combined", "inputs": inputs, "scale": 1, "bias": [0, -3, 0], "weights": weights}
    team = {"original": TEAM, "tuned": TUNED, "correction": correction, "rule": {"threshold": 0.8, "costs": COSTS}}
    urgent = {"original": URGENT, "rule": {"threshold": 0, "costs": COSTS | {"missed": {"yes": 20, "no": 1}}}}
    policy = {"format": 1, "questions": {"team": team, "urgent": urgent}, "models": ["leaning-1"]}
    return json.loads(json.dumps({"policy": policy}))


def reading_content(sure=None):
    """Its text model makes "burglar" a yes to `urgent`, whatever the model says."""
    data, weights = content(), pack(np.array([[-7, 7], [0, 0]]))
    urgent = data["policy"]["questions"]["urgent"]
    urgent["text_model"], urgent["rule"] = TextModel(weights, (0, 0)), {"threshold": 0.6}
    own = {"question": "urgent", "labels": ["no", "yes"], "floor": 1e-4}
    urgent["correction"] = {"kind": "cut", "inputs": [own], "scale": 1, "text_scale": 50, "sure": sure}
    data["policy"] |= {"format": 2, "features": Features((" burglar ", " case "), pack(np.ones(2)))}
    return json.loads(msgspec.json.encode(data))


def write_policy(data=None, name="policy.json", **how):
    Path(name).write_text(json.dumps(data or content(), **how), encoding="utf-8")
    return name
