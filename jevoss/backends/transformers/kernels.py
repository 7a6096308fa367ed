"""Quicker matrix products on a CPU, in the same precision."""

from functools import partial
from typing import Any

import torch


def use_onednn(model: Any) -> None:
    """torch gives float32 products to MKL, which on AMD's processors with AVX-512 has half the speed of oneDNN."""
    if model.device.type != "cpu" or model.dtype != torch.float32:
        return
    if torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                vars(layer)["forward"] = partial(_linear, layer.weight, layer.bias)


def _linear(weight: Any, bias: Any, rows: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
