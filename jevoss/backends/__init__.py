"""One module a wire dialect, and the modes that wrap any of them.

Code elsewhere learns about a backend from what its class declares, never from its name.
"""

from functools import cache

from jevoss.backends.base import Backend
from jevoss.registry import Registry
from jevoss.target import DEFAULT_BACKEND, Target

FUNCTION_BACKEND = "function"
"""The backend of a target that is a Python function."""

BACKENDS: Registry[type[Backend]] = Registry(
    "backend",
    {
        DEFAULT_BACKEND: "jevoss.backends.systemone:SystemOne",
        "openai-decisions": "jevoss.backends.openai:OpenAIDecisions",
        "openai": "jevoss.backends.openai:OpenAIChat",
        "anthropic": "jevoss.backends.claude:Anthropic",
        "claude-cli": "jevoss.backends.claude:ClaudeCli",
        FUNCTION_BACKEND: "jevoss.backends.function:Function",
        "local": "jevoss.backends.local:Local",
        "transformers": "jevoss.backends.transformers:Transformers",
    },
)
# A search for plugins takes milliseconds, and a backend is looked up for every request.
_backend_named = cache(BACKENDS.get)


def backend_of(target: Target) -> type[Backend]:
    """The class that says what a target's backend can do. Looking it up imports no heavy library."""
    return _backend_named(target.backend)
