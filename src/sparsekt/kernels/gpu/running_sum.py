"""Running sums that restart with each sequence. A program takes a strip of one sequence's columns."""

import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.launch import launch

_STRIP = tl.constexpr(32)


@triton.jit(do_not_specialize=["width", "reverse"])
def _sum(tensors, offsets, width, decay, reverse):
    x, out = tensors
    column, total = tl.program_id(1) * _STRIP + tl.arange(0, _STRIP), tl.zeros((_STRIP,), tl.float32)
    start, stop = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    for step in range(stop - start):
        at = tl.where(reverse != 0, stop - 1 - step, start + step) * width + column
        total = tl.load(x + at, column < width, 0.0) + decay * total
        tl.store(out + at, total, column < width)


def sum_along(x: Tensor, offsets: Tensor, decay: float, reverse: bool) -> Tensor:
    out, grid = x.new_empty(x.shape), (len(offsets) - 1, triton.cdiv(x.shape[1], _STRIP.value))
    launch(_sum, grid, (x, out), offsets, x.shape[1], float(decay), int(reverse), warps=1)
    return out
