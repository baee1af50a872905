"""A linear layer with its bias, ReLU and dropout. One launch takes it forward, and one takes all its gradients."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.dropout import draw, dropped
from sparsekt.kernels.gpu.launch import launch, optional
from sparsekt.kernels.gpu.tiles import add_product, cells, load, run, spans, store, zeros

_ROWS, _COLUMNS, _DEPTH = tl.constexpr(32), tl.constexpr(64), tl.constexpr(32)  # of a program's product


@triton.jit(do_not_specialize=["rows"])
def _forward(tensors, rows, inputs, outputs, bias, onto, relu, dropout):
    x, weight, out = (tensors[0], rows, inputs), (tensors[1], inputs, outputs), (tensors[2], rows, outputs)
    row, column = run(tl.program_id(0), _ROWS), run(tl.program_id(1), _COLUMNS)
    total = zeros(_ROWS, _COLUMNS)
    for step in range(tl.cdiv(inputs, _DEPTH)):
        total = add_product(total, load(x, row, run(step, _DEPTH)), load(weight, run(step, _DEPTH), column))
    if bias[1] > 0:
        total += tl.load(bias[0] + column, column < outputs, 0.0)[None, :]
    if onto[1] > 0:
        total += load((onto[0], rows, outputs), row, column)
    if relu > 0:
        total = tl.maximum(total, 0.0, tl.PropagateNan.ALL)
    store(out, row, column, dropped(total, dropout, cells(out, row, column)[0]))


@triton.jit
def _before_relu(d_out, activation, row, column):
    """The gradient of the sum. An output is 0 just where ReLU or dropout stopped it."""
    out, relu, boost = activation
    at, inside = cells(d_out, row, column)
    passed = tl.load(out + at, tl.where(relu > 0, inside, False), 1.0) > 0
    return tl.where(passed, tl.load(d_out[0] + at, inside, 0.0) * boost, 0.0)


@triton.jit
def _layer_gradient(x, d_out, activation, d_layer, d_onto, tile, first, span):
    """A tile of the weights' gradient, from a span of rows. Those of the first inputs also take the bias and `onto`."""
    across = tl.cdiv(d_out[2], _COLUMNS)
    source, column, leads = run(tile // across, _ROWS), run(tile % across, _COLUMNS), tile < across
    onto_rows = tl.where(leads, tl.where(d_onto[1] > 0, x[1], 0), 0)
    total, for_bias = zeros(_ROWS, _COLUMNS), zeros(_DEPTH, _COLUMNS)
    for at in range(first, tl.minimum(first + span, x[1]), _DEPTH):
        row = at + tl.arange(0, _DEPTH)
        gradient = _before_relu(d_out, activation, row, column)
        total, for_bias = add_product(total, tl.trans(load(x, row, source)), gradient), for_bias + gradient
        store((d_onto[0], onto_rows, d_out[2]), row, column, gradient)
    store((d_layer, x[2], d_out[2]), source, column, total)
    tl.store(d_layer + x[2] * d_out[2] + column, tl.sum(for_bias, 0), column < tl.where(leads, d_out[2], 0))


@triton.jit
def _input_gradient(weight, d_out, activation, d_x, tile):
    across = tl.cdiv(weight[1], _COLUMNS)
    row, source = run(tile // across, _ROWS), run(tile % across, _COLUMNS)
    total = zeros(_ROWS, _COLUMNS)
    for step in range(tl.cdiv(weight[2], _DEPTH)):
        gradient = _before_relu(d_out, activation, row, run(step, _DEPTH))
        total = add_product(total, gradient, tl.trans(load(weight, source, run(step, _DEPTH))))
    store(d_x, row, source, total)


@triton.jit(do_not_specialize=["rows", "tiles", "parts"])
def _backward(tensors, rows, inputs, outputs, activation, gradients, d_onto, tiles, parts, span):
    """The first `tiles` × `parts` programs take the layer's gradient, and the rest the input's."""
    x, weight, d_out = (tensors[0], rows, inputs), (tensors[1], inputs, outputs), (tensors[2], rows, outputs)
    part = tl.program_id(0) // tiles
    if part < parts:
        d_layer = gradients[1] + part.to(tl.int64) * (inputs + 1) * outputs
        _layer_gradient(x, d_out, activation, d_layer, d_onto, tl.program_id(0) % tiles, part * span, span)
    else:
        _input_gradient(weight, d_out, activation, (gradients[0], rows, inputs), tl.program_id(0) - tiles * parts)


def _tiles(rows: int, columns: int) -> tuple[int, int]:
    return triton.cdiv(rows, _ROWS.value), triton.cdiv(columns, _COLUMNS.value)


def layer_gradients(
    x: Tensor,
    weight: Tensor,
    d_out: Tensor,
    out: Tensor | None = None,  # if it went through a ReLU
    dropout: float = 0.0,
    d_x: Tensor | None = None,  # to be filled
    d_onto: Tensor | None = None,  # likewise
) -> Tensor:
    """(inputs + 1, outputs): the gradient of the weights, and then of the bias."""
    (rows, inputs), outputs = x.shape, d_out.shape[1]
    (down, across), for_input = _tiles(inputs, outputs), _tiles(0 if d_x is None else rows, inputs)
    parts, span = spans(rows, down * across, 4 * _DEPTH.value)
    d_layer = x.new_empty(parts, inputs + 1, outputs)
    activation, gradients = (*optional(out, d_layer), 1 / (1 - dropout)), (optional(d_x, d_layer)[0], d_layer)
    arguments = (x, weight, d_out), rows, inputs, outputs, activation, gradients, optional(d_onto, d_layer)
    launch(_backward, (down * across * parts + for_input[0] * for_input[1],), *arguments, down * across, parts, span)
    return d_layer.sum(0)


class Linear(torch.autograd.Function):
    """It takes dropout only after a ReLU."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None, relu: bool, dropout: float
    ) -> Tensor:
        (rows, inputs), outputs = x.shape, weight.shape[1]
        expected = (weight, (inputs, outputs)), (bias, (outputs,)), (onto, (rows, outputs))
        if any(given is not None and given.shape != shape for given, shape in expected):
            raise ValueError(f"A layer's shapes do not fit its input of {tuple(x.shape)}.")
        x, weight, out = x.contiguous(), weight.contiguous(), x.new_empty(rows, outputs)
        extras = optional(bias, out), optional(onto, out), float(relu), draw(dropout, x)
        launch(_forward, _tiles(rows, outputs), (x, weight, out), rows, inputs, outputs, *extras)
        ctx.save_for_backward(x, weight, out if relu else None)
        ctx.dropout = dropout
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        (x, weight, out), (for_x, _, for_bias, for_onto, *_) = ctx.saved_tensors, ctx.needs_input_grad
        d_x = torch.empty_like(x) if for_x else None
        d_onto = torch.empty_like(out) if for_onto and out is not None else None
        d_layer = layer_gradients(x, weight, d_out, out, ctx.dropout, d_x, d_onto)
        d_onto = d_out if for_onto and out is None else d_onto
        return d_x, d_layer[:-1], d_layer[-1] if for_bias else None, d_onto, None, None
