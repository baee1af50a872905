"""Starting a Triton kernel on PyTorch's tensors."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, warps: int = 4) -> None:
    """Tensors arrive contiguous, so those that the kernel writes to must be contiguous already."""
    with torch.cuda.device_of(arguments[0][0]):
        # Without fused multiply-adds of the compiler's choosing, a score worked out twice is the same twice.
        kernel[grid](*map(_contiguous, arguments), num_warps=warps, enable_fp_fusion=False)


def optional(x: Tensor | None, stand_in: Tensor) -> tuple[Tensor, float]:
    """A tensor, and 1 if it is given. For None, or for a whole number, Triton would compile the kernel once more."""
    return (stand_in, 0.0) if x is None else (x, 1.0)


def _contiguous(x: Any) -> Any:
    if type(x) is tuple:
        return tuple(map(_contiguous, x))
    return x.contiguous() if isinstance(x, Tensor) else x
