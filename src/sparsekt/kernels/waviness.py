"""DKT+'s penalty on how much every concept's prediction changes from one row to the next."""

from torch import Tensor

from sparsekt.kernels.choice import uses_numba
from sparsekt.kernels.cpu.waviness import Waviness


def waviness(logits: Tensor, l1: float, l2: float) -> Tensor:
    """For each row after the first, the mean over columns of l1 |Δ| + l2 Δ², where Δ is the change in probability."""
    if uses_numba(logits):
        return Waviness.apply(logits, l1, l2)
    change = logits.sigmoid().diff(dim=0)
    return (l1 * change.abs() + l2 * change.square()).mean(1)
