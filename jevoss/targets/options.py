"""The target that a command's settings, and the request file that it reads, stand for."""

from collections.abc import Mapping
from typing import Any, get_args

from msgspec.structs import replace

from jevoss.backends import backend_of
from jevoss.protocol import check_no_media
from jevoss.settings import Settings
from jevoss.target import DEFAULT_MODEL, Reasoning, Target
from jevoss.targets import TargetOptions, resolve


def resolve_target(settings: Settings) -> Target:
    return resolve(settings.target, **settings.explicit(*TargetOptions.__annotations__))


def with_request_fields(target: Target, fields: Mapping[str, Any], settings: Settings) -> Target:
    """A request's own `model` and further fields apply unless an option or a named target says otherwise."""
    if target.fallback is not None or not backend_of(target).forwards_fields:
        check_no_media(fields)
    if not backend_of(target).forwards_fields:
        return target
    extra = dict(fields)
    model = extra.pop("model", None)
    if isinstance(model, str) and target.model == DEFAULT_MODEL and settings.model is None:
        target = replace(target, model=model)
    if target.reasoning is not None or extra.get("reasoning") in get_args(Reasoning):
        reasoning = extra.pop("reasoning", None)
        target = replace(target, reasoning=target.reasoning or reasoning)
    return replace(target, extra=extra | target.extra)
