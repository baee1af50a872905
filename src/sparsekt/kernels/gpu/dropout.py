"""Dropout inside a kernel. A cell's fate follows from a seed and its place, so no mask is stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def draw(rate: float, like: Tensor) -> tuple[Tensor, float]:
    """The seed and the rate. The seed is drawn on the device, so that each replay of a step gets a new one."""
    return torch.randint(2**62, (), device=like.device) if rate else like.new_empty((), dtype=torch.int64), float(rate)


@triton.jit
def dropped(x, dropout, place):
    seed, rate = dropout
    if rate > 0:  # seven rounds are the fewest that pass the standard tests of randomness
        x = tl.where(tl.rand(tl.load(seed), place, 7) >= rate, x * (1.0 / (1.0 - rate)), 0.0)
    return x
