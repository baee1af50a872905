"""A linear layer with its activation and dropout, in blocks of rows that stay in the cache."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.launch import ABSENT, Array, aligned, draw_seed, kernel, parts_for, share, sum_parts
from sparsekt.kernels.cpu.product import rows_from
from sparsekt.kernels.cpu.rounded import add_transposed, as_factor, multiply, rounds
from sparsekt.kernels.cpu.simd import LANES, address, dropped, load_first, maximum, store_first, where

_BLOCK = 96


@kernel
def _forward(part: int, parts: int, x: Array, layer: tuple, onto: Array, options: tuple, out: Array) -> None:
    (weight, bias), (relu, dropout, seed, rounded) = layer, options
    (inputs, outputs), factor = weight.shape, as_factor(weight, rounded)
    start, stop = share(len(x), part, parts)
    for first in range(start, stop, _BLOCK):
        rows = min(_BLOCK, stop - first)
        target, source = rows_from(out, first, 0), rows_from(x, first, 0)
        multiply(target, source, factor, (rows, inputs, outputs), False)
        for row in range(first, first + rows):
            for column in range(0, outputs, LANES):
                at, left = row * outputs + column, outputs - column
                y = load_first(address(out), at, left)
                if len(bias):
                    y += load_first(address(bias), column, left)
                if len(onto):
                    y += load_first(address(onto), at, left)
                store_first(address(out), at, dropped(maximum(y, 0.0) if relu else y, dropout, seed, at), left)


@kernel
def _backward(part: int, parts: int, saved: tuple, options: tuple, d_out: Array, gradients: tuple) -> None:
    (x, transposed, out), (relu, dropout, seed, rounded) = saved, options
    d_x, d_layer, d_onto = gradients  # d_layer is (parts, inputs + 1, outputs); its last row is the bias
    inputs, outputs = x.shape[1], d_out.shape[1]
    block, factor = aligned(_BLOCK, outputs), as_factor(transposed, rounded)
    d_weight, d_bias = rows_from(d_layer[part], 0, 0), address(d_layer[part, inputs])
    start, stop = share(len(x), part, parts)
    for first in range(start, stop, _BLOCK):
        rows = min(_BLOCK, stop - first)
        d_sum = rows_from(d_onto, first, 0) if len(d_onto) else rows_from(block, 0, 0)
        for row in range(rows):
            for column in range(0, outputs, LANES):
                at, left = (first + row) * outputs + column, outputs - column
                gradient = dropped(load_first(address(d_out), at, left), dropout, seed, at)
                if relu:
                    gradient = where(load_first(address(out), at, left) > 0.0, gradient, 0.0)
                store_first(d_sum[0], row * outputs + column, gradient, left)
                store_first(d_bias, column, load_first(d_bias, column, left) + gradient, left)
        add_transposed(d_weight, rows_from(x, first, 0), d_sum, (inputs, rows, outputs), rounded)
        if len(d_x):
            multiply(rows_from(d_x, first, 0), d_sum, factor, (rows, outputs, inputs), False)


def layer_gradients(x: Tensor, d_out: Tensor, rounded: int = 0) -> Tensor:
    """The gradient of a plain linear layer: (inputs + 1, outputs), with the bias last."""
    parts = parts_for(x.numel() * d_out.shape[1])
    d_layer = torch.zeros(parts, x.shape[1] + 1, d_out.shape[1])
    _backward(parts, (x, ABSENT[2], ABSENT[2]), (0, 0.0, 0, rounded), d_out, (ABSENT[2], d_layer, ABSENT[2]))
    return sum_parts(d_layer)


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None, relu: bool, dropout: float
    ) -> Tensor:
        if x.dim() != 2 or x.shape[1] != len(weight):  # the kernel does not check
            raise ValueError(f"Cannot multiply shapes {tuple(x.shape)} and {tuple(weight.shape)}.")
        out = empty(len(x), weight.shape[1])
        ctx.save_for_backward(x, weight, out if relu else ABSENT[2])
        ctx.options = int(relu), float(dropout), draw_seed(dropout), rounds(len(x), weight)
        ctx.parts = parts_for(len(x) * weight.numel())
        layer = weight, ABSENT[1] if bias is None else bias
        _forward(ctx.parts, x, layer, ABSENT[2] if onto is None else onto.expand_as(out), ctx.options, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        x, weight, out = ctx.saved_tensors
        needed = ctx.needs_input_grad
        d_x = empty(*x.shape) if needed[0] else ABSENT[2]
        d_onto = empty(*d_out.shape) if needed[3] else ABSENT[2]
        d_layer = torch.zeros(ctx.parts, len(weight) + 1, weight.shape[1])
        _backward(ctx.parts, (x, weight.T, out), ctx.options, d_out, (d_x, d_layer, d_onto))
        d_layer = sum_parts(d_layer)
        gradients = d_x, d_layer[:-1], d_layer[-1], d_onto, None, None
        return tuple(gradient if wanted else None for gradient, wanted in zip(gradients, needed, strict=True))
