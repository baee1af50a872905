"""Where to compute."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from sparsekt.errors import InputError, option
from sparsekt.kernels.choice import has_triton
from sparsekt.models.base import Model

AUTO = "auto"
# A GPU takes seconds to start, which a smaller job does not win back.
_TRAINING_ROWS, _SCORING_ROWS = 50_000, 4_000_000


@dataclass(frozen=True)
class Placement:
    """Where a network lives, and the number of the GPU that it may borrow for a large job."""

    home: torch.device
    spare: int | None = None

    def for_training(self, model: Model, answers: int) -> torch.device:
        return self._borrowed(model) if answers >= _TRAINING_ROWS else self.home

    def for_scoring(self, model: Model, rows: int) -> torch.device:
        """`rows` counts an answer once for each window that it is in."""
        return self._borrowed(model) if rows >= _SCORING_ROWS else self.home

    def _borrowed(self, model: Model) -> torch.device:
        if self.spare is None or not model.suits_gpu(fused=True) or not gpu_runs(self.spare):
            return self.home
        gpu = torch.device("cuda", self.spare)
        return gpu if model.suits_gpu(has_triton(gpu)) else self.home


ON_THE_CPU = Placement(torch.device("cpu"))


def placement(name: str | None = None) -> Placement:
    """A named device does everything. With `auto` or `auto:1`, a network lives on the CPU and borrows that GPU."""
    kind, _, number = str(name or AUTO).partition(":")
    if kind == AUTO and (number or "0").isdecimal():
        return Placement(torch.device("cpu"), int(number or 0))
    try:
        return Placement(_tried(str(name)))
    except (RuntimeError, AssertionError, ImportError) as error:  # by how PyTorch was built
        raise InputError(f"The device {name!r} is not available here. Use cpu, or cuda with a GPU.") from error


@cache
def gpu_runs(number: int) -> bool:
    """Whether there is such a GPU, and this PyTorch has kernels for it. If one fails, a warning says so."""
    if number >= torch.cuda.device_count():
        return False
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own run to a page
            _tried(f"cuda:{number}")
    except RuntimeError as error:
        warnings.warn(f"The CPU is used, as the GPU does not run: {str(error).splitlines()[0]}", stacklevel=2)
        return False
    return True


def _tried(name: str) -> torch.device:
    return (torch.zeros(1, device=name) + 1).device


@contextmanager
def short_of_memory(advice: str = "Use a model of less width") -> Iterator[None]:
    """Turns a GPU's running out of memory into an error that says what to do."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        others = f"lower {option('workers')} if runs share the GPU, or give {option('device', 'cpu')}"
        raise InputError(f"The GPU ran out of memory. {advice}, {others}.") from error
