"""What Anthropic's API and the `claude` program have in common."""

from msgspec import Struct

from jevoss.backends.base import Backend
from jevoss.backends.chat import prompt
from jevoss.errors import brief
from jevoss.protocol import NoAnswer, Usage
from jevoss.target import Target

_STOPS = {
    "refusal": prompt.REFUSED,
    "max_tokens": prompt.CUT_OFF,
    "model_context_window_exceeded": "the reply was cut off at the end of the model's context",
    "schema_enforcement_failed": "the model's reply did not fit the schema",
}


class Claude(Backend):
    default_model = "claude-haiku-5-5"
    named_by_model = True
    family = "claude"
    gives_probabilities = False
    one_question = True
    rewrites = True

    @classmethod
    def price_provider(cls, target: Target) -> str:
        return "anthropic"

    @classmethod
    def may_think(cls, target: Target) -> bool:
        """Of Claude 5.5, only Haiku is known to do without."""
        return target.thinks or "haiku" not in target.model.lower()


class ClaudeUsage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def total(self, cost: float | None = None) -> Usage:
        """Anthropic counts fresh, read and written input apart."""
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        tokens = None if self.input_tokens is None else self.input_tokens + (read or 0) + (written or 0)
        return Usage(tokens, self.output_tokens, read, written, cost)


def effort(target: Target) -> str:
    return {"on": "high", "auto": "medium"}.get(target.reasoning or "", "low")


def stopped(reason: str | None, category: str | None = None) -> NoAnswer:
    """Why there is no answer, from a `stop_reason`."""
    text = _STOPS.get(reason or "", f"the model stopped without an answer ({brief(reason, 40)})")
    return NoAnswer(f"{text} ({brief(category, 40)})" if category else text)
