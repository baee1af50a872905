"""Where to compute."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sparsekt.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
IN_USE = "Lower --workers if runs share the GPU, use a model of less width, or give --device cpu."


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or the best one present."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # by how PyTorch was built
        raise InputError(f"The device {name!r} is not available here. Use cpu, or cuda with a GPU.") from error


def keep_freed_memory() -> None:
    """glibc would hand a step's buffers back to the system, and the next step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


@contextmanager
def short_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"The GPU ran out of memory. {advice}") from error
