"""Running sums that restart with each sequence."""

from torch import Tensor

from sparsekt.kernels.cpu.buffers import empty
from sparsekt.kernels.cpu.cells import add, copy
from sparsekt.kernels.cpu.launch import Array, kernel, parts_for
from sparsekt.kernels.cpu.product import row_at


@kernel
def _sum(part: int, parts: int, x: Array, offsets: Array, decay: float, direction: int, out: Array) -> None:
    for sequence in range(part, len(offsets) - 1, parts):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for step in range(stop - start):
            row = start + step if direction > 0 else stop - 1 - step
            copy(row_at(out, row), row_at(x, row), x.shape[1])
            if step:
                add(row_at(out, row), row_at(out, row - direction), x.shape[1], decay)


def sum_along(x: Tensor, offsets: Tensor, decay: float, reverse: bool) -> Tensor:
    out = empty(*x.shape)
    _sum(parts_for(8 * x.numel()), x, offsets, float(decay), -1 if reverse else 1, out)
    return out
