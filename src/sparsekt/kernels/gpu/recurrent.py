"""An LSTM or GRU in one launch: each sequence is one program, which loops over its rows with the state in registers.

A step's product needs the whole of a vector that the program's threads hold in pieces. They exchange it through the
row that the weights' gradient needs stored anyway. Up to width 64 the weights stay in registers too.
"""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.gpu.linear import layer_gradients
from sparsekt.kernels.gpu.tiles import zeros

_SAVED = tl.constexpr(5)  # widths that a cell keeps for its backward pass
_LSTM = tl.constexpr(4)


@dataclass(frozen=True)
class Cell:
    width: int
    gates: int
    lanes: int  # the width, rounded up to a power of 2
    chunk: int  # rows of a layer multiplied at a time

    @classmethod
    def of(cls, layer: Tensor) -> "Cell":
        width = len(layer) - 1
        lanes = max(16, triton.next_power_of_2(width))
        return cls(width, layer.shape[1] // width, lanes, min(lanes, max(1, 4096 // lanes)))

    @property
    def warps(self) -> int:
        return min(16, self.lanes // 8)


@triton.jit
def _get(rows, index, cell: tl.constexpr):
    """Row `index` of a matrix that is one width wide."""
    lane = tl.arange(0, cell.lanes)
    return tl.load(rows + index * cell.width + lane, lane < cell.width, 0.0)


@triton.jit
def _put(rows, index, value, cell: tl.constexpr):
    lane = tl.arange(0, cell.lanes)
    tl.store(rows + index * cell.width + lane, value, lane < cell.width)


@triton.jit
def _column(vector, first, cell: tl.constexpr):
    """(chunk, 1): part of a vector in memory."""
    row = tl.arange(0, cell.chunk)[:, None] + first
    return tl.load(vector + row, row < cell.width, 0.0)


@triton.jit
def _weights(matrix, stride, first, cell: tl.constexpr):
    """(chunk, 4 × lanes): some rows of the layer."""
    row, column = tl.arange(0, cell.chunk)[:, None] + first, tl.arange(0, 4 * cell.lanes)[None, :]
    gate, lane = column // cell.lanes, column % cell.lanes
    real = (row < cell.width) & (gate < cell.gates) & (lane < cell.width)
    return tl.load(matrix + row * stride + gate * cell.width + lane, real, 0.0)


@triton.jit
def _hidden(h, matrix, stride, resident, cell: tl.constexpr):
    """The h in memory times the layer, for each of four gates."""
    total = tl.sum(_column(h, 0, cell) * resident, 0)
    for first in range(cell.chunk, cell.width, cell.chunk):
        total += tl.sum(_column(h, first, cell) * _weights(matrix, stride, first, cell), 0)
    even, odd = tl.split(tl.permute(tl.reshape(total, [2, 2, cell.lanes + 0]), 2, 0, 1))
    first_gate, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first_gate, second, third, fourth


@triton.jit
def _transposed_weights(transposed, first, cell: tl.constexpr):
    """For each gate, (chunk, lanes): some rows of its weights' transpose."""
    row, lane = tl.arange(0, cell.chunk)[:, None] + first, tl.arange(0, cell.lanes)[None, :]
    found = ()
    for gate in tl.static_range(tl.constexpr(cell.gates)):
        at = transposed + (row + gate * cell.width) * cell.width + lane
        found += (tl.load(at, (row < cell.width) & (lane < cell.width), 0.0),)  # type: ignore[assignment]
    return found


@triton.jit
def _add_gates(total, d_gates, weights, first, cell: tl.constexpr):
    for gate in tl.static_range(tl.constexpr(cell.gates)):
        total = tl.fma(
            tl.broadcast_to(_column(d_gates + gate * cell.width, first, cell), total.shape), weights[gate], total
        )
    return total


@triton.jit
def _through_layer(d_gates, transposed, resident, cell: tl.constexpr):
    """The gradient of h, from that of the gates in memory."""
    total = _add_gates(zeros(cell.chunk, cell.lanes), d_gates, resident, 0, cell)
    for first in range(cell.chunk, cell.width, cell.chunk):
        total = _add_gates(total, d_gates, _transposed_weights(transposed, first, cell), first, cell)
    return tl.sum(total, 0)


@triton.jit
def _get_all(rows, index, count: tl.constexpr, cell: tl.constexpr):
    """The `count` widths in row `index` of a matrix that is so wide."""
    found = ()
    for block in tl.static_range(count):
        found += (_get(rows, index * count + block, cell),)  # type: ignore[assignment]
    return found


@triton.jit
def _tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit(do_not_specialize=["stride"])
def _forward(inputs, stride, offsets, states, outputs, cell: tl.constexpr):
    """Not knowing the `stride`, the compiler gives each thread whole columns, whose sums then need no exchange."""
    x, matrix = inputs
    out, before, saved = outputs
    sequence, resident = tl.program_id(0), _weights(matrix, stride, 0, cell)
    state = states + sequence.to(tl.int64) * (cell.gates - 2) * cell.width  # [h; c] or [h]
    h, c = _get(state, 0, cell), _get(state, cell.gates - 3, cell)
    bias = _get_all(matrix, cell.width, cell.gates, cell)
    for row in range(tl.load(offsets + sequence), tl.load(offsets + sequence + 1)):
        _put(before, row, h, cell)
        given = _get_all(x, row, cell.gates, cell)
        tl.debug_barrier()
        hidden = _hidden(before + row * cell.width, matrix, stride, resident, cell)
        first, second = tl.sigmoid(given[0] + bias[0] + hidden[0]), tl.sigmoid(given[1] + bias[1] + hidden[1])
        from_hidden = bias[2] + hidden[2]
        if cell.gates == _LSTM:
            input_gate, forget_gate = first, second
            cell_gate = _tanh(given[2] + from_hidden)
            output_gate = tl.sigmoid(given[3] + bias[3] + hidden[3])
            kept = input_gate, forget_gate, cell_gate, output_gate, c
            c = forget_gate * c + input_gate * cell_gate
            h = output_gate * _tanh(c)
        else:
            reset, update = first, second
            candidate = _tanh(given[2] + reset * from_hidden)
            kept = reset, update, candidate, from_hidden, h
            h = candidate + update * (h - candidate)
        for block in tl.static_range(_SAVED):
            _put(saved, row * _SAVED + block, kept[block], cell)
        _put(out, row, h, cell)
    _put(state, 0, h, cell)
    if cell.gates == _LSTM:
        _put(state, 1, c, cell)


@triton.jit
def _backward(inputs, offsets, d_states, gradients, cell: tl.constexpr):
    transposed, saved, d_out = inputs
    d_x, d_hidden = gradients
    sequence, resident = tl.program_id(0), _transposed_weights(transposed, 0, cell)
    d_state = d_states + sequence.to(tl.int64) * (cell.gates - 2) * cell.width
    d_h, d_c = _get(d_state, 0, cell), _get(d_state, cell.gates - 3, cell)
    start, stop = tl.load(offsets + sequence), tl.load(offsets + sequence + 1)
    last = tl.maximum(stop - 1, 0)
    kept, incoming = _get_all(saved, last, _SAVED, cell), _get(d_out, last, cell)
    for step in range(stop - start):
        row, previous = stop - 1 - step, kept[4]
        d_h += incoming
        if cell.gates == _LSTM:
            input_gate, forget_gate, cell_gate, output_gate = kept[0], kept[1], kept[2], kept[3]
            squashed = _tanh(forget_gate * previous + input_gate * cell_gate)
            d_c += d_h * output_gate * (1.0 - squashed * squashed)
            d_gates = (
                d_c * cell_gate * input_gate * (1.0 - input_gate),
                d_c * previous * forget_gate * (1.0 - forget_gate),
                d_c * input_gate * (1.0 - cell_gate * cell_gate),
                d_h * squashed * output_gate * (1.0 - output_gate),
            )
            d_h, d_c = tl.zeros_like(d_h), d_c * forget_gate
        else:
            reset, update, candidate = kept[0], kept[1], kept[2]
            d_candidate = d_h * (1.0 - update) * (1.0 - candidate * candidate)
            d_reset = d_candidate * kept[3] * reset * (1.0 - reset)
            d_update = d_h * (previous - candidate) * update * (1.0 - update)
            d_gates = d_reset, d_update, d_candidate * reset  # type: ignore[assignment]
            _put(d_x, row * 3, d_reset, cell)
            _put(d_x, row * 3 + 1, d_update, cell)
            _put(d_x, row * 3 + 2, d_candidate, cell)
            d_h *= update
        for gate in tl.static_range(len(d_gates)):
            _put(d_hidden, row * cell.gates + gate, d_gates[gate], cell)
        earlier = tl.maximum(row - 1, 0)  # its loads arrive while the product is taken
        kept, incoming = _get_all(saved, earlier, _SAVED, cell), _get(d_out, earlier, cell)
        tl.debug_barrier()
        d_h += _through_layer(d_hidden + row * cell.gates * cell.width, transposed, resident, cell)
    _put(d_state, 0, d_h, cell)
    if cell.gates == _LSTM:
        _put(d_state, 1, d_c, cell)


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Tensor, state: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        cell, state = Cell.of(layer), state.clone(memory_format=torch.contiguous_format)
        out, before, saved = (x.new_empty(len(x), widths * cell.width) for widths in (1, 1, _SAVED.value))
        ctx.save_for_backward(layer, before, saved, offsets)
        launch(
            _forward,
            (len(state),),
            (x, layer),
            layer.shape[1],
            offsets,
            state,
            (out, before, saved),
            cell,
            warps=cell.warps,
        )
        return out, state

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_state: Tensor) -> tuple:
        layer, before, saved, offsets = ctx.saved_tensors
        cell, d_state = Cell.of(layer), d_state.clone(memory_format=torch.contiguous_format)
        d_x = d_out.new_empty(len(d_out), layer.shape[1])
        d_hidden = d_x if cell.gates == _LSTM.value else torch.empty_like(d_x)  # an LSTM's are the same
        inputs = layer[:-1].T, saved, d_out
        launch(_backward, (len(d_state),), inputs, offsets, d_state, (d_x, d_hidden), cell, warps=cell.warps)
        return d_x, layer_gradients(before, layer, d_hidden), d_state, None
