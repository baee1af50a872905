"""Room for the kernels' outputs. Fresh pages can take longer to fault in than a kernel takes to fill them."""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

from sparsekt.kernels.cpu.launch import CACHE_LINE

_LARGE = 1 << 18  # floats
_free: ContextVar[defaultdict[int, list[np.ndarray]]] = ContextVar("free")  # by size


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """For a loop over like batches: in here, a large output's room is kept for a later one."""
    before = _free.set(_free.get(defaultdict(list)))
    try:
        yield
    finally:
        _free.reset(before)


def empty(*shape: int) -> Tensor:
    """A large one comes from NumPy, which asks Linux for huge pages."""
    size, free = math.prod(shape), _free.get(None)
    if size < _LARGE:
        return torch.empty(shape)
    bits = (size - 1).bit_length()  # pages that are never written cost nothing
    spare = [] if free is None else free[bits] or free[bits + 1] or free[bits]
    room = spare.pop() if spare else np.empty((1 << bits) + CACHE_LINE, np.float32)
    start = -(room.ctypes.data // room.itemsize) % CACHE_LINE
    array = room[start : start + size].reshape(shape)
    weakref.finalize(array, spare.append, room)
    return torch.from_numpy(array)
