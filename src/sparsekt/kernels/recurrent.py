"""Operations that carry a state along packed sequences. Sequence i is rows offsets[i]:offsets[i + 1]."""

from typing import Any

import torch
from torch import Tensor

from sparsekt.kernels import gpu
from sparsekt.kernels.choice import uses_numba, uses_triton
from sparsekt.kernels.cpu.memory import Memory
from sparsekt.kernels.cpu.recurrent import Recurrence
from sparsekt.kernels.cpu.running_sum import sum_along
from sparsekt.kernels.steps import Steps, locate


def recur(x: Tensor, layer: Tensor, offsets: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """An LSTM or a GRU, as `x` is 4 or 3 widths wide. Returns h after each row, and each sequence's last state.

    `x` is the input, already projected, with the gates in PyTorch's order. `layer` (width + 1, gates) projects h,
    and its last row is the bias. A state is (sequences, width) for a GRU and [h; c] for an LSTM.
    """
    width = len(layer) - 1
    state_width = {3 * width: width, 4 * width: 2 * width}[x.shape[1]]
    state = x.new_zeros(len(offsets) - 1, state_width) if state is None else state
    if state.shape != (len(offsets) - 1, state_width) or layer.shape[1] != x.shape[1]:
        raise ValueError(f"The state {tuple(state.shape)} or layer {tuple(layer.shape)} does not fit the input.")
    if uses_numba(x):
        return Recurrence.apply(x, layer, state, offsets)
    if uses_triton(x):
        return gpu.recurrent.Recurrence.apply(x, layer, state, offsets)
    return _pytorchs(x, layer, state, Steps(offsets, len(x))) if len(x) else (x[:, :width], state)


def _pytorchs(x: Tensor, layer: Tensor, state: Tensor, steps: Steps) -> tuple[Tensor, Tensor]:
    """PyTorch's own fused operation, with the identity for its input layer."""
    width, gates = len(layer) - 1, x.shape[1]
    parts = torch.eye(gates, dtype=x.dtype, device=x.device), layer[:-1].T, x.new_zeros(gates), layer[-1]
    flat = torch.cat([part.flatten() for part in parts])  # cuDNN wants them in one buffer
    weights = [each.view(part.shape) for each, part in zip(flat.split([p.numel() for p in parts]), parts, strict=True)]
    running = steps.order[: steps.counts[0]]
    first = [each.contiguous() for each in state[running][None].split(width, 2)]
    operation, start = (torch.gru, first[0]) if len(first) == 1 else (torch.lstm, first)
    counts, training = torch.tensor(steps.counts, device="cpu"), torch.is_grad_enabled()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        out, *last = operation(steps.arrange(x), counts, start, weights, True, 1, 0.0, training, False)  # type: ignore[arg-type]
    return out[steps.place], state.index_copy(0, running, torch.cat(last, 2)[0])


def gru_cell(x: Tensor, hidden: Tensor, state: Tensor) -> Tensor:
    """The next h, from the projected input, the projected h and the previous h."""
    reset, update, _ = (x + hidden).sigmoid().chunk(3, -1)
    candidate = torch.tanh(x.chunk(3, -1)[2] + reset * hidden.chunk(3, -1)[2])
    return candidate + update * (state - candidate)


def running_sum(x: Tensor, offsets: Tensor, decay: float = 1.0, reverse: bool = False) -> Tensor:
    """Each row plus `decay` times the result of the row before it or, in reverse, after it."""
    if uses_numba(x) or uses_triton(x):
        return _RunningSum.apply(x, offsets, decay, reverse)
    if reverse:
        return running_sum(x.flip(0), len(x) - offsets.flip(0), decay).flip(0)
    step = locate(offsets, len(x))[1][:, None]
    for doubling in range(int(step.max()).bit_length()):  # each row holds the sum of the last `span`
        span = 2**doubling
        x = x + torch.where(step >= span, decay**span * x.roll(span, 0), 0)
    return x


class _RunningSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, offsets: Tensor, decay: float, reverse: bool) -> Tensor:
        ctx.run = sum_along if uses_numba(x) else gpu.running_sum.sum_along
        ctx.mirrored = offsets, decay, not reverse
        return ctx.run(x, offsets, decay, reverse)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        return ctx.run(d_out, *ctx.mirrored), None, None, None


def read_and_write(
    address: Tensor,  # (rows, slots)
    erase: Tensor,  # (rows, width)
    add: Tensor,  # (rows, width)
    initial: Tensor,  # (slots, width)
    offsets: Tensor,
) -> Tensor:
    """DKVMN's memory. Each row reads `address @ memory`, then erases from and adds to the slots it addresses."""
    if uses_numba(address):
        return Memory.apply(address, erase, add, initial, offsets)
    if uses_triton(address):
        return gpu.memory.Memory.apply(address, erase, add, initial, offsets)
    steps, memory, reads = Steps(offsets, len(address)), initial.expand(len(offsets) - 1, -1, -1), []
    for weight, erased, added in steps.split(address[:, :, None], erase[:, None], add[:, None]):
        memory = memory[: len(weight)]
        reads.append((weight * memory).sum(1))
        memory = memory + weight * (added - memory * erased)
    return steps.join(reads)
