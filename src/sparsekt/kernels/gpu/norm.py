"""A layer norm with the dropout and the residual sum before it. A program takes a few whole rows."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels import rules
from sparsekt.kernels.gpu.dropout import draw, dropped
from sparsekt.kernels.gpu.launch import launch, optional
from sparsekt.kernels.gpu.tiles import cells, load, run, store

_EPSILON = tl.constexpr(rules.EPSILON)
_CELLS = 2048  # in a program


@triton.jit(do_not_specialize=["rows"])
def _forward(inputs, rows, width, residual, dropout, outputs, height: tl.constexpr, lanes: tl.constexpr):
    x, gain, shift = inputs
    out, normal, scales = outputs
    row, column = run(tl.program_id(0), height), tl.arange(0, lanes)
    at, inside = cells((x, rows, width), row, column)
    total = dropped(tl.load(x + at, inside, 0.0), dropout, at)
    if residual[1] > 0:
        total += tl.load(residual[0] + at, inside, 0.0)
    centred = tl.where(inside, total - (tl.sum(total, 1) / width)[:, None], 0.0)
    scale = 1.0 / tl.sqrt(tl.sum(centred * centred, 1) / width + _EPSILON)
    standard, first = centred * scale[:, None], tl.arange(0, 1)
    tl.store(
        out + at, standard * load((gain, 1, width), first, column) + load((shift, 1, width), first, column), inside
    )
    tl.store(normal + at, standard, inside)
    tl.store(scales + row, scale, row < rows)


@triton.jit(do_not_specialize=["rows"])
def _backward(inputs, rows, width, dropout, gradients, height: tl.constexpr, lanes: tl.constexpr):
    d_out, gain, normal, scales = inputs
    d_x, d_residual, d_layer = gradients
    row, column = run(tl.program_id(0), height), tl.arange(0, lanes)
    at, inside = cells((d_out, rows, width), row, column)
    incoming, standard = tl.load(d_out + at, inside, 0.0), tl.load(normal + at, inside, 0.0)
    gained = incoming * load((gain, 1, width), tl.arange(0, 1), column)
    shared = (tl.sum(gained, 1)[:, None] + standard * tl.sum(gained * standard, 1)[:, None]) / width
    d_total = (gained - shared) * tl.load(scales + row, row < rows, 0.0)[:, None]
    tl.store(d_residual + at, d_total, inside)
    tl.store(d_x + at, dropped(d_total, dropout, at), inside)
    mine, first = (d_layer, 2 * tl.num_programs(0), width), 2 * tl.program_id(0) + tl.arange(0, 1)
    store(mine, first, column, tl.sum(incoming * standard, 0)[None, :])
    store(mine, first + 1, column, tl.sum(incoming, 0)[None, :])


def _plan(x: Tensor) -> tuple[tuple[int], int, int]:
    """The grid, and a program's rows and columns."""
    lanes = triton.next_power_of_2(x.shape[1])
    height = min(16, max(1, _CELLS // lanes))
    return (triton.cdiv(len(x), height),), height, lanes


class AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, residual: Tensor | None, gain: Tensor, shift: Tensor, dropout: float) -> Tensor:
        if not gain.shape == shift.shape == x.shape[1:] or (residual is not None and residual.shape != x.shape):
            raise ValueError(f"A norm's shapes do not fit its input of {tuple(x.shape)}.")
        outputs, (grid, *tile) = (x.new_empty(x.shape), x.new_empty(x.shape), x.new_empty(len(x))), _plan(x)
        ctx.dropout = draw(dropout, x)
        launch(_forward, grid, (x, gain, shift), *x.shape, optional(residual, outputs[0]), ctx.dropout, outputs, *tile)
        ctx.save_for_backward(gain, *outputs[1:])
        return outputs[0]

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        grid, *tile = _plan(d_out)
        gradients = tuple(map(d_out.new_empty, (d_out.shape, d_out.shape, (*grid, 2, d_out.shape[1]))))
        launch(_backward, grid, (d_out, *ctx.saved_tensors), *d_out.shape, ctx.dropout, gradients, *tile)
        return gradients[0], gradients[1] if ctx.needs_input_grad[1] else None, *gradients[2].sum(0), None
