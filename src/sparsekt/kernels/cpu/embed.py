"""Means of table rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import copy
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import ABSENT, Array, kernel, parts_for, share, sum_parts
from sparsekt.kernels.cpu.product import row_at
from sparsekt.kernels.cpu.simd import LANES, address, full, load_first, store_first


@compiled
def _weight_of_each(index: Array, row: int) -> float:
    named = 0
    for slot in range(index.shape[1]):
        named += index[row, slot] >= 0
    return 1 / max(named, 1)


@kernel
def _forward(part: int, parts: int, table: Array, index: Array, onto: Array, out: Array) -> None:
    width = table.shape[1]
    zeros = np.zeros(width, np.float32)
    for row in range(*share(len(index), part, parts)):
        weight, target = full(_weight_of_each(index, row)), row_at(out, row)
        base, written = row_at(onto, row) if len(onto) else address(zeros), False
        for slot in range(index.shape[1]):
            if index[row, slot] >= 0:
                source = row_at(table, index[row, slot])
                for at in range(0, width, LANES):
                    left = width - at
                    store_first(target, at, load_first(base, at, left) + load_first(source, at, left) * weight, left)
                base, written = target, True
        if not written:
            copy(target, base, width)


@kernel
def _backward(part: int, parts: int, d_out: Array, index: Array, d_tables: Array) -> None:
    width, source, target = d_out.shape[1], address(d_out), address(d_tables[part])
    for row in range(*share(len(index), part, parts)):
        weight = _weight_of_each(index, row)
        for slot in range(index.shape[1]):
            if index[row, slot] >= 0:
                for column in range(0, width, LANES):
                    at, left = index[row, slot] * width + column, width - column
                    incoming = load_first(source, row * width + column, left)
                    store_first(target, at, load_first(target, at, left) + incoming * weight, left)


class Embed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, onto: Tensor | None) -> Tensor:
        if index.numel() and index.numpy().max() >= len(table):  # the kernel does not check
            raise IndexError(f"Row {int(index.max())} is outside a table of {len(table)} rows.")
        out = empty(len(index), table.shape[1])
        ctx.index, ctx.shape, ctx.parts = index.long(), table.shape, parts_for(8 * out.numel())
        _forward(ctx.parts, table, ctx.index, ABSENT[2] if onto is None else onto.expand_as(out), out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        d_table = None
        if ctx.needs_input_grad[0]:
            # Each thread sums into its own copy of the table, which pays only if the table is small.
            parts = ctx.parts if 4 * ctx.shape[0] < len(d_out) else 1
            d_tables = empty(parts, *ctx.shape).zero_()
            _backward(parts, d_out, ctx.index, d_tables)
            d_table = sum_parts(d_tables)
        return d_table, None, d_out if ctx.needs_input_grad[2] else None
