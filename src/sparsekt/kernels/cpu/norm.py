"""Dropout, alone and fused with a residual sum and layer norm."""

import math
from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.launch import ABSENT, Array, draw_seed, kernel, parts_for, share, sum_parts
from sparsekt.kernels.cpu.simd import LANES, address, dropped, full, load_first, store_first, total
from sparsekt.kernels.rules import EPSILON


@kernel
def _drop(part: int, parts: int, x: Array, rate: float, seed: int, out: Array) -> None:
    start, stop = share(len(x), part, parts)
    for at in range(start, stop, LANES):
        left = min(LANES, stop - at)
        store_first(address(out), at, dropped(load_first(address(x), at, left), rate, seed, at), left)


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.options = float(rate), draw_seed(rate)
        return Dropout.backward(ctx, x)[0]  # the same mask, either way

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        d_x = empty(*d_out.shape)
        _drop(parts_for(8 * d_x.numel()), d_out.reshape(-1), *ctx.options, d_x.view(-1))
        return d_x, None


@kernel
def _forward(part: int, parts: int, inputs: tuple, rate: float, seed: int, outputs: tuple) -> None:
    (x, residual, gain, shift), (normal, scales, out) = inputs, outputs
    width, z = x.shape[1], address(normal)
    for row in range(*share(len(x), part, parts)):
        sums = full(0.0)
        for column in range(0, width, LANES):
            at, left = row * width + column, width - column
            value = dropped(load_first(address(x), at, left), rate, seed, at)
            if len(residual):
                value += load_first(address(residual), at, left)
            store_first(z, at, value, left)
            sums += value
        mean, squares = total(sums) / width, full(0.0)
        for column in range(0, width, LANES):
            at, left = row * width + column, width - column
            store_first(z, at, load_first(z, at, left) - mean, left)
            centred = load_first(z, at, left)  # read back, so that lanes past the end are 0
            squares += centred * centred
        scale = scales[row] = 1 / math.sqrt(total(squares) / width + EPSILON)
        for column in range(0, width, LANES):
            at, left = row * width + column, width - column
            value = load_first(z, at, left) * scale
            store_first(z, at, value, left)
            value = value * load_first(address(gain), column, left) + load_first(address(shift), column, left)
            store_first(address(out), at, value, left)


@kernel
def _backward(part: int, parts: int, saved: tuple, rate: float, seed: int, gradients: tuple) -> None:
    (normal, scales, gain), (d_out, d_x, d_sum, d_layer) = saved, gradients
    width, d_gain, d_shift = normal.shape[1], address(d_layer[part, 0]), address(d_layer[part, 1])
    for row in range(*share(len(normal), part, parts)):
        plain, weighted = full(0.0), full(0.0)
        for column in range(0, width, LANES):
            at, left = row * width + column, width - column
            incoming, z = load_first(address(d_out), at, left), load_first(address(normal), at, left)
            store_first(d_gain, column, load_first(d_gain, column, left) + incoming * z, left)
            store_first(d_shift, column, load_first(d_shift, column, left) + incoming, left)
            incoming *= load_first(address(gain), column, left)
            plain += incoming
            weighted += incoming * z
        mean, weighted_mean = total(plain) / width, total(weighted) / width
        for column in range(0, width, LANES):
            at, left = row * width + column, width - column
            incoming = load_first(address(d_out), at, left) * load_first(address(gain), column, left)
            gradient = (incoming - mean - load_first(address(normal), at, left) * weighted_mean) * scales[row]
            store_first(address(d_sum), at, gradient, left)
            store_first(address(d_x), at, dropped(gradient, rate, seed, at), left)


class AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, residual: Tensor | None, gain: Tensor, shift: Tensor, rate: float) -> Tensor:
        if not gain.shape == shift.shape == x.shape[1:]:  # the kernel does not check
            raise ValueError(f"A norm of width {len(gain)} does not fit shape {tuple(x.shape)}.")
        out, scales = empty(*x.shape), empty(len(x))
        normal = out if torch.is_inference_mode_enabled() else empty(*x.shape)
        ctx.save_for_backward(normal, scales, gain)
        ctx.options, ctx.parts = (float(rate), draw_seed(rate)), parts_for(16 * x.numel())
        inputs = x, ABSENT[2] if residual is None else residual.expand_as(x), gain, shift
        _forward(ctx.parts, inputs, *ctx.options, (normal, scales, out))
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        d_x, d_sum = empty(*d_out.shape), empty(*d_out.shape)
        d_layer = torch.zeros(ctx.parts, 2, d_out.shape[1])
        _backward(ctx.parts, ctx.saved_tensors, *ctx.options, (d_out, d_x, d_sum, d_layer))
        return d_x, d_sum if ctx.needs_input_grad[1] else None, *sum_parts(d_layer), None
