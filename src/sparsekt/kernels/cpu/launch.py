"""Running a compiled function on PyTorch's tensors and threads."""

import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from sparsekt.kernels.cpu.simd import compiled, stack_address

Array = np.ndarray

# Stands in for an optional argument, by number of dimensions, so that a kernel is compiled only once.
ABSENT = {dimensions: torch.empty((0,) * dimensions) for dimensions in (1, 2, 3)}

# Numba's fallback thread pool aborts the process if two Python threads enter it at once.
_pool = threading.Lock()
_body: Any = None  # each copy of `_run_parts` sees its own kernel under this name


def _run_parts(parts: int, arguments: tuple) -> None:
    if parts == 1:
        _body(0, 1, *arguments)
    else:
        held = stack_address(arguments)  # a parallel loop cannot take nested tuples, but it can take a pointer
        for part in prange(parts):
            _body(np.int64(part), parts, *held[0])


def _as_arrays(arguments: tuple) -> tuple:
    arrays = list(arguments)
    for index, x in enumerate(arguments):
        if type(x) is tuple:
            arrays[index] = _as_arrays(x)
        elif type(x) not in (int, float):
            arrays[index] = x.contiguous().numpy()
    return tuple(arrays)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Turn `body(part, parts, *arrays)` into `launch(parts, *tensors)`, which runs the parts side by side.

    Tensors arrive as contiguous arrays, so those that the kernel writes to must be contiguous already.
    Flags must be passed as integers: Numba cannot load a bool from a tuple behind a pointer.
    """
    # Numba cannot cache a closure over a compiled function, so the loop is copied under the body's name and file.
    code = _run_parts.__code__.replace(co_filename=body.__code__.co_filename, co_qualname=body.__qualname__)
    loop = FunctionType(code, {**globals(), "__name__": body.__module__, "_body": compiled(body)})
    run = njit(loop, parallel=True, nogil=True, cache=True, no_cfunc_wrapper=True)

    def launch(parts: int, *arguments: Any) -> None:
        arrays = _as_arrays(arguments)
        if parts == 1:
            run(1, arrays)
        else:
            with _pool:
                run(parts, arrays)

    return launch


def parts_for(work: int) -> int:
    """How many threads are worth waking for so many multiplications, or the like."""
    return max(1, min(torch.get_num_threads(), work >> 18))


@compiled
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one part's even share of `count` items."""
    return count * part // parts, count * (part + 1) // parts


def sum_parts(partial_sums: Tensor) -> Tensor:
    return partial_sums[0] if len(partial_sums) == 1 else partial_sums.sum(0)


def draw_seed(rate: float) -> int:
    """A seed for dropout, from PyTorch's generator."""
    return int(torch.randint(2**31, ())) if rate > 0 else 0


def _start_pool() -> None:
    threads = torch.get_num_threads()
    numba.get_num_threads()  # starts Numba's pool, which resets the OpenMP thread count that PyTorch shares
    torch.set_num_threads(threads)


_start_pool()
