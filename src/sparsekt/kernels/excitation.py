"""HawkesKT's sum over earlier answers, each fading with the time since it."""

import torch
from torch import Tensor

from sparsekt.kernels.cpu.excitation import MAX_RATE, Excitation
from sparsekt.kernels.cpu.launch import fusable
from sparsekt.kernels.ranges import Ranges


def excite(
    queries: Tensor,  # (queries, 2 × width) for α, then for β
    keys: Tensor,  # (keys, 2 × width)
    query_time: Tensor,  # (queries,) float64 seconds
    key_time: Tensor,
    ranges: Ranges,
    scale: float,
) -> Tensor:
    """For each query, Σ α exp(−β × scale × ln Δ) over its keys.

    α = query · key, β = clamp(1 + query · key, 0, 10), and Δ is the time between them, but at least a second.
    """
    if fusable(queries):
        return Excitation.apply(queries, keys, query_time, key_time, ranges, scale)
    sums = []
    for rows, columns, distance in ranges.blocks():
        alpha, beta = (q @ k.T for q, k in zip(queries[rows].chunk(2, 1), keys[columns].chunk(2, 1), strict=True))
        age = (query_time[rows, None] - key_time[columns]).abs().clamp(min=1).log().to(queries.dtype)
        sums.append((alpha * torch.exp(-(1 + beta).clamp(0, MAX_RATE) * scale * age) * (distance >= 0)).sum(1))
    return torch.cat(sums)
