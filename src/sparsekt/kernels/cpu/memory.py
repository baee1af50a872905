"""DKVMN's memory. Its columns do not mix, so one vector of them at a time runs through a whole sequence.

The backward pass replays that strip of the memory, which fits in the cache, instead of storing it.
"""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import add_first, longest_first
from sparsekt.kernels.cpu.compiling import compiled
from sparsekt.kernels.cpu.launch import Array, aligned, kernel, parts_for, sum_parts
from sparsekt.kernels.cpu.product import row_at
from sparsekt.kernels.cpu.simd import LANES, Pointer, advance, full, load, load_first, store, store_first, total


@compiled
def _play(memory: Pointer, stride: int, inputs: tuple, rows: range, column: int, reads: Array) -> None:
    """Step through the rows. Each step's memory goes `stride` further on, or with 0 overwrites the last."""
    weights, erase, add, initial = inputs
    slots, left = initial.shape[0], initial.shape[1] - column
    for slot in range(slots):
        store(memory, slot * LANES, load_first(row_at(initial, slot), column, left))
    for row in rows:
        erased, added = load_first(row_at(erase, row), column, left), load_first(row_at(add, row), column, left)
        weight, read = row_at(weights, row), full(0.0)
        for slot in range(slots):
            before = load(memory, slot * LANES)
            read += weight[slot] * before
            store(memory, stride + slot * LANES, before + weight[slot] * (added - before * erased))
        if stride == 0:
            store_first(row_at(reads, row), column, read, left)
        memory = advance(memory, stride)


@kernel
def _forward(part: int, parts: int, inputs: tuple, offsets: Array, order: Array, reads: Array) -> None:
    memory = aligned(1, len(inputs[3]) * LANES)
    for sequence in order[part::parts]:
        for column in range(0, reads.shape[1], LANES):
            _play(row_at(memory, 0), 0, inputs, range(offsets[sequence], offsets[sequence + 1]), column, reads)


@kernel
def _backward(part: int, parts: int, inputs: tuple, offsets: Array, order: Array, gradients: tuple) -> None:
    (weights, erase, add, initial), (d_reads, d_weights, d_erase, d_add, d_initial) = inputs, gradients
    (slots, width), longest = initial.shape, offsets[order[0] + 1] - offsets[order[0]]
    memories = aligned(longest + 2, slots * LANES)  # the last one holds the gradient
    for sequence in order[part::parts]:
        start, stop = offsets[sequence], offsets[sequence + 1]
        for column in range(0, width, LANES):
            left, d_memory = width - column, row_at(memories, longest + 1)
            _play(row_at(memories, 0), slots * LANES, inputs, range(start, stop), column, d_reads)
            for slot in range(slots):
                store(d_memory, slot * LANES, full(0.0))
            for row in range(stop - 1, start - 1, -1):
                erased, added = (
                    load_first(row_at(erase, row), column, left),
                    load_first(row_at(add, row), column, left),
                )
                d_read, d_erased, d_added = load_first(row_at(d_reads, row), column, left), full(0.0), full(0.0)
                memory, weight, d_weight = row_at(memories, row - start), row_at(weights, row), row_at(d_weights, row)
                for slot in range(slots):
                    before, d_after = load(memory, slot * LANES), load(d_memory, slot * LANES)
                    through_before = d_read - d_after * erased
                    d_weight[slot] += total(before * through_before + d_after * added)
                    d_added += weight[slot] * d_after
                    d_erased -= weight[slot] * d_after * before
                    store(d_memory, slot * LANES, d_after + weight[slot] * through_before)
                store_first(row_at(d_erase, row), column, d_erased, left)
                store_first(row_at(d_add, row), column, d_added, left)
            for slot in range(slots):
                add_first(row_at(d_initial[part], slot), column, load(d_memory, slot * LANES), left)


class Memory(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, address: Tensor, erase: Tensor, add: Tensor, initial: Tensor, offsets: Tensor) -> Tensor:
        reads = empty(*erase.shape)
        ctx.save_for_backward(address, erase, add, initial)
        ctx.plan, ctx.parts = (offsets, longest_first(offsets)), parts_for(4 * len(reads) * initial.numel())
        _forward(ctx.parts, (address, erase, add, initial), *ctx.plan, reads)
        return reads

    @staticmethod
    def backward(ctx: Any, d_reads: Tensor) -> tuple:
        address, erase, add, initial = inputs = ctx.saved_tensors
        gradients = torch.zeros(address.shape), empty(*erase.shape), empty(*add.shape)
        d_initial = torch.zeros(ctx.parts, *initial.shape)
        _backward(ctx.parts, inputs, *ctx.plan, (d_reads, *gradients, d_initial))
        return *gradients, sum_parts(d_initial), None
