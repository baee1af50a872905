"""Pieces of the step-by-step kernels: small layers and recurrent cells, forward and backward.

A layer is an array (inputs + 1, outputs) whose last row is the bias.
"""

import torch
from torch import Tensor

from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array
from sparsekt.kernels.cpu.product import Matrix, product, product_transposed, rows_from
from sparsekt.kernels.cpu.simd import LANES, Pointer, Vector, address, advance, exp, load_first, store_first

GROUP = 32  # sequences that step together
SAVED = 5  # widths that a cell keeps for its backward pass


def longest_first(offsets: Tensor) -> Tensor:
    """The sequences by falling length. Dealt out in turn, they give each thread about the same work."""
    return torch.argsort(offsets.diff(), descending=True, stable=True)


@compiled
def running_at(group: Array, offsets: Array, step: int) -> int:
    """How many sequences of a group, which is sorted longest first, have a row at this step."""
    count = 0
    while count < len(group) and offsets[group[count]] + step < offsets[group[count] + 1]:
        count += 1
    return count


@compiled
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(0.0 - x))


@compiled
def tanh(x: Vector) -> Vector:
    return 2.0 / (1.0 + exp(-2.0 * x)) - 1.0


@compiled
def row_of(matrix: Matrix, row: int) -> Pointer:
    return advance(matrix[0], row * matrix[1])


@compiled
def add_first(out: Pointer, at: int, x: Vector, count: int) -> None:
    store_first(out, at, load_first(out, at, count) + x, count)


@compiled
def copy(out: Pointer, source: Pointer, width: int) -> None:
    for at in range(0, width, LANES):
        store_first(out, at, load_first(source, at, width - at), width - at)


@compiled
def add(out: Pointer, source: Pointer, width: int, scale: float) -> None:
    for at in range(0, width, LANES):
        add_first(out, at, load_first(source, at, width - at) * scale, width - at)


@compiled
def affine(out: Matrix, x: Matrix, layer: Array, rows: int) -> None:
    """out = x @ weight + bias, for the first `rows` rows."""
    inputs, outputs = layer.shape[0] - 1, layer.shape[1]
    for row in range(rows):
        copy(row_of(out, row), advance(address(layer), inputs * outputs), outputs)
    product(out, x, rows_from(layer, 0, 0), (rows, inputs, outputs), True)


@compiled
def affine_backward(d_x: Matrix, x: Matrix, d_out: Matrix, rows: int, layer: tuple, add_to_x: bool) -> None:
    """`layer` is the transposed layer and the layer's gradient, which is added to."""
    transposed, d_layer = layer
    inputs, outputs = d_layer.shape[0] - 1, d_layer.shape[1]
    product_transposed(rows_from(d_layer, 0, 0), x, d_out, (inputs, rows, outputs), True)
    for row in range(rows):
        add(advance(address(d_layer), inputs * outputs), row_of(d_out, row), outputs, 1.0)
    product(d_x, d_out, rows_from(transposed, 0, 0), (rows, outputs, inputs), add_to_x)


@compiled
def get(x: Pointer, block: int, width: int, at: int) -> Vector:
    """One vector, from column `at` of a row's block. Each block is one width wide, such as a gate."""
    return load_first(x, block * width + at, width - at)


@compiled
def put(x: Pointer, block: int, width: int, at: int, value: Vector) -> None:
    store_first(x, block * width + at, value, width - at)


@compiled
def _get_saved(saved: Pointer, width: int, at: int) -> tuple:
    gates = get(saved, 0, width, at), get(saved, 1, width, at), get(saved, 2, width, at)
    return gates[0], gates[1], gates[2], get(saved, 3, width, at), get(saved, 4, width, at)


@compiled
def lstm_cell(state: Pointer, x: Pointer, hidden: Pointer, saved: Pointer, width: int) -> None:
    """Update `state`, which is [h; c], from the projected input and the projected h."""
    for at in range(0, width, LANES):
        input_gate = sigmoid(get(x, 0, width, at) + get(hidden, 0, width, at))
        forget_gate = sigmoid(get(x, 1, width, at) + get(hidden, 1, width, at))
        cell_gate = tanh(get(x, 2, width, at) + get(hidden, 2, width, at))
        output_gate = sigmoid(get(x, 3, width, at) + get(hidden, 3, width, at))
        previous = get(state, 1, width, at)
        kept = (input_gate, forget_gate, cell_gate, output_gate, previous)
        for block in range(SAVED):
            put(saved, block, width, at, kept[block])
        cell = forget_gate * previous + input_gate * cell_gate
        put(state, 0, width, at, output_gate * tanh(cell))
        put(state, 1, width, at, cell)


@compiled
def lstm_cell_backward(d_state: Pointer, d_x: Pointer, d_hidden: Pointer, saved: Pointer, width: int) -> None:
    """Move `d_state` one step back. The caller adds the part that flows through `d_hidden`, the projected h."""
    for at in range(0, width, LANES):
        input_gate, forget_gate, cell_gate, output_gate, previous = _get_saved(saved, width, at)
        d_h = get(d_state, 0, width, at)
        squashed = tanh(forget_gate * previous + input_gate * cell_gate)
        d_cell = get(d_state, 1, width, at) + d_h * output_gate * (1.0 - squashed * squashed)
        put(d_state, 0, width, at, d_h * 0.0)
        put(d_state, 1, width, at, d_cell * forget_gate)
        gradients = (
            d_cell * cell_gate * input_gate * (1.0 - input_gate),
            d_cell * previous * forget_gate * (1.0 - forget_gate),
            d_cell * input_gate * (1.0 - cell_gate * cell_gate),
            d_h * squashed * output_gate * (1.0 - output_gate),
        )
        for block in range(4):
            put(d_x, block, width, at, gradients[block])
            put(d_hidden, block, width, at, gradients[block])


@compiled
def gru_cell(state: Pointer, x: Pointer, hidden: Pointer, saved: Pointer, width: int) -> None:
    """Update `state`, which is h, from the projected input and the projected h."""
    for at in range(0, width, LANES):
        reset = sigmoid(get(x, 0, width, at) + get(hidden, 0, width, at))
        update = sigmoid(get(x, 1, width, at) + get(hidden, 1, width, at))
        from_hidden, previous = get(hidden, 2, width, at), get(state, 0, width, at)
        candidate = tanh(get(x, 2, width, at) + reset * from_hidden)
        put(state, 0, width, at, candidate + update * (previous - candidate))
        kept = (reset, update, candidate, from_hidden, previous)
        for block in range(SAVED):
            put(saved, block, width, at, kept[block])


@compiled
def gru_cell_backward(d_state: Pointer, d_x: Pointer, d_hidden: Pointer, saved: Pointer, width: int) -> None:
    for at in range(0, width, LANES):
        reset, update, candidate, from_hidden, previous = _get_saved(saved, width, at)
        d_h = get(d_state, 0, width, at)
        d_candidate = d_h * (1.0 - update) * (1.0 - candidate * candidate)
        gradients = (
            d_candidate * from_hidden * reset * (1.0 - reset),
            d_h * (previous - candidate) * update * (1.0 - update),
            d_candidate,
        )
        put(d_state, 0, width, at, d_h * update)
        for block in range(3):
            put(d_x, block, width, at, gradients[block])
            put(d_hidden, block, width, at, gradients[block] if block < 2 else d_candidate * reset)
