"""DIMKT's recurrence: how hard a question feels decides what its answer adds to the knowledge."""

import torch
from torch import Tensor

from sparsekt.kernels.choice import uses_numba
from sparsekt.kernels.cpu.acquiring import Acquiring
from sparsekt.kernels.dense import drop
from sparsekt.kernels.steps import Steps


def feel_and_acquire(
    sensed: Tensor,  # (rows, 3 × width) each row's own part of the feeling's gate and value, and of the gate Γ
    gained: Tensor,  # (rows, 2 × width) and of the acquired knowledge's gate and value
    initial: Tensor,  # (1, width)
    from_state: Tensor,  # (width, 3 × width)
    from_feeling: Tensor,  # (width, 2 × width)
    offsets: Tensor,
    dropout: float = 0.0,  # of the feeling
) -> Tensor:
    """The knowledge after each row."""
    kept = drop(sensed.new_ones(len(sensed), len(from_state)), dropout)
    if uses_numba(sensed):
        return Acquiring.apply(offsets, kept, sensed, gained, initial, from_state, from_feeling)
    steps, states = Steps(offsets, len(kept)), [initial.expand(len(offsets) - 1, -1)]
    for to_sense, to_gain, undropped in steps.split(sensed, gained, kept):
        h = states[-1][: len(to_sense)]
        gate, value, keep = (to_sense + h @ from_state).chunk(3, 1)
        gate, value = (to_gain + (gate.sigmoid() * value.tanh() * undropped) @ from_feeling).chunk(2, 1)
        states.append(torch.lerp(gate.sigmoid() * value.tanh(), h, keep.sigmoid()))
    return steps.join(states[1:])
