"""Looking up the mean of a table's rows.

The gradient is a product with the matrix of who names what, so it needs neither sorting nor atomic sums.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.launch import launch, optional
from sparsekt.kernels.gpu.tiles import add_product, load, run, spans, store, zeros

_ROWS, _COLUMNS = tl.constexpr(32), tl.constexpr(64)
_SEARCHED = tl.constexpr(1024)  # indices read at a time
_COUNTS = "entries", "rows", "most"


@triton.jit(do_not_specialize=_COUNTS)
def _forward(tensors, entries, rows, most, width, onto):
    table, index, out = tensors
    row, column = run(tl.program_id(0), _ROWS), run(tl.program_id(1), _COLUMNS)
    total, count = zeros(_ROWS, _COLUMNS), tl.zeros((_ROWS,), tl.float32)
    for slot in range(most):
        entry = tl.load(index + row.to(tl.int64) * most + slot, row < rows, -1)
        total += load((table, entries, width), tl.where(entry >= 0, entry, entries), column)
        count += tl.where(entry < entries, tl.where(entry >= 0, 1.0, 0.0), float("nan"))
    mean = total / tl.maximum(count, 1.0, tl.PropagateNan.ALL)[:, None]
    if onto[1] > 0:
        mean += load((onto[0], rows, width), row, column)
    store((out, rows, width), row, column, mean)


@triton.jit
def _rows_naming(index, most, block, first, stop):
    """The start and stop of those among some rows that name any of a block of the table's."""
    low, high = tl.zeros((_SEARCHED,), tl.int32) + stop * most, tl.zeros((_SEARCHED,), tl.int32) - 1
    for at in range(first * most, stop * most, _SEARCHED):
        place = at + tl.arange(0, _SEARCHED)
        entry = tl.load(index + place, place < stop * most, -1)
        named = (entry >= block * _ROWS) & (entry < (block + 1) * _ROWS)
        low, high = tl.where(named, tl.minimum(low, place), low), tl.where(named, place, high)
    return tl.min(low) // most, (tl.max(high) + most) // most


@triton.jit(do_not_specialize=_COUNTS)
def _backward(tensors, entries, rows, most, width, span):
    d_out, index, d_table = tensors
    entry, column, part = run(tl.program_id(0), _ROWS), run(tl.program_id(1), _COLUMNS), tl.program_id(2)
    first, stop = _rows_naming(index, most, tl.program_id(0), part * span, tl.minimum((part + 1) * span, rows))
    total = zeros(_ROWS, _COLUMNS)
    for at in range(first, stop, _ROWS):
        row, named, count = at + tl.arange(0, _ROWS), zeros(_ROWS, _ROWS), tl.zeros((_ROWS,), tl.float32)
        for slot in range(most):
            given = tl.load(index + row * most + slot, row < stop, -1)
            named += tl.where(entry[:, None] == given[None, :], 1.0, 0.0)
            count += tl.where(given >= 0, 1.0, 0.0)
        total = add_product(total, named / tl.maximum(count, 1.0)[None, :], load((d_out, stop, width), row, column))
    store((d_table + part.to(tl.int64) * entries * width, entries, width), entry, column, total)


def _grid(rows: int, width: int) -> tuple[int, int]:
    return triton.cdiv(rows, _ROWS.value), triton.cdiv(width, _COLUMNS.value)


class Embed(torch.autograd.Function):
    """An index beyond the table gives NaN, as raising an error would wait for the device."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, onto: Tensor | None) -> Tensor:
        index, out = index.long().contiguous(), table.new_empty(len(index), table.shape[1])
        if onto is not None and onto.shape != out.shape:
            raise ValueError(f"Embeddings of {tuple(out.shape)} cannot be added onto {tuple(onto.shape)}.")
        ctx.save_for_backward(index)
        ctx.entries = len(table)
        launch(
            _forward,
            _grid(*out.shape),
            (table, index, out),
            len(table),
            *index.shape,
            out.shape[1],
            optional(onto, out),
        )
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        (index,), width, d_table = ctx.saved_tensors, d_out.shape[1], None
        if ctx.needs_input_grad[0]:
            grid = _grid(ctx.entries, width)
            parts, span = spans(len(index), grid[0] * grid[1], 2 * _ROWS.value)
            d_table = d_out.new_empty(parts, ctx.entries, width)
            launch(_backward, (*grid, parts), (d_out, index, d_table), ctx.entries, *index.shape, width, span)
            d_table = d_table.sum(0) if parts > 1 else d_table[0]
        return d_table, None, d_out if ctx.needs_input_grad[2] else None
