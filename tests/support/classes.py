"""Runs whose every answer is written down."""

import jevoss
from tests.support.models import item_number, wire


def scripted(p=0.8, options=None, **questions):
    """Items and a model. Each question has a (label, answer) for each item; None is no label, or a refusal."""
    asked = {}
    for name, rows in questions.items():
        labels = options or sorted({label for row in rows for label in row if label})
        asked[name] = {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(labels)}
    items = [
        {
            "id": f"i{n}",
            "state": f"Case #{n}#",
            "questions": asked,
            "targets": {name: {"label": label} for name, (label, _) in zip(questions, row, strict=True) if label},
        }
        for n, row in enumerate(zip(*questions.values(), strict=True))
    ]

    async def model(request):
        said = {name: rows[item_number(request)][1] for name, rows in questions.items()}
        return {"answers": {name: wire(asked[name], answer, p) for name, answer in said.items() if answer}}

    return items, model


def evaluated(**questions):
    return jevoss.evaluate(*scripted(**questions))


def fraud(missed, caught=0, others=97):
    return [("Fraud", "ok")] * missed + [("Fraud", "Fraud")] * caught + [("ok", "ok")] * others
