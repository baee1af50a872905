"""DKT+'s penalty in one pass over the logits each way. With thousands of concepts they do not fit the cache."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import sigmoid
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array, kernel, parts_for, share
from sparsekt.kernels.cpu.product import row_at
from sparsekt.kernels.cpu.simd import LANES, Vector, full, load_first, maximum, store_first, total, where


@compiled
def _chances(logits: Array, row: int, column: int) -> Vector:
    """One vector of a row's probabilities. Lanes past the last column are 0.5 in every row, so they add no change."""
    return sigmoid(load_first(row_at(logits, row), column, logits.shape[1] - column))


@compiled
def _slope(change: Vector, l1: float, l2: float) -> Vector:
    return l1 * (where(change > 0.0, 1.0, 0.0) - where(change < 0.0, 1.0, 0.0)) + 2.0 * l2 * change


@kernel
def _forward(part: int, parts: int, logits: Array, l1: float, l2: float, out: Array) -> None:
    for row in range(*share(len(out), part, parts)):
        sums = full(0.0)
        for column in range(0, logits.shape[1], LANES):
            change = _chances(logits, row + 1, column) - _chances(logits, row, column)
            sums += l1 * maximum(change, 0.0 - change) + l2 * change * change
        out[row] = total(sums) / logits.shape[1]


@kernel
def _backward(part: int, parts: int, logits: Array, l1: float, l2: float, d_out: Array, d_logits: Array) -> None:
    last, width = len(logits) - 1, logits.shape[1]
    for row in range(*share(len(logits), part, parts)):
        arriving, leaving = d_out[row - 1] / width if row else 0.0, d_out[row] / width if row < last else 0.0
        for column in range(0, width, LANES):
            here = _chances(logits, row, column)
            gradient = arriving * _slope(here - _chances(logits, max(row - 1, 0), column), l1, l2)
            gradient -= leaving * _slope(_chances(logits, min(row + 1, last), column) - here, l1, l2)
            store_first(row_at(d_logits, row), column, gradient * here * (1.0 - here), width - column)


class Waviness(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, l1: float, l2: float) -> Tensor:
        out = torch.empty(len(logits) - 1)
        ctx.save_for_backward(logits)
        ctx.weights, ctx.parts = (float(l1), float(l2)), parts_for(32 * logits.numel())
        _forward(ctx.parts, logits, *ctx.weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        (logits,) = ctx.saved_tensors
        d_logits = empty(*logits.shape)
        _backward(ctx.parts, logits, *ctx.weights, d_out, d_logits)
        return d_logits, None, None
