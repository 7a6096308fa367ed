"""One module a wire dialect, and the modes that wrap any of them."""

from jevoss.backends.base import Backend
from jevoss.registry import Registry

BACKENDS: Registry[type[Backend]] = Registry(
    "backend",
    {
        "systemone": "jevoss.backends.systemone:SystemOne",
        "openai-decisions": "jevoss.backends.openai_decisions:OpenAIDecisions",
        "openai": "jevoss.backends.openai:OpenAIChat",
        "anthropic": "jevoss.backends.anthropic:Anthropic",
        "claude-cli": "jevoss.backends.claude_cli:ClaudeCli",
        "function": "jevoss.backends.function:Function",
        "local": "jevoss.backends.local:Local",
    },
)
