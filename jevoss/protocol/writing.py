"""Writing replies, for backends and modes that compute them."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from jevoss.protocol.types import (
    ACTION,
    FLAGS,
    LABEL_ONLY,
    LEVEL,
    OTHER_MODELS,
    Answer,
    Content,
    NoAnswer,
    Question,
    Reply,
    Request,
    labels,
    likeliest_level,
)


def write_reply(reply: Reply, request: Request, acted: Collection[str] | None = None) -> bytes:
    """A `/v1/systemone` body that `read_reply` reads back as `reply`. `acted` is what a policy acts on."""
    usage = msgspec.to_builtins(reply.usage)
    if reply.truncated:
        usage["truncated"] = True
    answers = {
        name: _write_answer(reply.answers[name], question, request.abstain)
        for name, question in request.questions.items()
    }
    if acted is not None:
        answers = {name: wire | {ACTION: "act" if name in acted else "review"} for name, wire in answers.items()}
    body = {"model": reply.model, "answers": answers, "usage": usage}
    if reply.flags:
        body[FLAGS] = sorted(reply.flags)
    if reply.other_models:
        body[OTHER_MODELS] = reply.other_models
    return msgspec.json.encode(body)


def _write_answer(answer: Answer | NoAnswer, question: Question, abstain: bool) -> dict[str, Any]:
    if isinstance(answer, NoAnswer):
        return {"type": "refusal", "reason": answer.reason}
    kind, options = question["type"], labels(question, abstain)
    probs = answer.probs or tuple(float(option == answer.label) for option in options)
    wire: dict[str, Any] = {"type": kind}
    if kind == "noul":
        wire["noul"] = probs[1]
        yes = answer.label == "yes"
        if yes != (probs[1] >= 0.5):
            # Costs can choose the less likely side, and clients read the answer from this number alone.
            wire |= {"noul": 0.51 if yes else 0.49, "x_noul": probs[1]}
    elif kind == "choice":
        chance = 1 / len(options)
        wire["choice"] = answer.label
        wire["confidence"] = max(0.0, (max(probs) - chance) / (1 - chance)) if chance < 1 else 1.0
    else:
        wire |= _score_fields(question["criteria"], probs)
        if likeliest_level(options, probs, wire["score"]) != answer.label:
            wire[LEVEL] = answer.label
    if kind != "noul":
        wire["probabilities"] = dict(zip(options, probs, strict=True))
    if answer.probs is None:
        wire[LABEL_ONLY] = True
    if answer.label_mass is not None:
        wire["x_label_mass"] = answer.label_mass
    if answer.review:
        wire[ACTION] = "review"
    return wire


def _score_fields(levels: Sequence[Content], probs: Sequence[float]) -> dict[str, Any]:
    """The mean level and TypeSafe's measure of concentration, over the real levels (not `unknown`)."""
    n = len(levels)
    total = sum(probs[:n])
    shares = [p / total for p in probs[:n]] if total else [1 / n] * n
    mode = shares.index(max(shares))
    widest = sum(abs(i - (n - 1) / 2) for i in range(n)) / n
    spread = sum(p * abs(i - mode) for i, p in enumerate(shares))
    return {
        "score": min(sum(i * p for i, p in enumerate(shares)), n - 1.0),
        "confidence": max(0.0, 1 - spread / widest) if widest else 1.0,
        "legend": {str(i): level for i, level in enumerate(levels)},
    }
