"""An LSTM or GRU over packed sequences: a loop over time on a shrinking group, and one product for the weights."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import (
    GROUP,
    SAVED,
    add,
    copy,
    gru_cell,
    gru_cell_backward,
    longest_first,
    lstm_cell,
    lstm_cell_backward,
    row_of,
    running_at,
)
from sparsekt.kernels.cpu.launch import ABSENT, Array, aligned, kernel, parts_for
from sparsekt.kernels.cpu.linear import layer_gradients
from sparsekt.kernels.cpu.product import row_at, rows_from
from sparsekt.kernels.cpu.rounded import as_factor, multiply, rounds


@kernel
def _forward(part: int, parts: int, plan: tuple, x: Array, layer: Array, states: Array, outputs: tuple) -> None:
    (offsets, order, rounded), (out, before, saved) = plan, outputs
    width, state_width, gates = out.shape[1], states.shape[1], x.shape[1]
    factor = as_factor(layer[:width], rounded)
    work = aligned(GROUP, (2 + 4 + SAVED) * width)
    mine = order[part::parts]
    for first in range(0, len(mine), GROUP):
        group = mine[first : first + GROUP]
        state, hidden, spare = rows_from(work, 0, 0), rows_from(work, 0, 2 * width), rows_from(work, 0, 6 * width)
        for lane in range(len(group)):
            copy(row_of(state, lane), row_at(states, group[lane]), state_width)
        for step in range(offsets[group[0] + 1] - offsets[group[0]]):
            running = running_at(group, offsets, step)
            multiply(hidden, state, factor, (running, width, gates), False)
            for lane in range(running):
                row, h = offsets[group[lane]] + step, row_of(state, lane)
                keep = row_at(saved, row) if len(saved) else spare[0]
                add(row_of(hidden, lane), row_at(layer, width), gates, 1.0)
                if len(saved):
                    copy(row_at(before, row), h, width)
                if state_width > width:
                    lstm_cell(h, row_at(x, row), row_of(hidden, lane), keep, width)
                else:
                    gru_cell(h, row_at(x, row), row_of(hidden, lane), keep, width)
                copy(row_at(out, row), h, width)
        for lane in range(len(group)):
            copy(row_at(states, group[lane]), row_of(state, lane), state_width)


@kernel
def _backward(part: int, parts: int, plan: tuple, transposed: Array, saved: Array, gradients: tuple) -> None:
    (offsets, order, rounded), (d_out, d_states, d_x, d_hiddens) = plan, gradients
    width, state_width, gates = d_out.shape[1], d_states.shape[1], d_x.shape[1]
    work, factor = aligned(GROUP, (2 + 4) * width), as_factor(transposed, rounded)
    mine = order[part::parts]
    for first in range(0, len(mine), GROUP):
        group = mine[first : first + GROUP]
        d_state, d_hidden = rows_from(work, 0, 0), rows_from(work, 0, 2 * width)
        for lane in range(len(group)):
            copy(row_of(d_state, lane), row_at(d_states, group[lane]), state_width)
        for step in range(offsets[group[0] + 1] - offsets[group[0]] - 1, -1, -1):
            running = running_at(group, offsets, step)
            for lane in range(running):
                row, d_h = offsets[group[lane]] + step, row_of(d_state, lane)
                d_input, kept = row_at(d_x, row), row_at(saved, row)
                add(d_h, row_at(d_out, row), width, 1.0)
                if state_width > width:
                    lstm_cell_backward(d_h, d_input, row_of(d_hidden, lane), kept, width)
                else:
                    gru_cell_backward(d_h, d_input, row_of(d_hidden, lane), kept, width)
                    copy(row_at(d_hiddens, row), row_of(d_hidden, lane), gates)
            multiply(d_state, d_hidden, factor, (running, gates, width), True)
        for lane in range(len(group)):
            copy(row_at(d_states, group[lane]), row_of(d_state, lane), state_width)


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Tensor, state: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        width = len(layer) - 1
        out, state = empty(len(x), width), state.clone(memory_format=torch.contiguous_format)
        before = saved = ABSENT[2]
        if not torch.is_inference_mode_enabled():
            before, saved = empty(len(x), width), empty(len(x), SAVED * width)
        ctx.save_for_backward(layer, before, saved)
        ctx.plan = offsets, longest_first(offsets), rounds(len(x), layer)
        ctx.parts = parts_for(len(x) * layer.numel())
        _forward(ctx.parts, ctx.plan, x, layer, state, (out, before, saved))
        return out, state

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_state: Tensor) -> tuple:
        layer, before, saved = ctx.saved_tensors
        d_x, d_state = empty(len(d_out), layer.shape[1]), d_state.clone(memory_format=torch.contiguous_format)
        d_hidden = d_x if d_state.shape[1] > d_out.shape[1] else empty(*d_x.shape)  # an LSTM's are the same
        _backward(ctx.parts, ctx.plan, layer[:-1].T, saved, (d_out, d_state, d_x, d_hidden))
        return d_x, layer_gradients(before, d_hidden, ctx.plan[2]), d_state, None
