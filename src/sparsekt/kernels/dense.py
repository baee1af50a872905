"""Row-wise operations, each fused with what usually follows it."""

from torch import Tensor
from torch.nn import functional

from sparsekt.kernels import gpu
from sparsekt.kernels.choice import uses_numba, uses_triton
from sparsekt.kernels.cpu.embed import Embed
from sparsekt.kernels.cpu.linear import Linear
from sparsekt.kernels.cpu.norm import AddNorm, Dropout
from sparsekt.kernels.rules import EPSILON


def linear(
    x: Tensor,  # (rows, inputs)
    weight: Tensor,  # (inputs, outputs)
    bias: Tensor | None = None,
    onto: Tensor | None = None,  # (rows, outputs)
    relu: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """Drop(ReLU(x @ weight + bias + onto))."""
    if uses_numba(x):
        return Linear.apply(x, weight, bias, onto, relu, dropout)
    if uses_triton(x):
        return drop(gpu.linear.Linear.apply(x, weight, bias, onto, relu, dropout * relu), dropout * (not relu))
    out = sum((term for term in (bias, onto) if term is not None), x @ weight)
    return functional.dropout(out.relu() if relu else out, dropout)


def add_norm(x: Tensor, residual: Tensor | None, gain: Tensor, shift: Tensor, dropout: float = 0.0) -> Tensor:
    """LayerNorm(residual + Drop(x))."""
    if uses_numba(x):
        return AddNorm.apply(x, residual, gain, shift, dropout)
    if uses_triton(x):
        return gpu.norm.AddNorm.apply(x, residual, gain, shift, dropout)
    x = functional.dropout(x, dropout)
    return functional.layer_norm(x if residual is None else residual + x, gain.shape, gain, shift, EPSILON)


def drop(x: Tensor, rate: float) -> Tensor:
    return Dropout.apply(x, rate) if uses_numba(x) and rate > 0 else functional.dropout(x, rate)


def embed(table: Tensor, index: Tensor, onto: Tensor | None = None) -> Tensor:
    """`onto` plus the mean of the table's rows named in each row of `index`, (rows,) or (rows, most).

    An index of -1 names no row, and the mean of no rows is zero.
    """
    index = index[:, None] if index.dim() == 1 else index
    if uses_numba(table):
        return Embed.apply(table, index, onto)
    if uses_triton(table):
        return gpu.embed.Embed.apply(table, index, onto)
    mean = functional.embedding_bag(index + 1, functional.pad(table, (0, 0, 1, 0)), mode="mean", padding_idx=0)
    return mean if onto is None else onto + mean
