"""HawkesKT's sum over earlier answers, each fading with the time since it."""

import torch
from torch import Tensor

from sparsekt.kernels import gpu
from sparsekt.kernels.choice import uses_numba, uses_triton
from sparsekt.kernels.cpu.excitation import Excitation
from sparsekt.kernels.ranges import Ranges
from sparsekt.kernels.rules import MAX_RATE, SECOND


def excite(
    queries: Tensor,  # (queries, 2 × width) for α, then for β
    keys: Tensor,  # (keys, 2 × width)
    query_time: Tensor,  # (queries,) int64 microseconds
    key_time: Tensor,
    ranges: Ranges,
    scale: float,
) -> Tensor:
    """For each query, Σ α exp(−β × scale × ln Δ) over its keys.

    α = query · key, β = clamp(1 + query · key, 0, 10), and Δ is the time between them, but at least a second.
    """
    if uses_numba(queries) or uses_triton(queries):
        version = Excitation if uses_numba(queries) else gpu.excitation.Excitation
        return version.apply(queries, keys, query_time, key_time, ranges, scale)
    q, k = (x.unflatten(1, (2, -1)).transpose(0, 1) for x in (queries, keys))
    (alpha, beta), (key, seen) = ranges.band(lambda rows, columns: q[:, rows] @ k[:, columns].mT), ranges.by_distance
    age = ((query_time[:, None] - key_time[key * seen]).abs().to(queries.dtype) / SECOND).clamp(min=1).log()
    return (alpha * torch.exp(-(1 + beta).clamp(0, MAX_RATE) * scale * age) * seen).sum(1)
