"""Which version of the operations runs. Whatever has no kernel runs the plain PyTorch reference."""

import os
from importlib.util import find_spec

import torch
from torch import Tensor

from sparsekt.errors import InputError, unknown_name

SWITCH = "SPARSEKT_KERNELS"
_CHOICES = "auto", "float32", "plain", "triton"


def _choice() -> str:
    choice = os.environ.get(SWITCH) or "auto"
    if choice not in _CHOICES:
        raise unknown_name(f"value of {SWITCH}", choice, _CHOICES)
    return choice


def uses_numba(x: Tensor) -> bool:
    """Whether the kernels in `cpu/` take x."""
    return x.is_cpu and x.dtype == torch.float32 and _choice() != "plain" and not uses_triton(x)


def may_round() -> bool:
    """Whether training may multiply in bfloat16, on a processor that is quicker so."""
    return _choice() != "float32"


def uses_triton(x: Tensor) -> bool:
    """Whether the kernels in `gpu/` take x."""
    return x.dtype == torch.float32 and has_triton(x.device)


def has_triton(device: torch.device) -> bool:
    """Whether the kernels in `gpu/` serve this device.

    They must be asked for, until `benchmarks/gpu.py` has passed on a real GPU.
    """
    if _choice() != "triton":
        return False
    if not find_spec("triton"):
        raise InputError(f"{SWITCH} asks for Triton, which is not installed. Install it, or unset {SWITCH}.")
    return device.type == "cuda" or os.getenv("TRITON_INTERPRET") == "1"
