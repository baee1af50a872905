"""DIMKT's recurrence. It keeps the sums that enter its gates, and works the gates out again on the way back."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import GROUP, add, copy, get, longest_first, put, row_of, running_at, sigmoid, tanh
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array, aligned, kernel, parts_for
from sparsekt.kernels.cpu.linear import layer_gradients
from sparsekt.kernels.cpu.product import product, row_at, rows_from
from sparsekt.kernels.cpu.simd import LANES, Pointer, Vector

_KEEP = 2  # the block of the gate Γ, after the feeling's two


@compiled
def _gated(sums: Pointer, width: int, at: int) -> Vector:
    return sigmoid(get(sums, 0, width, at)) * tanh(get(sums, 1, width, at))


@compiled
def _gated_backward(d_sums: Pointer, sums: Pointer, width: int, at: int, d_out: Vector) -> None:
    gate, value = sigmoid(get(sums, 0, width, at)), tanh(get(sums, 1, width, at))
    put(d_sums, 0, width, at, d_out * value * gate * (1.0 - gate))
    put(d_sums, 1, width, at, d_out * gate * (1.0 - value * value))


@kernel
def _forward(part: int, parts: int, plan: tuple, weights: tuple, kept: Array, sums: tuple, outputs: tuple) -> None:
    """`sums` arrive with each row's own part, and leave whole."""
    (offsets, order), (initial, from_state, from_feeling), (sensed, gained) = plan, weights, sums
    (out, before, feelings), width = outputs, kept.shape[1]
    work, mine = aligned(GROUP, 7 * width), order[part::parts]
    for first in range(0, len(mine), GROUP):
        group, state, feeling = mine[first : first + GROUP], rows_from(work, 0, 0), rows_from(work, 0, width)
        sensing, gaining = rows_from(work, 0, 2 * width), rows_from(work, 0, 5 * width)
        for lane in range(len(group)):
            copy(row_of(state, lane), row_at(initial, 0), width)
        for step in range(offsets[group[0] + 1] - offsets[group[0]]):
            running = running_at(group, offsets, step)
            product(sensing, state, rows_from(from_state, 0, 0), (running, width, 3 * width), False)
            for lane in range(running):
                row = offsets[group[lane]] + step
                add(row_at(sensed, row), row_of(sensing, lane), 3 * width, 1.0)
                for at in range(0, width, LANES):
                    felt = _gated(row_at(sensed, row), width, at) * get(row_at(kept, row), 0, width, at)
                    put(row_of(feeling, lane), 0, width, at, felt)
                copy(row_at(feelings, row), row_of(feeling, lane), width)
            product(gaining, feeling, rows_from(from_feeling, 0, 0), (running, width, 2 * width), False)
            for lane in range(running):
                row, h = offsets[group[lane]] + step, row_of(state, lane)
                add(row_at(gained, row), row_of(gaining, lane), 2 * width, 1.0)
                copy(row_at(before, row), h, width)
                for at in range(0, width, LANES):
                    acquired = _gated(row_at(gained, row), width, at)
                    keep = sigmoid(get(row_at(sensed, row), _KEEP, width, at))
                    put(h, 0, width, at, acquired + keep * (get(h, 0, width, at) - acquired))
                copy(row_at(out, row), h, width)


@kernel
def _backward(part: int, parts: int, plan: tuple, transposed: tuple, saved: tuple, gradients: tuple) -> None:
    (offsets, order), (to_state, to_feeling), (kept, sensed, gained, before) = plan, transposed, saved
    (d_out, d_sensed, d_gained, d_initial), width = gradients, kept.shape[1]
    work, mine = aligned(GROUP, 7 * width), order[part::parts]
    for first in range(0, len(mine), GROUP):
        group, d_state, d_feeling = mine[first : first + GROUP], rows_from(work, 0, 0), rows_from(work, 0, width)
        d_sensing, d_gaining = rows_from(work, 0, 2 * width), rows_from(work, 0, 5 * width)
        work.fill(0)
        for step in range(offsets[group[0] + 1] - offsets[group[0]] - 1, -1, -1):
            running = running_at(group, offsets, step)
            for lane in range(running):
                row, d_h = offsets[group[lane]] + step, row_of(d_state, lane)
                for at in range(0, width, LANES):
                    gradient = get(d_h, 0, width, at) + get(row_at(d_out, row), 0, width, at)
                    keep = sigmoid(get(row_at(sensed, row), _KEEP, width, at))
                    gap = get(row_at(before, row), 0, width, at) - _gated(row_at(gained, row), width, at)
                    put(row_of(d_sensing, lane), _KEEP, width, at, gradient * gap * keep * (1.0 - keep))
                    _gated_backward(row_of(d_gaining, lane), row_at(gained, row), width, at, gradient * (1.0 - keep))
                    put(d_h, 0, width, at, gradient * keep)
                copy(row_at(d_gained, row), row_of(d_gaining, lane), 2 * width)
            product(d_feeling, d_gaining, rows_from(to_feeling, 0, 0), (running, 2 * width, width), False)
            for lane in range(running):
                row = offsets[group[lane]] + step
                for at in range(0, width, LANES):
                    gradient = get(row_of(d_feeling, lane), 0, width, at) * get(row_at(kept, row), 0, width, at)
                    _gated_backward(row_of(d_sensing, lane), row_at(sensed, row), width, at, gradient)
                copy(row_at(d_sensed, row), row_of(d_sensing, lane), 3 * width)
            product(d_state, d_sensing, rows_from(to_state, 0, 0), (running, 3 * width, width), True)
        for lane in range(len(group)):
            add(row_at(d_initial, part), row_of(d_state, lane), width, 1.0)


class Acquiring(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, offsets: Tensor, kept: Tensor, sensed: Tensor, gained: Tensor, *weights: Tensor) -> Tensor:
        sums = tuple(empty(*each.shape).copy_(each) for each in (sensed, gained))
        out, before, feelings = (empty(*kept.shape) for _ in range(3))
        ctx.plan, ctx.parts = (offsets, longest_first(offsets)), parts_for(5 * kept.numel() * kept.shape[1])
        _forward(ctx.parts, ctx.plan, weights, kept, sums, (out, before, feelings))
        ctx.save_for_backward(*weights[1:], kept, *sums, before, feelings)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        from_state, from_feeling, kept, sensed, gained, before, feelings = ctx.saved_tensors
        d_sensed, d_gained = empty(*sensed.shape), empty(*gained.shape)
        d_initial, saved = torch.zeros(ctx.parts, kept.shape[1]), (kept, sensed, gained, before)
        _backward(ctx.parts, ctx.plan, (from_state.T, from_feeling.T), saved, (d_out, d_sensed, d_gained, d_initial))
        d_weights = layer_gradients(before, d_sensed)[:-1], layer_gradients(feelings, d_gained)[:-1]
        return None, None, d_sensed, d_gained, d_initial.sum(0, keepdim=True), *d_weights
