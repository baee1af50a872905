"""Operations that carry a state along packed sequences. Sequence i is rows offsets[i]:offsets[i + 1]."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sparsekt.kernels.cpu.launch import fusable
from sparsekt.kernels.cpu.memory import Memory
from sparsekt.kernels.cpu.recurrent import Recurrence
from sparsekt.kernels.cpu.running_sum import RunningSum


def steps(offsets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """At each step, the sequences that are still running and their rows."""
    lengths = offsets.diff()
    for step in range(int(lengths.max())):
        running = torch.nonzero(lengths > step)[:, 0]
        yield running, offsets[running] + step


def in_row_order(by_step: list[Tensor], offsets: Tensor) -> Tensor:
    return torch.cat(by_step)[torch.cat([rows for _, rows in steps(offsets)]).argsort()]


def recur(x: Tensor, layer: Tensor, offsets: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """An LSTM or a GRU, as `x` is 4 or 3 widths wide. Returns h after each row, and each sequence's last state.

    `x` is the input, already projected, with the gates in PyTorch's order. `layer` (width + 1, gates) projects h,
    and its last row is the bias. A state is (sequences, width) for a GRU and [h; c] for an LSTM.
    """
    width = len(layer) - 1
    cell, state_width = {3 * width: (gru_cell, width), 4 * width: (lstm_cell, 2 * width)}[x.shape[1]]
    state = x.new_zeros(len(offsets) - 1, state_width) if state is None else state
    if state.shape != (len(offsets) - 1, state_width) or layer.shape[1] != x.shape[1]:
        raise ValueError(f"The state {tuple(state.shape)} or layer {tuple(layer.shape)} does not fit the input.")
    if fusable(x):
        return Recurrence.apply(x, layer, state, offsets)
    outputs = []
    for running, rows in steps(offsets):
        after = cell(x[rows], state[running, :width] @ layer[:-1] + layer[-1], state[running])
        state = state.index_put((running,), after)
        outputs.append(after[:, :width])
    return in_row_order(outputs, offsets), state


def lstm_cell(x: Tensor, hidden: Tensor, state: Tensor) -> Tensor:
    enter, stay, new, show = (x + hidden).chunk(4, -1)
    cell = stay.sigmoid() * state.chunk(2, -1)[1] + enter.sigmoid() * new.tanh()
    return torch.cat([show.sigmoid() * cell.tanh(), cell], -1)


def gru_cell(x: Tensor, hidden: Tensor, state: Tensor) -> Tensor:
    reset, stay, _ = (x + hidden).sigmoid().chunk(3, -1)
    new = torch.tanh(x.chunk(3, -1)[2] + reset * hidden.chunk(3, -1)[2])
    return new + stay * (state - new)


def running_sum(x: Tensor, offsets: Tensor, decay: float = 1.0, reverse: bool = False) -> Tensor:
    """Each row plus `decay` times the result of the row before it or, in reverse, after it."""
    if fusable(x):
        return RunningSum.apply(x, offsets, decay, reverse)
    if reverse:
        return running_sum(x.flip(0), len(x) - offsets.flip(0), decay).flip(0)
    sums, outputs = x.new_zeros(len(offsets) - 1, x.shape[1]), []
    for running, rows in steps(offsets):
        outputs.append(x[rows] + decay * sums[running])
        sums = sums.index_put((running,), outputs[-1])
    return in_row_order(outputs, offsets)


def read_and_write(
    address: Tensor,  # (rows, slots)
    erase: Tensor,  # (rows, width)
    add: Tensor,  # (rows, width)
    initial: Tensor,  # (slots, width)
    offsets: Tensor,
) -> Tensor:
    """DKVMN's memory. Each row reads `address @ memory`, then erases from and adds to the slots it addresses."""
    if fusable(address):
        return Memory.apply(address, erase, add, initial, offsets)
    memory, reads = initial.expand(len(offsets) - 1, -1, -1), []
    for running, rows in steps(offsets):
        weight, before = address[rows, :, None], memory[running]
        reads.append((weight * before).sum(1))
        memory = memory.index_put((running,), before + weight * (add[rows, None] - before * erase[rows, None]))
    return in_row_order(reads, offsets)
