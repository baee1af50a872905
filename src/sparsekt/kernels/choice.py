"""Which version of the operations runs. Whatever has no kernel runs the plain PyTorch reference."""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from sparsekt.errors import InputError, unknown_name

SWITCH = "SPARSEKT_KERNELS"
_CHOICES = "auto", "float32", "plain", "triton"
_OLDEST_GPU = 8, 0  # Triton's own limit: Ampere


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
    """Whether the kernels in `gpu/` serve this device."""
    choice = _choice()
    if choice != "triton":
        return choice != "plain" and device.type == "cuda" and _triton_runs_on(device)
    if not find_spec("triton"):
        raise InputError(f"{SWITCH} asks for Triton, which is not installed. Install it, or unset {SWITCH}.")
    return device.type == "cuda" or os.getenv("TRITON_INTERPRET") == "1"


@cache
def _triton_runs_on(device: torch.device) -> bool:
    if not find_spec("triton") or torch.version.hip or torch.cuda.get_device_capability(device) < _OLDEST_GPU:
        return False
    try:
        with torch.cuda.device(device):
            import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # it builds its launcher here, so it needs a C compiler and Python's headers
        warnings.warn(f"Triton cannot start, so the GPU runs plain PyTorch: {str(error)[:200]}", stacklevel=2)
        return False
    return True
