"""Running a compiled function on PyTorch's tensors, in parts that run side by side."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsekt.kernels.cpu.compiling import cached, compiled
from sparsekt.kernels.cpu.threads import in_parallel

Array = np.ndarray

# Stands in for an optional argument, by number of dimensions, so that a kernel is compiled only once.
ABSENT = {dimensions: torch.empty((0,) * dimensions) for dimensions in (1, 2, 3)}

CACHE_LINE = 16  # floats
_WORK_PER_PART = 1 << 18  # multiplications; fewer take about as long as waking a thread


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Turn `body(part, parts, *arrays)` into `launch(parts, *tensors)`, which runs the parts side by side.

    Arguments are tensors, ints, floats, and tuples of these. Tensors arrive as contiguous arrays, so those that the
    kernel writes to must be contiguous already.
    """
    run_parts = in_parallel(compiled(body))
    run = cached(lambda parts, arrays: run_parts(parts, arrays), named_after=body)

    def launch(parts: int, *arguments: Any) -> None:
        if not run(parts, _as_arrays(arguments)):  # allocation is all that can raise in a kernel
            raise MemoryError(f"{body.__module__} could not allocate its scratch space.")

    return launch


def _as_arrays(arguments: tuple) -> tuple:
    arrays = list(arguments)
    for index, x in enumerate(arguments):
        if type(x) is tuple:
            arrays[index] = _as_arrays(x)
        elif type(x) not in (int, float):
            arrays[index] = x.contiguous().numpy()
    return tuple(arrays)


def parts_for(work: int) -> int:
    """How many of PyTorch's threads are worth waking for `work` multiplications."""
    return max(1, min(torch.get_num_threads(), work // _WORK_PER_PART))


@compiled
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one part's even share of `count` items."""
    return count * part // parts, count * (part + 1) // parts


@compiled
def aligned(rows: int, columns: int) -> Array:
    """Scratch space that starts on a cache line. Numba's own may start in the middle, and split every vector."""
    room = np.empty(rows * columns + CACHE_LINE, np.float32)
    start = -(np.int64(room.ctypes.data) // room.itemsize) % CACHE_LINE
    return room[start : start + rows * columns].reshape((rows, columns))


def sum_parts(partial_sums: Tensor) -> Tensor:
    """Add up what each part summed on its own, along the first dimension."""
    return partial_sums[0] if len(partial_sums) == 1 else partial_sums.sum(0)


def draw_seed(rate: float) -> int:
    """A seed for dropout, from PyTorch's generator. Nothing is drawn if the rate is 0."""
    return int(torch.randint(2**31, ())) if rate > 0 else 0
