"""What the server says, in TypeSafe's shapes."""

from collections.abc import Collection
from datetime import date
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from jevoss.policy.calibration import parse_calibration
from jevoss.policy.deciding import Policy
from jevoss.policy.tempering import conformal_set
from jevoss.protocol import UNKNOWN_COUNTS, Answer, Reply, Usage, labels, write_reply
from jevoss.serve.body import Asked
from jevoss.target import DEFAULT_MODEL, Target


def reply_for(
    target: Target, asked: Asked, reply: Reply, usage: Usage, acted: Collection[str] | None
) -> dict[str, Any]:
    """The reply is written afresh, so it has the same fields whichever model answered."""
    reply = replace(reply, model=reply.model or target.model, usage=usage)
    data: dict[str, Any] = msgspec.json.decode(write_reply(reply, asked.request, acted))
    # The protocol requires both counts, and has no way to say that one is unknown.
    if unknown := [count for count in ("input_tokens", "output_tokens") if count not in data["usage"]]:
        data["usage"] |= dict.fromkeys(unknown, 0) | {UNKNOWN_COUNTS: unknown}
    if asked.coverage is not None:
        for name, question in asked.request.questions.items():
            answer = reply.answers[name]
            if question["type"] != "noul" and isinstance(answer, Answer):
                data["answers"][name] |= _set_fields(target, asked, name, answer)
    return data


def _set_fields(target: Target, asked: Asked, name: str, answer: Answer) -> dict[str, Any]:
    request, coverage = asked
    # Thresholds fitted on one model promise nothing about a mixture of two.
    if coverage and target.calibration and target.fallback is None and answer.probs is not None:
        question = request.questions[name]
        options = labels(question, request.abstain)
        calibration = parse_calibration(target.calibration)
        shortlist = conformal_set(calibration, question["type"], request.language, options, answer.probs, coverage)
        if shortlist is not None:
            kept, level = shortlist
            return {"set": kept if answer.label in kept else [*kept, answer.label], "coverage": level}
    return {"coverage": None}


def model_list(target: Target, upstream: Any, policy: Policy | None) -> dict[str, Any]:
    """One model, under its own name and the alias that clients send by default.

    `resume` compares this list to notice a changed model, so it holds what changes answers and nothing else.
    """
    listed = upstream.get("models") if isinstance(upstream, dict) else None
    entries = (
        [m for m in listed if isinstance(m, dict) and m.get("name") == target.model] if type(listed) is list else []
    )
    released = entries[0].get("release_date") if entries else None
    rule = f", under policy {sha256(msgspec.json.encode(policy.content.policy)).hexdigest()[:12]}" if policy else ""
    fields = {
        "description": f"{describe(target)}{rule}, served by jevoss",
        # The field is required. The epoch stands for unknown.
        "release_date": released if isinstance(released, str) else date(1970, 1, 1).isoformat(),
    }
    return {"models": [{"name": name, **fields} for name in dict.fromkeys((DEFAULT_MODEL, target.model))]}


def describe(target: Target) -> str:
    """The model and its modes in a few words, without its address."""
    parts = [f"{target.model} ({target.backend})"]
    if target.mode != "single":
        parts.append(target.mode + ("" if target.mode == "logprobs" else f" with {target.samples} samples"))
    if target.calibration:
        temperatures = (target.calibration.get("temperatures") or {}).items()
        parts.append(" ".join(["calibrated", *(f"{group}={value:.4g}" for group, value in temperatures)]))
    if target.fallback is not None:
        parts.append(f"under {target.fallback_below:g} falling back to {describe(target.fallback)}")
    return ", ".join(parts)
