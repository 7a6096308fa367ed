"""Where a model runs, and in which precision."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from jevoss.errors import InputError

# Of a device's memory, for the weights. It is the total and not what is free, so that each run gets the same precision.
_FLOAT32_SHARE = 0.6
_HALF_SHARE = 0.9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def total_memory(device: str) -> float:
    """In bytes. Infinite where the system does not say."""
    if device == "cuda":
        return float(torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory)
    if device == "mps":
        return float(torch.mps.recommended_max_memory())
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(int(_CONTAINER_LIMIT.read_text(encoding="ascii")))
    return min(limits)


def best_dtype(name: str, parameters: int, stored: Any, device: str) -> Any:
    """float32 if it fits, since half precision is slow on most CPUs, and its answers depend on the batch."""
    total = total_memory(device)
    if 4 * parameters <= _FLOAT32_SHARE * total:
        return torch.float32
    if 2 * parameters <= _HALF_SHARE * total:
        return torch.float16 if stored == torch.float16 else torch.bfloat16
    raise InputError(
        f'There is too little memory for "{name}". Its weights take {2 * parameters / 1e9:,.1f} GB in half precision, '
        f"and {'this machine' if device == 'cpu' else 'the GPU'} has {total / 1e9:,.1f} GB. Use a smaller model, or "
        "put a quantised one behind a server."
    )


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU and on MPS, torch raises a plain `RuntimeError`."""
    said = any(words in str(error).lower() for words in ("out of memory", "allocate memory", "not enough memory"))
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def release(device: str) -> None:
    if device != "cpu":
        getattr(torch, device).empty_cache()
