"""DKVMN's memory. Its columns do not mix, so a program keeps one strip of them in registers for a whole sequence."""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsekt.kernels.gpu.launch import launch
from sparsekt.kernels.gpu.tiles import zeros


@dataclass(frozen=True)
class Shape:
    slots: int
    width: int
    lanes: int  # the slots, rounded up to a power of 2
    strip: int

    @classmethod
    def of(cls, initial: Tensor) -> "Shape":
        lanes = triton.next_power_of_2(len(initial))
        return cls(len(initial), initial.shape[1], lanes, min(32, max(1, 2048 // lanes)))

    def grid(self, offsets: Tensor) -> tuple[int, int]:
        return len(offsets) - 1, triton.cdiv(self.width, self.strip)


@triton.jit
def _strip(shape: tl.constexpr):
    """This program's slots and columns, its cells of a memory, and which of those are real."""
    slot, column = tl.arange(0, shape.lanes), tl.program_id(1) * shape.strip + tl.arange(0, shape.strip)
    real = (slot < shape.slots)[:, None] & (column < shape.width)[None, :]
    return slot, column, slot[:, None] * shape.width + column[None, :], real


@triton.jit
def _read_row(inputs, row, slot, column, shape: tl.constexpr):
    weight = tl.load(inputs[0] + row * shape.slots + slot, slot < shape.slots, 0.0)
    erased = tl.load(inputs[1] + row * shape.width + column, column < shape.width, 0.0)
    added = tl.load(inputs[2] + row * shape.width + column, column < shape.width, 0.0)
    return weight[:, None], erased[None, :], added[None, :]


@triton.jit
def _forward(inputs, offsets, initial, reads, memories, shape: tl.constexpr):
    slot, column, cells, real = _strip(shape)
    memory = tl.load(initial + cells, real, 0.0)
    for row in range(tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)):
        weight, erased, added = _read_row(inputs, row, slot, column, shape)
        if memories is not None:
            tl.store(memories + row * shape.slots * shape.width + cells, memory, real)
        tl.store(reads + row * shape.width + column, tl.sum(weight * memory, 0), column < shape.width)
        memory += weight * (added - memory * erased)


@triton.jit
def _backward(inputs, offsets, memories, d_reads, gradients, shape: tl.constexpr):
    d_address, d_erase, d_add, d_initial = gradients
    slot, column, cells, real = _strip(shape)
    d_memory = zeros(shape.lanes, shape.strip)
    start, stop = tl.load(offsets + tl.program_id(0)), tl.load(offsets + tl.program_id(0) + 1)
    for step in range(stop - start):
        row = stop - 1 - step
        weight, erased, added = _read_row(inputs, row, slot, column, shape)
        before, at = tl.load(memories + row * shape.slots * shape.width + cells, real, 0.0), row * shape.width + column
        through_before = tl.load(d_reads + at, column < shape.width, 0.0)[None, :] - d_memory * erased
        by_slot = d_address + (row * tl.num_programs(1) + tl.program_id(1)) * shape.slots + slot
        tl.store(by_slot, tl.sum(before * through_before + d_memory * added, 1), slot < shape.slots)
        tl.store(d_add + at, tl.sum(weight * d_memory, 0), column < shape.width)
        tl.store(d_erase + at, -tl.sum(weight * d_memory * before, 0), column < shape.width)
        d_memory += weight * through_before
    tl.store(d_initial + tl.program_id(0).to(tl.int64) * shape.slots * shape.width + cells, d_memory, real)


class Memory(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, address: Tensor, erase: Tensor, add: Tensor, initial: Tensor, offsets: Tensor) -> Tensor:
        shape, reads = Shape.of(initial), erase.new_empty(erase.shape)
        memories = None if torch.is_inference_mode_enabled() else erase.new_empty(len(erase), *initial.shape)
        ctx.save_for_backward(address, erase, add, offsets, memories)
        ctx.shape = shape
        launch(_forward, shape.grid(offsets), (address, erase, add), offsets, initial, reads, memories, shape)
        return reads

    @staticmethod
    def backward(ctx: Any, d_reads: Tensor) -> tuple:
        (*inputs, offsets, memories), shape = ctx.saved_tensors, ctx.shape
        sequences, strips = grid = shape.grid(offsets)
        sizes = (len(d_reads), strips, shape.slots), d_reads.shape, d_reads.shape, (sequences, *memories.shape[1:])
        d_address, d_erase, d_add, d_initial = gradients = tuple(map(d_reads.new_empty, sizes))
        launch(_backward, grid, tuple(inputs), offsets, memories, d_reads, gradients, shape)
        return d_address.sum(1), d_erase, d_add, d_initial.sum(0), None
