"""Running sums that restart with each sequence."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.cells import add, copy
from sparsekt.kernels.cpu.launch import Array, kernel, parts_for
from sparsekt.kernels.cpu.product import row_at


@kernel
def _sum(part: int, parts: int, x: Array, offsets: Array, decay: float, direction: int, out: Array) -> None:
    for sequence in range(part, len(offsets) - 1, parts):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for step in range(stop - start):
            row = start + step if direction > 0 else stop - 1 - step
            copy(row_at(out, row), row_at(x, row), x.shape[1])
            if step:
                add(row_at(out, row), row_at(out, row - direction), x.shape[1], decay)


def _run(x: Tensor, offsets: Tensor, decay: float, reverse: bool) -> Tensor:
    out = torch.empty(x.shape)
    _sum(parts_for(8 * x.numel()), x, offsets, float(decay), -1 if reverse else 1, out)
    return out


class RunningSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, offsets: Tensor, decay: float, reverse: bool) -> Tensor:
        ctx.mirrored = offsets, decay, not reverse
        return _run(x, offsets, decay, reverse)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        return _run(d_out, *ctx.mirrored), None, None, None
