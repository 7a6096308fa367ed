"""What the server says: replies and errors in Jev's shapes to its callers, and warnings to its owner."""

import math
from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from jevoss.backends.base import Failure, Outcome
from jevoss.errors import brief
from jevoss.policy.calibration import conformal_set, parse_calibration
from jevoss.policy.deciding import Policy
from jevoss.policy.mismatches import mismatches
from jevoss.protocol import UNKNOWN_COUNTS, Answer, Request, labels, write_reply
from jevoss.results.messages import Message
from jevoss.target import DEFAULT_MODEL, Target

# Callers choose question ids, so what is remembered and said has to be bounded.
MAX_WARNINGS_OF_A_KIND = 64
# Jev's name for a request that is too long. Clients test for it, so it is passed on as it came.
_TOO_LONG = "max_tokens_exceeded"
# "unanswered" is not 5xx: a client would retry, and pay again for the same refusal.
_STATUS_BY_CAUSE = {"rejected": 400, "unanswered": 424, "limited": 429, "timeout": 504, "overloaded": 529}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    422: "value_error",
    424: "unanswered_error",
    429: "rate_limit_error",
    500: "api_error",
    502: "upstream_error",
    504: "upstream_error",
    529: "overloaded_error",
}
_NO_PROBABILITY = (
    "Some answers have no probability, so they can be neither calibrated nor found unsure. "
    "--mode sampled gives them one."
)


class RefusalError(Exception):
    """Ends a request with the status and the shape of error that Jev uses, so that its clients retry the right ones."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None, kind: str = "") -> None:
        kind = kind or _ERROR_TYPES.get(status, "api_usage_error")
        detail: Any = {"error_type": kind, "message": message}
        if status == 422:
            detail = [{"loc": ["body"], "msg": message, "type": kind}]
        self.response = web.json_response({"detail": detail}, status=status, headers=headers)


def refusal_for(failure: Failure) -> RefusalError:
    """For a request that the target did not answer.

    A refused upstream key is 502, since a 401 would blame the caller's key. The upstream's own words are passed
    on only when they concern the request: others can name the account or quote part of its key.
    """
    said = failure if failure.cause in ("rejected", "unanswered") else failure.message
    return RefusalError(
        _STATUS_BY_CAUSE.get(failure.cause, 502),
        f"from the model behind this server: {said}",
        {"Retry-After": str(math.ceil(failure.wait))} if failure.wait else None,
        _TOO_LONG if failure.detail == _TOO_LONG else "",
    )


class Replies:
    """Writes each reply afresh, so that it has the same fields whichever model answered."""

    def __init__(self, target: Target, policy: Policy | None, warn: Callable[[str], None]) -> None:
        self._target = target
        self._policy = policy
        self._calibration = parse_calibration(target.calibration) if target.calibration else None
        self._warn = warn
        self._said: defaultdict[object, set[str]] = defaultdict(set)

    def write(self, request: Request, coverage: float | None, outcome: Outcome) -> bytes:
        """`request` is the caller's, before a policy reworded it."""
        assert outcome.reply is not None
        reply, acted = self._policy.apply_for(request, outcome.reply) if self._policy else (outcome.reply, None)
        filled = replace(reply, model=reply.model or self._target.model, usage=outcome.usage)
        data = msgspec.json.decode(write_reply(filled, request, acted))
        # The protocol requires both counts, and has no way to say that one is unknown.
        if unknown := [count for count in ("input_tokens", "output_tokens") if count not in data["usage"]]:
            data["usage"] |= dict.fromkeys(unknown, 0) | {UNKNOWN_COUNTS: unknown}
        if self._policy and (doubts := self._policy.mismatches(reply.models, mode=self._target.mode)):
            data["x_warnings"] = list(map(str, doubts))
        if coverage is not None:
            for name, answer in reply.answers.items():
                if isinstance(answer, Answer) and request.questions[name]["type"] != "noul":
                    data["answers"][name] |= self._conformal_set(request, name, answer, coverage)
        return msgspec.json.encode(data)

    def _conformal_set(self, request: Request, name: str, answer: Answer, coverage: float) -> dict[str, Any]:
        # Thresholds fitted on one model promise nothing about a mixture of two.
        if self._calibration and self._target.fallback is None and answer.probs:
            question = request.questions[name]
            options = labels(question, request.abstain)
            found = conformal_set(
                self._calibration, question["type"], request.language, options, answer.probs, coverage
            )
            if found is not None:
                kept, level = found
                return {"set": kept if answer.label in kept else [*kept, answer.label], "coverage": level}
        return {"coverage": None}

    def model_list(self, upstream: Any) -> dict[str, Any]:
        """One model, under its own name and the alias that clients send by default.

        `resume` compares this list to notice a changed model, so it holds what changes answers and nothing else.
        """
        description = describe(self._target)
        if self._policy:
            description += f", under policy {sha256(msgspec.json.encode(self._policy.content.policy)).hexdigest()[:12]}"
        # The date is required. The epoch stands for unknown.
        released = _release_dates(upstream).get(self._target.model) or "1970-01-01"
        fields = {"description": f"{description}, served by jevoss", "release_date": released}
        return {"models": [{"name": name, **fields} for name in dict.fromkeys((DEFAULT_MODEL, self._target.model))]}

    def warn_once(self, *warnings: str | Message) -> None:
        """There is no report to put a warning in, so the owner hears it when it first arises."""
        for warning in warnings:
            said, text = self._said[getattr(warning, "code", None)], str(warning)
            if text not in said and len(said) < MAX_WARNINGS_OF_A_KIND:
                said.add(text)
                self._warn(text)

    def warn_at_start(self, upstream: Any) -> None:
        """Of what the target and the server's list of models show, before any call is paid for."""
        if self._policy is None:
            return
        self.warn_once(*self._policy.mismatches(mode=self._target.mode))
        fit, model = self._policy.content, self._target.model
        # The name that the fit asked for may be an alias, or be ignored. Then only the list can tell more.
        shown = list(_release_dates(upstream)) if model == fit.target.model else [model]
        if fit.policy.models and shown and set(fit.policy.models).isdisjoint([model, *shown]):
            self.warn_once(
                f"The policy was fitted on {', '.join(fit.policy.models)}, but the model here goes by "
                f"{brief(', '.join(shown))}. If that is another model or version, no guarantee carries over, and "
                'each reply says so in "x_warnings".'
            )

    def warn_about(self, request: Request, outcome: Outcome) -> None:
        reply = outcome.reply
        if reply is None:
            return
        self.warn_once(*(flag.warning() for flag in sorted(reply.flags)))
        if self._policy:
            self.warn_once(*self._policy.mismatches(reply.models, [request]))
        if self._calibration:
            self.warn_once(*mismatches(self._calibration, reply.models[:1], request.questions.items()))
        has_bare_label = any(isinstance(answer, Answer) and not answer.probs for answer in reply.answers.values())
        if has_bare_label and (self._calibration or self._target.fallback):
            self.warn_once(_NO_PROBABILITY)


def _release_dates(upstream: Any) -> dict[str, str]:
    """By name, from a list of models in Jev's shape."""
    try:
        return {str(entry["name"]): str(entry.get("release_date") or "") for entry in upstream["models"]}
    except (LookupError, TypeError):
        return {}


def describe(target: Target) -> str:
    """The model and its modes in a few words, without its address."""
    parts = [f"{target.model} ({target.backend})"]
    if target.mode != "single":
        parts.append(target.mode if target.mode == "logprobs" else f"{target.mode} with {target.samples} samples")
    if target.calibration:
        temperatures = (target.calibration.get("temperatures") or {}).items()
        parts.append(" ".join(["calibrated", *(f"{group}={value:.4g}" for group, value in temperatures)]))
    if target.fallback is not None:
        parts.append(f"under {target.fallback_below:g} falling back to {describe(target.fallback)}")
    return ", ".join(parts)
